// Messages from standard input: edited lines on a terminal, or plain lines from a pipe.
import process from 'node:process';
import { EditedLines } from './edited-lines.js';
import type { LineSource } from './line-source.js';
import { PipedLines } from './piped-lines.js';

/** Commands typed ahead during a reply arrive together, as a paste does, but are not one message. */
function standsAlone(line: string): boolean {
  return /^\/(?!system( |$))[a-z]+( |$)/.test(line);
}

export class Prompt {
  readonly interactive = Boolean(process.stdin.isTTY && process.stdout.isTTY);
  readonly #lines: LineSource = this.interactive ? new EditedLines() : new PipedLines();

  /**
   * Undefined at the end of the input. A message goes on past a line that ends in a backslash, and
   * on a terminal past pasted line ends. Ctrl-C abandons it, and gives an empty message.
   */
  async read(): Promise<string | undefined> {
    const message = await this.#joinLines();
    if (message) this.#lines.remember?.(message);
    return message;
  }

  close(): void {
    this.#lines.close();
  }

  async #joinLines(): Promise<string | undefined> {
    const draft: string[] = [];
    let inPaste = false;
    for (let line; (line = await this.#lines.read(draft.length > 0 ? '  ' : '> '));) {
      if (line === 'interrupted') return '';
      const { text, end } = line;
      if (draft.length === 0 && end !== 'pasted' && standsAlone(text)) return text;
      const pasted: boolean =
        end === 'pasted' || end === 'followed' || (end === 'hurried' && inPaste);
      // The Enter after a paste's last line end adds no line.
      if (inPaste && !pasted && text === '') break;
      const continued = !pasted && text.endsWith('\\');
      draft.push(continued ? text.slice(0, -1) : text);
      if (!pasted && !continued) break;
      inPaste = pasted;
    }
    return draft.length > 0 ? draft.join('\n') : undefined;
  }
}
