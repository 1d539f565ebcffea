// The conversation belongs to the page, so it outlives any model, device or visit. All tabs share
// it: each change is made to what is stored at that moment, and touches only the turns it names.
import { readStored, writeStored } from '../storage.js';
import { type Turn, adoptReplies, parseTurns } from './turn.js';

const KEY = 'flashmoon-conversation-v1';

export class Conversation {
  turns = parseTurns(readStored(KEY));
  /** False while the browser refuses to store it. Then this tab's turns are the only whole copy. */
  isSaved = true;
  /** The turn whose reply this tab is writing, which is ahead of its stored copy. */
  writing?: Turn;

  constructor(private readonly onChange: () => void) {
    addEventListener('storage', ({ key }) => {
      if (key !== KEY) return;
      this.turns = this.latest();
      onChange();
    });
  }

  /** Adds the turn, or replaces the one with its id, whose replies are kept. */
  put(turn: Turn): void {
    this.change((turns) => including(turns, turn));
  }

  remove({ id }: Turn): void {
    this.change((turns) => turns.filter((turn) => turn.id !== id));
  }

  /** Gives the turns that there were. */
  clear(): Turn[] {
    const cleared = this.latest();
    this.writing = undefined;
    this.change(() => []);
    return cleared;
  }

  /** Puts cleared turns back, before any that were added since. */
  restore(cleared: Turn[]): void {
    this.change((turns) => turns.reduce(including, cleared));
  }

  private change(edit: (turns: Turn[]) => Turn[]): void {
    this.turns = edit(this.latest());
    this.isSaved = writeStored(KEY, this.turns);
    this.onChange();
  }

  /** A turn that has not changed stays the same object, and so keeps its view. */
  private latest(): Turn[] {
    if (!this.isSaved) return this.turns;
    const known = new Map(this.turns.map((turn) => [JSON.stringify(turn), turn]));
    const turns = parseTurns(readStored(KEY)).map(
      (turn) => known.get(JSON.stringify(turn)) ?? turn,
    );
    return this.writing ? including(turns, this.writing) : turns;
  }
}

function including(turns: Turn[], turn: Turn): Turn[] {
  const index = turns.findIndex(({ id }) => id === turn.id);
  if (index < 0) return [...turns, turn];
  adoptReplies(turn, turns[index]);
  return turns.with(index, turn);
}
