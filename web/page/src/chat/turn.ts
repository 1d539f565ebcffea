// A message and its replies. These types are the stored format.
import type { ChatMessage, Generation } from 'flashmoon/model';

export interface Reply {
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

/** Its fields are those of the chosen reply, which is the one that shows and that models read. */
export interface Turn extends Reply {
  /** The same in every tab. */
  id: string;
  prompt: string;
  /** The other replies that were written, oldest first. */
  otherReplies: Reply[];
  /** How many of them are older than the chosen one. */
  place: number;
}

/** What a model has dropped stays dropped, or it would read its whole context at every turn. */
export function newReply(model: string, previous?: Turn): Reply {
  const droppedMessages = previous?.model === model ? previous.droppedMessages : 0;
  const counts = { tokens: 0, tokensPerSecond: 0, droppedMessages };
  return { model, thought: '', answer: '', ending: 'interrupted', ...counts };
}

export function newTurn(prompt: string, reply: Reply): Turn {
  const id = crypto.getRandomValues(new Uint32Array(2)).join('-');
  return { id, prompt, ...reply, otherReplies: [], place: 0 };
}

/** Adds a reply and chooses it. Earlier ones are kept if they have any text. */
export function withNewReply(turn: Turn, reply: Reply): Turn {
  const otherReplies = repliesOf(turn).filter((each) => textOf(each) !== '');
  return { ...turn, ...reply, otherReplies, place: otherReplies.length };
}

/** Gives `turn`, in place, the replies that another tab has written to its own copy. */
export function adoptReplies(turn: Turn, copy: Turn): void {
  const known = repliesOf(turn).map(textOf);
  const isNew = (reply: Reply): boolean => !known.some((text) => text.startsWith(textOf(reply)));
  turn.otherReplies = [...turn.otherReplies, ...repliesOf(copy).filter(isNew)];
}

function textOf({ thought, answer }: Reply): string {
  return thought + answer;
}

export function withChosenReply(turn: Turn, place: number): Turn {
  const otherReplies = repliesOf(turn);
  const [chosen] = otherReplies.splice(place, 1);
  return { ...turn, ...chosen, otherReplies, place };
}

function repliesOf(turn: Turn): Reply[] {
  const { model, thought, answer, ending, tokens, tokensPerSecond, droppedMessages } = turn;
  const chosen = { model, thought, answer, ending, tokens, tokensPerSecond, droppedMessages };
  return turn.otherReplies.toSpliced(turn.place, 0, chosen);
}

/**
 * Thoughts are left out, as templates that know them would do, and others would be confused. So is
 * a message that got no reply, which may be a long paste that was stopped.
 */
export function historyOf(turns: Turn[]): ChatMessage[] {
  return turns
    .filter(({ ending, answer, tokens }) => answer !== '' || (ending !== 'interrupted' && tokens))
    .flatMap(({ prompt, answer }) => [
      { role: 'user', content: prompt },
      { role: 'assistant', content: answer },
    ]);
}

/** The turns in a stored value. `id`, `otherReplies` and `place` may be absent from each. */
export function parseTurns(stored: unknown): Turn[] {
  if (!Array.isArray(stored)) return [];
  return stored.flatMap((value: Partial<Turn> | null, index) => {
    if (!isReply(value) || typeof value.prompt !== 'string') return [];
    const otherReplies = Array.isArray(value.otherReplies)
      ? value.otherReplies.filter(isReply)
      : [];
    const place = Math.min(value.place ?? 0, otherReplies.length);
    return { id: `${index}`, ...value, prompt: value.prompt, otherReplies, place };
  });
}

function isReply<Value>(value: Value): value is Value & Reply {
  const fields = Object(value) as Record<string, unknown>;
  return Object.entries(newReply('')).every(
    ([name, example]) => typeof fields[name] === typeof example,
  );
}
