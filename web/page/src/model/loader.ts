// The life of the page's one model: choosing it, loading it, and going on when that fails.
import { type Chat, type Model, loadModel } from 'flashmoon/model';
import { announce, find } from '../dom.js';
import type { Notice, NoticeSlot } from '../notice.js';
import { type Remedies, explain } from '../problems.js';
import { showSettings } from '../settings-panel.js';
import { type Choice, nameOf } from './choice.js';
import { ModelForm } from './form.js';
import { SavedModels } from './saved.js';
import { showModel, showNoModel, showProgress } from './status.js';

export interface Loaded {
  choice: Choice;
  model: Model;
  chat: Chat;
  warnings: string[];
}

export class ModelLoader {
  loaded?: Loaded;

  private loading = new AbortController();
  private readonly form = new ModelForm({
    onLoad: (choice) => void this.load(choice),
    onError: (error) => this.reportInspection(error),
  });
  private readonly saved = new SavedModels({
    onChoose: (source) => {
      this.form.choose({ source, cache: true });
      this.form.focus();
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
      chooseModel: () => this.reveal(this.form),
    };
  }

  private async load(choice: Choice): Promise<void> {
    this.release();
    const { signal } = this.loading;
    this.notices.clear();
    this.form.markInUse(choice, 'Loading…');
    showSettings(false);
    showProgress(nameOf(choice.source));
    find('#loading-cancel').focus();
    try {
      this.adopt(await openChat(choice, signal));
    } catch (error) {
      if (signal.aborted) return;
      this.unload();
      this.reportLoad(error, choice);
    }
  }

  private adopt(loaded: Loaded): void {
    const { choice, model, warnings } = loaded;
    this.loaded = loaded;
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
    const model = this.loaded?.model;
    this.loaded = undefined;
    this.onChange();
    void model?.dispose();
  }

  private reportLoad(error: unknown, choice: Choice): void {
    this.report(error, {
      retry: () => void this.load(choice),
      useCpu: choice.device === 'cpu' ? undefined : this.loadOnCpu(choice),
      useQ4:
        choice.weights === 'q4' ? undefined : () => void this.load({ ...choice, weights: 'q4' }),
      skipCache: () => void this.load({ ...choice, cache: false }),
    });
  }

  private reportInspection(error: unknown): void {
    this.report(error, {
      retry: () => this.form.submit(),
      skipCache: () => this.form.choose({ cache: false }),
    });
  }

  private report(error: unknown, remedies: Remedies): void {
    showSettings(false);
    this.notices.show(
      explain(error, 'This model cannot be loaded', {
        ...remedies,
        chooseModel: () => this.reveal(this.form),
        showSaved: () => this.reveal(this.saved),
      }),
    );
  }

  private loadOnCpu(choice: Choice): () => void {
    return () => void this.load({ ...choice, device: 'cpu' });
  }

  private reveal(section: ModelForm | SavedModels): void {
    showSettings(true);
    section.focus();
  }
}

async function openChat(choice: Choice, signal: AbortSignal): Promise<Loaded> {
  const { source, ...options } = choice;
  const warnings: string[] = [];
  const model = await loadModel(source, {
    ...options,
    signal,
    onProgress: (progress) => showProgress(nameOf(source), progress),
    onWarning: (warning) => warnings.push(warning),
  });
  try {
    const chat = await model.chat();
    signal.throwIfAborted();
    return { choice, model, chat, warnings };
  } catch (error) {
    await model.dispose();
    throw error;
  }
}

function warningNotice({ choice, model, warnings }: Loaded): Notice {
  const detail = warnings.join('\n');
  if (choice.device === 'auto' && model.device.kind === 'cpu') {
    const advice = 'No GPU could be used, so replies will come more slowly.';
    return { tone: 'note', title: 'Running on the CPU', advice, detail };
  }
  return { tone: 'note', title: 'The model loaded with a warning', detail };
}
