// Where the lines of a chat come from: a terminal with line editing, or piped input.

/**
 * Most terminals mark a paste, and its line ends are `pasted`. In the others, only its speed tells
 * it from typing: a line is `followed` by more at once, or `hurried` if nothing followed but there
 * was no pause since the line before.
 */
export type LineEnd = 'enter' | 'pasted' | 'followed' | 'hurried';

export interface Line {
  text: string;
  end: LineEnd;
}

export interface LineSource {
  /** Undefined at the end of the input, which follows any failure that spoils more than a line. */
  read(prompt: string): Promise<Line | 'interrupted' | undefined>;
  /** Offers a whole message or command to the keys that recall earlier ones. */
  remember?(entry: string): void;
  close(): void;
}
