// The life of the page's one model: choosing it, loading it, and going on when that fails.
import type { Progress } from 'flashmoon/model';
import { announce, find } from '../dom.js';
import type { NoticeSlot } from '../notice.js';
import { type Remedies, explain } from '../problems.js';
import { showSettings } from '../settings-panel.js';
import { formatSaved } from './amounts.js';
import { type Choice, nameOf } from './choice.js';
import { ModelForm } from './form.js';
import { type Loaded, openChat, warningNotice } from './open-chat.js';
import { SavedModels } from './saved.js';
import { showLoading, showModel, showNoModel, showProgress, showWait } from './status.js';

export type { Loaded };

export class ModelLoader {
  loaded?: Loaded;

  private loading = new AbortController();
  private loadingSource?: Choice['source'];
  /** Whether the last notice from here was of a choice that failed. */
  private hasReported = false;
  private readonly form = new ModelForm({
    onLoad: (choice) => void this.load(choice),
    onError: (error) => this.report(error, { retry: () => this.form.submit() }),
    onEdit: () => this.forgetProblem(),
  });
  private readonly saved = new SavedModels({
    onList: (models) => this.form.noteSaved(models),
    onChoose: (source) => {
      this.form.choose(source);
      this.form.focus();
    },
    onResume: (source) => {
      this.form.choose(source);
      this.form.submit();
    },
    beforeDelete: (source) => {
      if (source === this.loadingSource) this.unload();
    },
    onDelete: () => this.form.inspect(),
  });

  /** `onChange` is called when `loaded` has changed. */
  constructor(
    private readonly notices: NoticeSlot,
    private readonly onChange: () => void,
  ) {
    find('#loading-cancel').onclick = () => {
      this.unload();
      find('#offer-load').focus();
    };
  }

  /** Also ends a load that is under way. */
  unload(): void {
    this.release();
    showNoModel();
    this.form.markUnused();
    void this.saved.refresh();
  }

  /** The ways on when the loaded model has failed. */
  remediesFor({ choice, model }: Loaded): Remedies {
    return {
      reload: () => void this.load(choice),
      useCpu: model.device.kind === 'gpu' ? this.loadOnCpu(choice) : undefined,
      chooseModel: () => this.reveal(() => this.form.focus()),
    };
  }

  private async load(choice: Choice): Promise<void> {
    this.release();
    const { signal } = this.loading;
    this.loadingSource = choice.source;
    this.forgetProblem();
    this.form.markInUse(choice, 'Loading…');
    showSettings(false);
    showLoading(nameOf(choice.source));
    find('#loading-cancel').focus();
    try {
      const watch = { signal, onProgress: this.progressOf(choice), onWait: showWait };
      this.adopt(await openChat(choice, watch));
    } catch (error) {
      if (signal.aborted) return;
      this.unload();
      await this.reportLoad(error, choice);
    }
  }

  /** A resumed download counts on from what has been saved. */
  private progressOf({ source, save }: Choice): (progress: Progress) => void {
    const savedBytes = this.saved.unfinished(source)?.bytes ?? 0;
    return ({ phase, bytes, totalBytes }) => {
      const isSaving = phase === 'download' && save && typeof source === 'string';
      const earlier = isSaving ? savedBytes : 0;
      showProgress(nameOf(source), {
        phase,
        bytes: earlier + bytes,
        totalBytes: earlier + totalBytes,
      });
      this.saved.markDownloading(isSaving ? source : undefined);
    };
  }

  private adopt(loaded: Loaded): void {
    const { choice, model, warnings } = loaded;
    this.loaded = loaded;
    this.loadingSource = undefined;
    this.saved.markDownloading(undefined);
    showModel([nameOf(choice.source), choice.weights].filter(Boolean).join(', '), model);
    announce(`${nameOf(choice.source)} is ready. ${model.device.description}.`);
    if (warnings.length > 0) this.notices.show(warningNotice(loaded));
    this.form.markInUse(choice, 'Loaded');
    this.form.inspect();
    void this.saved.refresh();
    this.onChange();
  }

  private release(): void {
    this.loading.abort();
    this.loading = new AbortController();
    this.loadingSource = undefined;
    this.saved.markDownloading(undefined);
    const model = this.loaded?.model;
    this.loaded = undefined;
    this.onChange();
    void model?.dispose();
  }

  private async reportLoad(error: unknown, choice: Choice): Promise<void> {
    const { signal } = this.loading;
    await this.saved.refresh();
    if (signal.aborted) return;
    const unfinished = this.saved.unfinished(choice.source);
    const retry = (): void => void this.load(choice);
    const remedies = {
      retry,
      resume: unfinished && retry,
      useCpu: choice.device === 'cpu' ? undefined : this.loadOnCpu(choice),
      useQ4:
        choice.weights === 'q4' ? undefined : () => void this.load({ ...choice, weights: 'q4' }),
      skipCache: () => void this.load({ ...choice, save: false }),
    };
    this.report(error, remedies, unfinished && `Saved: ${formatSaved(unfinished)}.`);
  }

  private report(error: unknown, remedies: Remedies, postscript?: string): void {
    showSettings(false);
    const notice = explain(error, 'This model cannot be loaded', {
      ...remedies,
      giveToken: () => this.reveal(() => this.form.focusToken()),
      chooseModel: () => this.reveal(() => this.form.focus()),
      showSaved: () => this.reveal(() => this.saved.focus()),
    });
    this.notices.show({ ...notice, advice: [notice.advice, postscript].filter(Boolean).join(' ') });
    this.hasReported = true;
  }

  /** Without a model, any notice is of one that failed, and it hides the offer to load another. */
  private forgetProblem(): void {
    if (this.hasReported || !this.loaded) this.notices.clear();
    this.hasReported = false;
  }

  private loadOnCpu(choice: Choice): () => void {
    return () => void this.load({ ...choice, device: 'cpu' });
  }

  private reveal(focus: () => void): void {
    showSettings(true);
    focus();
  }
}
