// Line editing by Node's readline, which gets its keys from a Keyboard.
import process from 'node:process';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { borrowTerminal } from './borrowed-terminal.js';
import { MOST_ENTRIES, appendToHistory, readHistory } from './history.js';
import { Keyboard } from './keyboard.js';
import type { Line, LineSource } from './line-source.js';
import { printable } from './terminal.js';

export class EditedLines implements LineSource {
  readonly #keyboard = new Keyboard();
  readonly #keys = new PassThrough();
  /** Whole messages and commands, the latest first. */
  readonly #remembered = readHistory().map(printable).reverse();
  /** The editor adds each line to this, so each read starts it afresh. */
  readonly #offered: string[] = [];
  readonly #editor = createInterface({
    input: this.#keys,
    output: process.stdout,
    terminal: true,
    history: this.#offered,
    historySize: MOST_ENTRIES,
  });
  /** What the editor has ended in this read: more than one line if it met U+2028. */
  #ended: string[] = [];
  #reading = false;
  #closed = false;

  readonly #giveBack = borrowTerminal({
    onText: (text) => this.#keyboard.receive(text),
    onInterrupt: () => {
      if (this.#reading) this.#keyboard.interrupt();
      return this.#reading;
    },
    onResume: () => this.#reading && this.#editor.prompt(true),
    onEnd: () => this.#keyboard.end(),
  });

  constructor() {
    this.#editor.on('line', (line) => this.#ended.push(line));
    this.#editor.on('close', () => (this.#closed = true));
  }

  async read(prompt: string): Promise<Line | 'interrupted' | undefined> {
    if (this.#closed) return undefined;
    this.#offered.splice(0, Infinity, ...this.#remembered.slice(0, MOST_ENTRIES));
    this.#editor.setPrompt(prompt);
    this.#editor.prompt(true);
    this.#ended = [];
    this.#reading = true;
    return this.#edit().finally(() => (this.#reading = false));
  }

  remember(entry: string): void {
    if (entry === this.#remembered[0]) return;
    this.#remembered.unshift(entry);
    appendToHistory(entry);
  }

  close(): void {
    this.#editor.close();
    this.#giveBack();
  }

  async #edit(): Promise<Line | 'interrupted' | undefined> {
    for (let stroke; !this.#closed && (stroke = await this.#keyboard.next());) {
      if (stroke === 'interrupted') {
        this.#editor.write('', { ctrl: true, name: 'e' });
        this.#editor.write('', { ctrl: true, name: 'u' });
        process.stdout.write('^C\n');
        return stroke;
      } else if ('end' in stroke) {
        this.#editor.write('', { name: 'return' });
        return { text: this.#ended.join('\n'), end: stroke.end };
      } else if ('paste' in stroke) {
        this.#editor.write(printable(stroke.paste));
      } else {
        // Not `write`, after which the key could arrive later than the next paste.
        this.#keys.emit('data', stroke.key);
      }
    }
    process.stdout.write('\n');
    return undefined;
  }
}
