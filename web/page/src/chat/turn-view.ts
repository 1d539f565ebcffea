import type { PromptProgress } from 'flashmoon/model';
import { announce, find, fromTemplate } from '../dom.js';
import { formatCount, formatNumber } from '../format.js';
import { showMarkdown } from '../markdown/index.js';
import type { Turn } from './turn.js';

const ENDINGS: Record<Turn['ending'], string> = {
  stop: '',
  length: 'Reached max tokens',
  context: 'Too long for this model to go on',
  cancelled: 'Stopped',
  interrupted: 'Interrupted',
};

export interface TurnHandlers {
  onRewrite: (turn: Turn) => void;
  onChoose: (turn: Turn, place: number) => void;
}

export class TurnView {
  readonly element = fromTemplate('#turn-template');

  private readonly thought = find<HTMLDetailsElement>('.thought', this.element);
  private turn!: Turn;
  private reading?: PromptProgress;
  private isWriting = false;
  private wasThinking = false;

  constructor(private readonly handlers: TurnHandlers) {
    find('.rewrite', this.element).onclick = () => handlers.onRewrite(this.turn);
    find('.earlier', this.element).onclick = () => this.step(-1);
    find('.later', this.element).onclick = () => this.step(1);
    find('.copy', this.element).onclick = () => this.copy();
  }

  show(turn: Turn): void {
    if (turn === this.turn) return;
    this.turn = turn;
    this.reading = undefined;
    find('.prompt', this.element).textContent = turn.prompt;
    find('.author', this.element).textContent = turn.model;
    this.render(false);
  }

  noteReading(reading: PromptProgress): void {
    this.reading = reading;
  }

  render(isWriting: boolean): void {
    const { turn, element } = this;
    this.isWriting = isWriting;
    element.setAttribute('aria-busy', String(isWriting));
    this.renderThought(isWriting && turn.thought !== '' && turn.answer === '');
    showMarkdown(find('.answer', element), turn.answer);
    this.renderFacts();
    this.renderChoice();
    // Only HTTPS and loopback pages have a clipboard.
    find('.copy', element).hidden = isWriting || turn.answer === '' || !isSecureContext;
  }

  /** It opens and closes once each, and otherwise stays as the reader left it. */
  private renderThought(isThinking: boolean): void {
    if (isThinking !== this.wasThinking) this.thought.open = this.wasThinking = isThinking;
    this.thought.hidden = this.turn.thought === '';
    find('summary', this.thought).textContent = isThinking ? 'Thinking…' : 'Thoughts';
    showMarkdown(find('.markdown', this.thought), this.turn.thought);
  }

  private renderFacts(): void {
    const { turn, isWriting, element } = this;
    const reading = isWriting && turn.tokens === 0 ? this.reading : undefined;
    const bar = find<HTMLProgressElement>('progress', element);
    bar.hidden = !reading;
    if (reading) bar.value = reading.tokens / reading.totalTokens;
    find('.facts', element).textContent = reading ? progressOf(reading) : factsOf(turn, isWriting);
  }

  private renderChoice(): void {
    const { place, otherReplies } = this.turn;
    const choice = find('.choice', this.element);
    choice.hidden = this.isWriting || otherReplies.length === 0;
    find('span', choice).textContent = `${place + 1} of ${otherReplies.length + 1}`;
    // Unlike a disabled button, these keep the focus.
    find('.earlier', choice).setAttribute('aria-disabled', String(place === 0));
    find('.later', choice).setAttribute('aria-disabled', String(place === otherReplies.length));
  }

  private step(by: number): void {
    const place = this.turn.place + by;
    if (place < 0 || place > this.turn.otherReplies.length) return;
    this.handlers.onChoose(this.turn, place);
    announce(`Reply ${place + 1}: ${this.turn.answer}`);
  }

  private async copy(): Promise<void> {
    const outcome = await navigator.clipboard.writeText(this.turn.answer).then(
      () => 'Copied',
      () => 'The browser refused to copy',
    );
    announce(outcome);
    find('.facts', this.element).textContent = outcome;
    setTimeout(() => this.renderFacts(), 1500);
  }
}

function progressOf({ tokens, totalTokens }: PromptProgress): string {
  return `Reading… ${tokens.toLocaleString('en')} of ${formatCount(totalTokens, 'token')}`;
}

export function factsOf(turn: Turn, isWriting: boolean): string {
  const { tokens, tokensPerSecond, droppedMessages, ending } = turn;
  if (isWriting && tokens === 0) return 'Reading…';
  return [
    !isWriting && ENDINGS[ending],
    tokens > 0 && formatCount(tokens, 'token'),
    tokensPerSecond > 0 && `${formatNumber(tokensPerSecond)}\u00a0tokens/s`,
    droppedMessages > 0 && `${formatCount(droppedMessages, 'old message')} did not fit`,
  ]
    .filter(Boolean)
    .join(' · ');
}
