// The controls for replies. An empty field stands for the model's default, which it shows.
import type { GenerateOptions, Sampling } from 'flashmoon/model';
import { find } from '../dom.js';
import { readStored, writeStored } from '../storage.js';
import { NumberField, type Range } from './number-field.js';

/** It holds each field's text and the switch's state, by their ids. */
const KEY = 'flashmoon-replies-v1';

export class SamplingForm {
  private readonly fields = {
    maxTokens: this.field('max-tokens', { min: 1, max: 1_000_000, step: 1 }),
    temperature: this.field('temperature', { min: 0, max: 2, step: 0.05 }),
    topK: this.field('top-k', { min: 0, max: 1_000_000, step: 1 }),
    topP: this.field('top-p', { min: 0.01, max: 1, step: 0.01 }),
  };
  private readonly thinkingSwitch = find<HTMLInputElement>('#thinking');
  private defaults?: Sampling;

  constructor() {
    this.fill(Object(readStored(KEY)) as Record<string, unknown>);
    this.thinkingSwitch.onchange = () => this.commit();
    find('#sampling-form').onreset = (event) => {
      event.preventDefault();
      this.fill({});
      this.commit();
    };
  }

  get options(): GenerateOptions {
    const { maxTokens, temperature, topK, topP } = this.fields;
    return {
      // An empty field says "No limit", so the model's own must not apply.
      maxTokens: maxTokens.value ?? Number.MAX_SAFE_INTEGER,
      temperature: temperature.value ?? this.defaults?.temperature,
      topK: topK.value,
      topP: topP.value,
    };
  }

  get thinking(): boolean {
    return this.thinkingSwitch.checked;
  }

  adapt(defaults: Sampling, canSwitchThinking: boolean): void {
    this.defaults = defaults;
    for (const name of ['temperature', 'topK', 'topP'] as const) {
      this.fields[name].showDefault(defaults[name]);
    }
    find('#thinking-switch').hidden = !canSwitchThinking;
    this.render();
  }

  private field(id: string, range: Range): NumberField {
    return new NumberField(id, range, () => this.commit());
  }

  private fill(stored: Record<string, unknown>): void {
    for (const field of Object.values(this.fields)) {
      const text = stored[field.id];
      field.set(typeof text === 'string' ? text : '');
    }
    this.thinkingSwitch.checked = stored.thinking !== false;
    this.render();
  }

  private commit(): void {
    const texts = Object.values(this.fields).map(({ id, value }) => [id, `${value ?? ''}`]);
    writeStored(KEY, { ...Object.fromEntries(texts), thinking: this.thinking });
    this.render();
  }

  private render(): void {
    find('#greedy-hint').hidden = this.options.temperature !== 0;
  }
}
