// The offer to undo New chat. It outlasts a reload and other notices, until a message is sent.
import { find } from '../dom.js';
import { NoticeSlot } from '../notice.js';
import { readStored, writeStored } from '../storage.js';
import { type Turn, parseTurns } from './turn.js';

const KEY = 'flashmoon-cleared-v1';

interface Handlers {
  onUndo: (cleared: Turn[]) => void;
  onClose: () => void;
}

export class UndoOffer {
  private readonly slot = new NoticeSlot(find('#undo-notice'), () => {
    this.withdraw();
    this.handlers.onClose();
  });

  constructor(private readonly handlers: Handlers) {
    const cleared = parseTurns(readStored(KEY, 'tab'));
    if (cleared.length > 0) this.offer(cleared);
  }

  offer(cleared: Turn[]): void {
    writeStored(KEY, cleared, 'tab');
    const undo = { label: 'Undo', run: () => this.handlers.onUndo(cleared) };
    this.slot.show({ tone: 'note', title: 'The conversation was cleared', actions: [undo] });
  }

  withdraw(): void {
    writeStored(KEY, [], 'tab');
    this.slot.clear();
  }
}
