// Choosing a model, its weights and a device. No download starts from here until its size has been shown.
import { type ModelSize, inspectModel } from 'flashmoon/model';
import { find, radios } from '../dom.js';
import { formatBytes } from '../format.js';
import { explain } from '../problems.js';
import { restoreInputs } from '../storage.js';
import { type Choice, nameOf } from './choice.js';

const TYPING_PAUSE_MS = 700;
const CHECKING = 'Checking its size…';

interface Handlers {
  onLoad: (choice: Choice) => void;
  /** A size that the visitor asked for could not be found. */
  onError: (error: unknown) => void;
}

export class ModelForm {
  private readonly form = find<HTMLFormElement>('#model-form');
  private readonly source = find<HTMLInputElement>('#source');
  private readonly keep = find<HTMLInputElement>('#keep');
  private readonly device = radios(this.form, 'device');
  private readonly weights = radios(this.form, 'weights');
  private readonly store = restoreInputs(this.form, 'flashmoon-model-v1');
  private folder?: File[];
  private size?: ModelSize;
  private sizeText = '';
  private inspection = new AbortController();
  private typingTimer?: number;
  private inUse?: { choice: Choice; label: string };

  constructor(private readonly handlers: Handlers) {
    const picker = find<HTMLInputElement>('#folder');
    find('#pick-folder').onclick = () => picker.click();
    picker.onchange = () => {
      if (picker.files?.length) this.choose({ source: [...picker.files] });
      picker.value = '';
    };
    find('#forget-folder').onclick = () => {
      this.choose({ source: this.source.value });
      this.focus();
    };
    this.source.oninput = () => this.inspectAfterTyping();
    this.keep.onchange = find('#weights').onchange = () => this.inspect();
    this.form.oninput = () => {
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
      cache: this.keep.checked,
    };
  }

  choose(change: Partial<Choice>): void {
    this.fill({ ...this.choice, ...change });
    this.inspect();
  }

  /** Shows a choice that is being loaded, or has been. */
  markInUse(choice: Choice, label: string): void {
    const { source, weights } = this.choice;
    if (choice.source !== source || choice.weights !== weights) this.forgetSize('');
    this.inUse = { choice, label };
    this.fill(choice);
  }

  markUnused(): void {
    this.inUse = undefined;
    this.inspect();
  }

  submit(): void {
    if (this.size) this.handlers.onLoad(this.choice);
    else this.inspect(this.handlers.onError);
  }

  focus(): void {
    (this.folder ? find('#pick-folder') : this.source).focus();
  }

  /** Finds the size of the chosen model. */
  inspect(onError?: (error: unknown) => void): void {
    const { source, cache, weights } = this.choice;
    if (source === '') return this.forgetSize('Name a model, or open a folder.');
    this.forgetSize(CHECKING);
    const { signal } = this.inspection;
    inspectModel(source, { cache, weights, signal }).then(
      (size) => {
        if (signal.aborted) return;
        this.size = size;
        this.showSize(describeSize(size, source));
      },
      (error) => {
        if (signal.aborted) return;
        this.showSize(`Its size is not known: ${explain(error, '').detail}`);
        onError?.(error);
      },
    );
  }

  private inspectAfterTyping(): void {
    this.forgetSize('');
    this.typingTimer = setTimeout(() => this.inspect(), TYPING_PAUSE_MS);
  }

  private forgetSize(text: string): void {
    clearTimeout(this.typingTimer);
    this.inspection.abort();
    this.inspection = new AbortController();
    this.size = undefined;
    this.showSize(text);
  }

  private showSize(text: string): void {
    this.sizeText = text;
    this.render();
  }

  private fill({ source, device, weights, cache }: Choice): void {
    this.folder = typeof source === 'string' ? undefined : source;
    if (typeof source === 'string') this.source.value = source;
    this.device.value = device;
    this.weights.value = weights ?? 'stored';
    this.keep.checked = cache;
    this.store();
    this.render();
  }

  private render(): void {
    const { source, device, weights } = this.choice;
    find('#remote-source').hidden = this.folder !== undefined;
    find('#local-source').hidden = this.folder === undefined;
    find('#folder-name').textContent = nameOf(source);
    find('#offer-name').textContent = nameOf(source) || 'No model is chosen';
    find('#size').textContent = find('#offer-size').textContent = this.sizeText;

    const { choice, label } = this.inUse ?? {};
    const isInUse =
      choice?.source === source && choice.device === device && choice.weights === weights;
    const status = isInUse ? label : undefined;
    for (const button of [find('#load'), find('#offer-load')] as HTMLButtonElement[]) {
      button.textContent = status ?? this.submitLabel();
      button.disabled = status !== undefined || source === '';
    }
  }

  private submitLabel(): string {
    if (this.size) return this.size.downloadBytes > 0 ? 'Download and load' : 'Load';
    return this.sizeText === CHECKING ? 'Checking…' : 'Check the size';
  }
}

function describeSize({ downloadBytes, weightBytes }: ModelSize, source: Choice['source']): string {
  const memory = `${formatBytes(weightBytes)} in memory`;
  if (downloadBytes > 0) return `${formatBytes(downloadBytes)} to download · ${memory}`;
  return `${typeof source === 'string' ? 'Already saved' : 'Nothing to download'} · ${memory}`;
}
