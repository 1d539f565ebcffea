// The conversation belongs to the page, so it outlives any model, device or visit.
import type { ChatMessage, Generation } from 'flashmoon/model';
import { readStored, writeStored } from '../storage.js';

const KEY = 'flashmoon-conversation-v1';

/** A message and its reply. This is the stored format. */
export interface Turn {
  prompt: string;
  model: string;
  thought: string;
  answer: string;
  /** It is `interrupted` until the reply ends, which is what an error or a reload leaves. */
  ending: Generation['finishReason'] | 'interrupted';
  tokens: number;
  /** 0 until it can be measured. */
  tokensPerSecond: number;
  /** Earlier messages that did not fit in the model's context. */
  droppedMessages: number;
}

/** What a model has dropped stays dropped, or it would read its whole context at every turn. */
export function newTurn(prompt: string, model: string, previous?: Turn): Turn {
  const droppedMessages = previous?.model === model ? previous.droppedMessages : 0;
  const counts = { tokens: 0, tokensPerSecond: 0, droppedMessages };
  return { prompt, model, thought: '', answer: '', ending: 'interrupted', ...counts };
}

/** Thoughts are left out, as templates that know them would do, and others would be confused. */
export function historyOf(turns: Turn[]): ChatMessage[] {
  return turns
    .filter(({ ending, answer }) => ending !== 'interrupted' || answer !== '')
    .flatMap(({ prompt, answer }) => [
      { role: 'user', content: prompt },
      { role: 'assistant', content: answer },
    ]);
}

export function readTurns(): Turn[] {
  const stored = readStored(KEY);
  return Array.isArray(stored) ? stored.filter(isTurn) : [];
}

/** False if the browser would not store them. */
export function writeTurns(turns: Turn[]): boolean {
  return writeStored(KEY, turns);
}

export function onTurnsFromOtherTabs(listener: (turns: Turn[]) => void): void {
  addEventListener('storage', ({ key }) => {
    if (key === KEY) listener(readTurns());
  });
}

function isTurn(value: unknown): value is Turn {
  const fields = Object(value) as Record<string, unknown>;
  return Object.entries(newTurn('', '')).every(
    ([name, example]) => typeof fields[name] === typeof example,
  );
}
