// Ties the conversation to the loaded model and to the controls.
import { FlashmoonError } from 'flashmoon/model';
import { announce, find } from '../dom.js';
import { nameOf } from '../model/choice.js';
import { type Loaded, ModelLoader } from '../model/loader.js';
import { NoticeSlot } from '../notice.js';
import { explain } from '../problems.js';
import { showSettings } from '../settings-panel.js';
import { Composer } from './composer.js';
import { Conversation } from './conversation.js';
import { recordReply } from './reply.js';
import { SamplingForm } from './sampling-form.js';
import { Transcript } from './transcript.js';
import { factsOf } from './turn-view.js';
import { type Turn, historyOf, newReply, newTurn, withChosenReply, withNewReply } from './turn.js';
import { UndoOffer } from './undo.js';

export class ChatView {
  /** Present while a reply is being written. */
  private replying?: AbortController;

  private readonly conversation = new Conversation(() => this.showConversation());
  private readonly notices = new NoticeSlot(find('#chat-notice'), () => this.composer.focus());
  private readonly loader = new ModelLoader(this.notices, () => this.noteModel());
  private readonly sampling = new SamplingForm();
  private readonly transcript = new Transcript({
    onRewrite: (turn) => this.rewrite(turn),
    onChoose: (turn, place) => this.conversation.put(withChosenReply(turn, place)),
  });
  private readonly composer = new Composer({
    onSend: (text) => this.send(text),
    onStop: () => this.replying?.abort(),
  });
  private readonly undo = new UndoOffer({
    onUndo: (cleared) => this.conversation.restore(cleared),
    onClose: () => this.composer.focus(),
  });

  start(): void {
    this.showConversation();
    this.loader.unload();
    find('#new-chat').onclick = () => this.newChat();
    addEventListener('pagehide', () => {
      const { writing } = this.conversation;
      if (writing) this.conversation.put(writing);
    });
  }

  private send(text: string): void {
    const { loaded } = this.loader;
    if (!loaded) return;
    const { turns } = this.conversation;
    const turn = newTurn(text, newReply(nameOf(loaded.choice.source), turns.at(-1)));
    this.undo.withdraw();
    void this.write(loaded, turns, turn, () => this.handBack(turn));
  }

  private rewrite(old: Turn): void {
    const { loaded } = this.loader;
    if (!loaded) return;
    const earlier = this.conversation.turns.slice(0, -1);
    const turn = withNewReply(old, newReply(nameOf(loaded.choice.source), earlier.at(-1)));
    this.composer.focus();
    void this.write(loaded, earlier, turn, () => this.conversation.put(old));
  }

  /** `takeBack` is for a reply that is stopped before its first token. */
  private async write(
    loaded: Loaded,
    earlier: Turn[],
    turn: Turn,
    takeBack: () => void,
  ): Promise<void> {
    const { conversation, transcript } = this;
    const { signal } = (this.replying = new AbortController());
    signal.onabort = () => this.renderControls();
    this.notices.clear();
    conversation.put((conversation.writing = turn));
    transcript.showEnd();
    transcript.showWriting(turn);
    this.renderControls();
    try {
      await this.generate(loaded, earlier, turn, signal);
      announce(`${turn.answer}\n${factsOf(turn, false)}`);
    } catch (error) {
      // Replacing the model rejects its reply, which is no failure.
      if (loaded === this.loader.loaded) this.reportFailure(error, loaded, turn);
    }
    const wasCleared = conversation.writing !== turn;
    this.replying = conversation.writing = undefined;
    transcript.showFinished(turn);
    if (!wasCleared) {
      if (turn.ending === 'cancelled' && turn.tokens === 0) takeBack();
      else conversation.put(turn);
    }
    this.renderControls();
  }

  private generate(
    { chat }: Loaded,
    earlier: Turn[],
    turn: Turn,
    signal: AbortSignal,
  ): Promise<void> {
    chat.messages = historyOf(earlier).slice(turn.droppedMessages);
    chat.thinking = chat.canSwitchThinking ? this.sampling.thinking : undefined;
    const stream = chat.send(turn.prompt, {
      ...this.sampling.options,
      signal,
      onPrompt: (progress) => this.transcript.showReading(turn, progress),
    });
    return recordReply(stream, turn, () => this.transcript.showWriting(turn));
  }

  /** Moves a message to the composer. A turn that has a reply to lose also stays. */
  private handBack(turn: Turn): void {
    if (turn.otherReplies.length === 0) this.conversation.remove(turn);
    this.composer.draft(turn.prompt);
  }

  private reportFailure(error: unknown, loaded: Loaded, turn: Turn): void {
    const isModelSound = error instanceof FlashmoonError && error.code === 'invalid';
    if (!isModelSound) this.loader.unload();
    const editMessage = (): void => this.handBack(turn);
    const remedies = { ...this.loader.remediesFor(loaded), editMessage };
    this.notices.show(explain(error, 'The model could not reply', remedies));
  }

  private newChat(): void {
    showSettings(false);
    this.composer.focus();
    if (this.conversation.turns.length === 0) return;
    this.replying?.abort();
    this.undo.offer(this.conversation.clear());
  }

  private showConversation(): void {
    this.transcript.show(this.conversation.turns);
    find('#unsaved').hidden = this.conversation.isSaved;
  }

  private noteModel(): void {
    const { model, chat } = this.loader.loaded ?? {};
    if (model && chat) this.sampling.adapt(model.defaultSampling, chat.canSwitchThinking);
    this.renderControls();
  }

  private renderControls(): void {
    const idleState = this.loader.loaded ? 'ready' : 'no-model';
    const busyState = this.replying?.signal.aborted ? 'stopping' : 'replying';
    const state = this.replying ? busyState : idleState;
    this.composer.show(state);
    this.transcript.allowRewrite(state === 'ready');
  }
}
