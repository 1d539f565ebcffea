// Choosing a model, its weights and a device. No download starts from here until its size has been shown.
import { type CachedModel, FlashmoonError, type ModelSize } from 'flashmoon/model';
import { find, radios } from '../dom.js';
import { formatBytes } from '../format.js';
import { restoreInputs } from '../storage.js';
import { formatSaved } from './amounts.js';
import { type Choice, nameOf } from './choice.js';
import { startFilePickers } from './file-picker.js';
import { type Outcomes, SizeCheck } from './size-check.js';

const TYPING_PAUSE_MS = 700;

interface Handlers {
  onLoad: (choice: Choice) => void;
  /** A size that the visitor asked for could not be found. */
  onError: (error: unknown) => void;
  /** The visitor has changed the choice, or is trying it again. */
  onEdit: () => void;
}

export class ModelForm {
  private readonly form = find<HTMLFormElement>('#model-form');
  private readonly source = find<HTMLInputElement>('#source');
  private readonly keep = find<HTMLInputElement>('#keep');
  private readonly access = find<HTMLDetailsElement>('#access');
  /** It has no id, so it is not stored with the others. */
  private readonly token = find<HTMLInputElement>('#access input');
  private readonly device = radios(this.form, 'device');
  private readonly weights = radios(this.form, 'weights');
  private readonly store = restoreInputs(this.form, 'flashmoon-model-v1');
  private readonly check = new SizeCheck(() => this.render());
  private folder?: File[];
  private saved: CachedModel[] = [];
  private typingTimer?: number;
  private inUse?: { choice: Choice; label: string };

  constructor(private readonly handlers: Handlers) {
    startFilePickers((files) => this.choose(files));
    find('#forget-folder').onclick = () => {
      this.choose(this.source.value);
      this.focus();
    };
    this.source.oninput = this.token.oninput = () => this.inspectAfterTyping();
    find('#weights').onchange = () => this.inspect();
    this.form.oninput = () => {
      handlers.onEdit();
      this.store();
      this.render();
    };
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.submit();
    };
  }

  get choice(): Choice {
    return {
      source: this.folder ?? this.source.value.trim(),
      device: this.device.value as Choice['device'],
      weights:
        this.weights.value === 'stored' ? undefined : (this.weights.value as Choice['weights']),
      save: this.keep.checked,
      token: this.token.value,
    };
  }

  choose(source: Choice['source']): void {
    this.handlers.onEdit();
    this.fill({ ...this.choice, source });
    this.inspect();
  }

  /** Shows a choice that is being loaded, or has been. */
  markInUse(choice: Choice, label: string): void {
    const isChecked = choice.source === this.listedSource && choice.weights === this.choice.weights;
    if (!isChecked) this.forgetSize('');
    this.inUse = { choice, label };
    this.fill(choice);
  }

  markUnused(): void {
    this.inUse = undefined;
    this.inspect();
  }

  noteSaved(models: CachedModel[]): void {
    this.saved = models;
    this.render();
  }

  submit(): void {
    const { onLoad, onError, onEdit } = this.handlers;
    onEdit();
    const load = (): void => onLoad({ ...this.choice, source: this.listedSource });
    if (this.check.size) return load();
    // The size of a download that is resumed has been shown before.
    this.inspect({ onError, onSize: this.unfinished ? load : undefined });
  }

  focus(): void {
    (this.folder ? find('#pick-folder') : this.source).focus();
  }

  focusToken(): void {
    this.access.open = true;
    this.token.focus();
  }

  /** Finds the size of the chosen model. */
  inspect({ onSize, onError }: Outcomes = {}): void {
    const { choice } = this;
    if (choice.source === '')
      return this.forgetSize('Name a model, or open a folder or a GGUF file.');
    clearTimeout(this.typingTimer);
    void this.check.run(choice, {
      onSize,
      onError: (error) => {
        this.access.open ||= error instanceof FlashmoonError && error.reason === 'restricted';
        onError?.(error);
      },
    });
  }

  /** The source as the list of saved models spells it, once that is known. */
  private get listedSource(): Choice['source'] {
    return this.check.size?.source ?? this.choice.source;
  }

  private get unfinished(): CachedModel | undefined {
    const { listedSource } = this;
    return this.saved.find(({ source, unfinished }) => unfinished && source === listedSource);
  }

  private inspectAfterTyping(): void {
    this.forgetSize('');
    this.typingTimer = setTimeout(() => this.inspect(), TYPING_PAUSE_MS);
  }

  private forgetSize(text: string): void {
    clearTimeout(this.typingTimer);
    this.check.forget(text);
  }

  /** Only the visitor says whether models are saved, so that a load without saving is one load. */
  private fill({ source, device, weights }: Choice): void {
    this.folder = typeof source === 'string' ? undefined : source;
    if (typeof source === 'string') this.source.value = source;
    this.device.value = device;
    this.weights.value = weights ?? 'stored';
    this.store();
    this.render();
  }

  private render(): void {
    const { device, weights } = this.choice;
    const source = this.listedSource;
    const { choice, label } = this.inUse ?? {};
    const isInUse =
      choice?.source === source && choice.device === device && choice.weights === weights;
    const status = isInUse ? label : undefined;

    find('#remote-source').hidden = this.folder !== undefined;
    find('#local-source').hidden = this.folder === undefined;
    find('#folder-name').textContent = nameOf(source);
    find('#offer-name').textContent = nameOf(source) || 'No model is chosen';
    const { size, text } = this.check;
    const sizeText = size ? describeSize(size, isInUse ? undefined : this.unfinished) : text;
    find('#size').textContent = find('#offer-size').textContent = sizeText;
    for (const button of [find('#load'), find('#offer-load')] as HTMLButtonElement[]) {
      button.textContent = status ?? this.submitLabel();
      button.disabled = status !== undefined || source === '';
    }
  }

  private submitLabel(): string {
    const { size, isRunning } = this.check;
    if (this.unfinished) return 'Resume';
    if (size) return size.downloadBytes > 0 ? 'Download and load' : 'Load';
    return isRunning ? 'Checking…' : 'Check the size';
  }
}

function describeSize(size: ModelSize, unfinished?: CachedModel): string {
  const memory = `${formatBytes(size.weightBytes)} in memory`;
  if (unfinished?.unfinished?.totalBytes) return `${formatSaved(unfinished)} saved · ${memory}`;
  if (size.downloadBytes > 0) return `${formatBytes(size.downloadBytes)} to download · ${memory}`;
  return `${size.source ? 'Already saved' : 'Nothing to download'} · ${memory}`;
}
