// Sorts what a terminal sends into keys, pasted text and line ends.
import type { LineEnd } from './line-source.js';

/** Nobody types the next key this soon. */
const PASTE_GAP_MILLISECONDS = 30;
const STALLED_PASTE_MILLISECONDS = 1000;
const [PASTE_START, PASTE_END] = ['\x1b[200~', '\x1b[201~'];

/** A key may be a command to the editor. Nothing in a paste is, and it lies within one line. */
export type Stroke = { key: string } | { paste: string } | { end: LineEnd } | 'interrupted';

export class Keyboard {
  #unread = '';
  #wake = (): void => {};
  #ended = false;
  #interrupted = false;
  #betweenMarks = false;
  /** Whether there has been a marked paste since the last Enter, so that speed need not decide. */
  #sawMarks = false;
  /** Whether there has been a pause since the last line end. */
  #paused = true;

  receive(text: string): void {
    this.#unread += text;
    this.#wake();
  }

  /** Discards all that was received. */
  interrupt(): void {
    this.#unread = '';
    this.#betweenMarks = this.#sawMarks = false;
    this.#interrupted = true;
    this.#wake();
  }

  end(): void {
    this.#ended = true;
    this.#wake();
  }

  /** Undefined at the end of the input. */
  async next(): Promise<Stroke | undefined> {
    while (!this.#interrupted) {
      if (this.#unread === '') {
        if (this.#ended) return undefined;
        if (await this.#restArrives()) continue;
        this.#paused = true;
        await new Promise<void>((resolve) => (this.#wake = resolve));
      } else if (await this.#comesNext(PASTE_START)) {
        this.#take(PASTE_START.length);
        this.#betweenMarks = this.#sawMarks = true;
      } else if (await this.#comesNext(PASTE_END)) {
        this.#take(PASTE_END.length);
        this.#betweenMarks = false;
      } else if (/^[\r\n]/.test(this.#unread)) {
        return { end: await this.#takeLineEnd() };
      } else if (this.#unread !== '') {
        return this.#takeText();
      }
    }
    this.#interrupted = false;
    return 'interrupted';
  }

  /** Waits as long as the rest of a paste or of a key's sequence might take. */
  #restArrives(): Promise<boolean> {
    const patience = this.#betweenMarks ? STALLED_PASTE_MILLISECONDS : PASTE_GAP_MILLISECONDS;
    return new Promise((resolve) => {
      // Input that came while the process was busy is delivered between the timer and this.
      const timer = setTimeout(() => setImmediate(resolve, false), patience);
      this.#wake = () => {
        clearTimeout(timer);
        resolve(true);
      };
    });
  }

  async #hasMore(): Promise<boolean> {
    return this.#unread !== '' || this.#restArrives();
  }

  async #comesNext(mark: string): Promise<boolean> {
    const mayBegin = (): boolean => mark.slice(0, -1).startsWith(this.#unread);
    while (mayBegin() && (await this.#restArrives()));
    return this.#unread.startsWith(mark);
  }

  #take(count: number): string {
    const text = this.#unread.slice(0, count);
    this.#unread = this.#unread.slice(count);
    return text;
  }

  #takeText(): Stroke {
    // The editor is slow over a long line of keys, so an unmarked paste goes in whole too. It
    // cannot start with what may be part of a key's escape sequence.
    const pasted = this.#betweenMarks ? /^[^]\P{Cc}*/u : /^[^\p{Cc}[O\d;A-H~]\P{Cc}{31,}/u;
    const [text] = pasted.exec(this.#unread) ?? [];
    if (text) return { paste: this.#take(text.length) };
    const [key] = this.#unread;
    return { key: this.#take(key.length) };
  }

  async #takeLineEnd(): Promise<LineEnd> {
    const cr = this.#take(1) === '\r';
    let more = await this.#hasMore();
    if (more && cr && this.#unread.startsWith('\n')) {
      this.#take(1);
      more = await this.#hasMore();
    }
    const [paused, sawMarks] = [this.#paused, this.#sawMarks];
    this.#paused = false;
    if (this.#betweenMarks) return 'pasted';
    this.#sawMarks = false;
    if (sawMarks) return 'enter';
    if (more && !(await this.#comesNext(PASTE_START))) return 'followed';
    return paused ? 'enter' : 'hurried';
  }
}
