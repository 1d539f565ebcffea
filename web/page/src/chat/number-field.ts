// A number that is typed, and perhaps a slider for it. It is a text field, since a browser's number
// field drops the characters that it dislikes, and so reads 0,7 as 7.
import { find } from '../dom.js';

export interface Range {
  min: number;
  max: number;
  /** Of the arrow keys. 1 means that only whole numbers are allowed. */
  step: number;
}

const WHOLE = /^\d+$/;
const DECIMAL = /^(\d+\.?\d*|\.\d+)(e-?\d+)?$/i;
const ARROWS: Record<string, number | undefined> = { ArrowUp: 1, ArrowDown: -1 };

export class NumberField {
  /** The number in force: the last that was entered and allowed. Undefined for the default. */
  value?: number;

  private fallback?: number;
  private readonly input: HTMLInputElement;
  private readonly slider: HTMLInputElement | null;
  private readonly problem: HTMLElement;

  constructor(
    readonly id: string,
    private readonly range: Range,
    private readonly onChange: () => void,
  ) {
    this.input = find<HTMLInputElement>(`#${id}`);
    this.problem = find(`#${id}-problem`);
    this.slider = this.input.parentElement!.querySelector('[type=range]');
    this.input.setAttribute('aria-valuemin', `${range.min}`);
    this.input.setAttribute('aria-valuemax', `${range.max}`);
    // Not at each key, or the 0 of 0,7 would come into force.
    this.input.onchange = () => this.enter(this.input.value);
    this.input.onkeydown = (event) => this.nudge(event);
    this.slider?.addEventListener('input', () => this.enter(this.slider!.value));
  }

  /** Text that is not allowed stays in the field, marked. */
  set(text: string): void {
    const trimmed = text.trim();
    const isAllowed = trimmed === '' || this.allows(trimmed);
    if (isAllowed) this.value = trimmed === '' ? undefined : Number(trimmed);
    this.input.value = isAllowed ? `${this.value ?? ''}` : text;
    this.input.setAttribute('aria-invalid', `${!isAllowed}`);
    this.render();
  }

  /** What the model does when the field is empty. */
  showDefault(fallback: number): void {
    // The defaults are f32: 0.6 arrives as 0.6000000238.
    this.fallback = Number(fallback.toPrecision(6));
    this.input.placeholder = `${this.fallback}`;
    this.render();
  }

  private enter(text: string): void {
    this.set(text);
    this.onChange();
  }

  private allows(text: string): boolean {
    const { min, max, step } = this.range;
    return (step === 1 ? WHOLE : DECIMAL).test(text) && Number(text) >= min && Number(text) <= max;
  }

  private nudge(event: KeyboardEvent): void {
    const direction = ARROWS[event.key];
    if (!direction) return;
    event.preventDefault();
    const { min, max, step } = this.range;
    const typed = this.allows(this.input.value) ? Number(this.input.value) : undefined;
    const next = (typed ?? this.value ?? this.fallback ?? 0) + direction * step;
    this.enter(`${Math.min(Math.max(Number(next.toFixed(6)), min), max)}`);
  }

  private render(): void {
    const { input, slider, problem } = this;
    if (slider) slider.value = `${this.value ?? this.fallback ?? slider.defaultValue}`;
    problem.textContent = input.getAttribute('aria-invalid') === 'true' ? this.advice() : '';
  }

  private advice(): string {
    const { min, max, step } = this.range;
    const kind = step === 1 ? 'a whole number' : 'a number';
    const comma = this.input.value.includes(',') ? ', without a comma' : '';
    return `Use ${kind} from ${min} to ${max}${comma}. Still using ${this.value ?? 'the default'}.`;
  }
}
