// The message box, with Send and Stop. A message can be drafted at any time, and outlasts a reload.
import { find, isFocusLost } from '../dom.js';
import { readStored, writeStored } from '../storage.js';

const DRAFT_KEY = 'flashmoon-draft-v1';

/** `stopping` can last for seconds, since a CPU first finishes the chunk that it is reading. */
export type ComposerState = 'no-model' | 'ready' | 'replying' | 'stopping';

interface Handlers {
  onSend: (text: string) => void;
  onStop: () => void;
}

export class Composer {
  private readonly input = find<HTMLTextAreaElement>('#message');
  private readonly send = find<HTMLButtonElement>('#send');
  private readonly stop = find('#stop');
  private state: ComposerState = 'no-model';

  constructor(private readonly handlers: Handlers) {
    const draft = readStored(DRAFT_KEY, 'tab');
    if (typeof draft === 'string') this.input.value = draft;
    this.input.oninput = () => this.noteEdit();
    this.input.onkeydown = (event) => {
      if (event.key === 'Enter' && !event.shiftKey && !event.isComposing) this.submit(event);
    };
    find('#composer').onsubmit = (event) => this.submit(event);
    this.stop.onclick = handlers.onStop;
    addEventListener('keydown', ({ key, isComposing }) => {
      if (key === 'Escape' && !isComposing) handlers.onStop();
    });
    for (const suggestion of find('#suggestions').querySelectorAll('button')) {
      suggestion.onclick = () => this.draft(suggestion.textContent);
    }
  }

  show(state: ComposerState): void {
    this.state = state;
    this.render();
    if (state === 'ready' && isFocusLost()) this.focus();
  }

  /** Adds to what has been typed. */
  draft(text: string): void {
    this.input.value = [this.input.value, text].filter(Boolean).join('\n');
    this.noteEdit();
    this.focus();
  }

  focus(): void {
    this.input.focus();
  }

  private submit(event: Event): void {
    event.preventDefault();
    if (this.state === 'no-model') find('#offer-load').focus();
    if (this.send.disabled) return;
    // The first line keeps its indent, which matters in code.
    const text = this.input.value.replace(/^\s*\n/, '').trimEnd();
    this.input.value = '';
    this.noteEdit();
    this.focus();
    this.handlers.onSend(text);
  }

  private noteEdit(): void {
    writeStored(DRAFT_KEY, this.input.value, 'tab');
    this.render();
  }

  private render(): void {
    const { input, send, stop, state } = this;
    input.placeholder = state === 'no-model' ? 'Load a model to chat' : 'Write a message';
    send.disabled = state !== 'ready' || input.value.trim() === '';
    send.hidden = state === 'replying' || state === 'stopping';
    stop.hidden = !send.hidden;
    find('span', stop).textContent = state === 'stopping' ? 'Stopping…' : 'Stop';
    input.style.height = '';
    // It has no height while the other view shows.
    if (input.value !== '' && input.scrollHeight > 0)
      input.style.height = `${input.scrollHeight}px`;
  }
}
