// Ties the conversation to the loaded model and to the controls.
import { FlashmoonError } from 'flashmoon/model';
import { announce, find } from '../dom.js';
import { nameOf } from '../model/choice.js';
import { type Loaded, ModelLoader } from '../model/loader.js';
import { NoticeSlot } from '../notice.js';
import { explain } from '../problems.js';
import { showSettings } from '../settings-panel.js';
import { Composer } from './composer.js';
import {
  type Turn,
  historyOf,
  newTurn,
  onTurnsFromOtherTabs,
  readTurns,
  writeTurns,
} from './conversation.js';
import { recordReply } from './reply.js';
import { SamplingForm } from './sampling-form.js';
import { Transcript } from './transcript.js';
import { factsOf } from './turn-view.js';

export class ChatView {
  private turns: Turn[] = [];
  /** Present while a reply is being written. */
  private replying?: AbortController;

  private readonly notices = new NoticeSlot(find('#chat-notice'), () => this.composer.focus());
  private readonly loader = new ModelLoader(this.notices, () => this.noteModel());
  private readonly sampling = new SamplingForm();
  private readonly transcript = new Transcript(() => this.rewrite());
  private readonly composer = new Composer({
    onSend: (text) => void this.reply(this.turns, text),
    onStop: () => this.replying?.abort(),
  });

  start(): void {
    this.show(readTurns());
    this.loader.unload();
    find('#new-chat').onclick = () => this.newChat();
    onTurnsFromOtherTabs((turns) => {
      if (!this.replying) this.show(turns);
    });
    addEventListener('pagehide', () => {
      if (this.replying) this.save();
    });
  }

  private async reply(earlier: Turn[], text: string): Promise<void> {
    const { loaded } = this.loader;
    if (!loaded) return;
    const turn = newTurn(text, nameOf(loaded.choice.source), earlier.at(-1));
    const { signal } = (this.replying = new AbortController());
    this.notices.clear();
    this.change([...earlier, turn]);
    this.transcript.showWriting(turn);
    this.renderControls();
    try {
      const { chat } = loaded;
      chat.messages = historyOf(earlier).slice(turn.droppedMessages);
      chat.thinking = chat.canSwitchThinking ? this.sampling.thinking : undefined;
      const stream = chat.send(text, { ...this.sampling.options, signal });
      await recordReply(stream, turn, () => this.transcript.showWriting(turn));
      announce(`${turn.answer}\n${factsOf(turn, false)}`);
    } catch (error) {
      // Replacing the model rejects its reply, which is no failure.
      if (loaded === this.loader.loaded) this.reportFailure(error, loaded, turn);
    }
    this.replying = undefined;
    this.transcript.showFinished(turn);
    this.save();
    this.renderControls();
  }

  private reportFailure(error: unknown, loaded: Loaded, turn: Turn): void {
    const isModelSound = error instanceof FlashmoonError && error.code === 'invalid';
    if (!isModelSound) this.loader.unload();
    const editMessage = (): void => {
      this.change(this.turns.filter((each) => each !== turn));
      this.composer.draft(turn.prompt);
    };
    const remedies = { ...this.loader.remediesFor(loaded), editMessage };
    this.notices.show(explain(error, 'The model could not reply', remedies));
  }

  private rewrite(): void {
    this.composer.focus();
    void this.reply(this.turns.slice(0, -1), this.turns[this.turns.length - 1].prompt);
  }

  private newChat(): void {
    const cleared = this.turns;
    showSettings(false);
    this.composer.focus();
    if (cleared.length === 0) return;
    this.replying?.abort();
    const undo = { label: 'Undo', run: () => this.change(cleared) };
    this.notices.show({ tone: 'note', title: 'The conversation was cleared', actions: [undo] });
    this.change([]);
  }

  private change(turns: Turn[]): void {
    this.show(turns);
    this.save();
  }

  private show(turns: Turn[]): void {
    this.turns = turns;
    this.transcript.show(turns);
  }

  private save(): void {
    find('#unsaved').hidden = writeTurns(this.turns);
  }

  private noteModel(): void {
    const { model, chat } = this.loader.loaded ?? {};
    if (model && chat) this.sampling.adapt(model.defaultSampling, chat.canSwitchThinking);
    this.renderControls();
  }

  private renderControls(): void {
    const idleState = this.loader.loaded ? 'ready' : 'no-model';
    const state = this.replying ? 'replying' : idleState;
    this.composer.show(state);
    this.transcript.allowRewrite(state === 'ready');
  }
}
