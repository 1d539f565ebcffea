// The list of downloaded models.
import { type CachedModel, deleteCachedModel, listCachedModels } from 'flashmoon/model';
import { announce, find, fromTemplate } from '../dom.js';
import { formatBytes } from '../format.js';
import { formatSaved } from './amounts.js';
import { nameOf } from './choice.js';

interface Handlers {
  onList: (models: CachedModel[]) => void;
  onChoose: (source: string) => void;
  onResume: (source: string) => void;
  /** Must stop whatever would save the model again. */
  beforeDelete: (source: string) => void;
  onDelete: () => void;
}

export class SavedModels {
  private readonly hint = find('#saved-hint');
  private models: CachedModel[] = [];
  /** By source. An item stays for as long as its model, or a press or the focus on it would be lost. */
  private readonly items = new Map<string, HTMLElement>();
  private downloading?: string;
  /** The last look at the cache. Looks take turns, so that an old list never replaces a newer. */
  private listing = Promise.resolve();

  constructor(private readonly handlers: Handlers) {}

  refresh(): Promise<void> {
    return (this.listing = this.listing.then(() => this.list()));
  }

  markDownloading(source: string | undefined): void {
    if (source === this.downloading) return;
    this.downloading = source;
    void this.refresh();
  }

  unfinished(source: unknown): CachedModel | undefined {
    return this.models.find((model) => model.unfinished && model.source === source);
  }

  focus(): void {
    find('#saved').focus();
  }

  private async list(): Promise<void> {
    try {
      this.models = await listCachedModels();
    } catch {
      this.hint.textContent = 'This browser does not let the page save models.';
      return;
    }
    // A download's first bytes may not be stored yet.
    const { downloading: source, models } = this;
    const isListed = source === undefined || models.some((model) => model.source === source);
    const shown = isListed ? models : [...models, { source, bytes: 0 }];
    this.show(shown);
    this.hint.textContent = shown.length > 0 ? '' : 'No models yet.';
    this.handlers.onList(models);
  }

  private show(models: CachedModel[]): void {
    for (const [source, item] of this.items) {
      if (models.some((model) => model.source === source)) continue;
      item.remove();
      this.items.delete(source);
    }
    for (const model of models) {
      const item = this.items.get(model.source) ?? this.addItem(model.source);
      const isDownloading = model.source === this.downloading;
      find('.bytes', item).textContent = isDownloading ? 'Downloading…' : formatSaved(model);
      find('.resume', item).hidden = isDownloading || !model.unfinished;
      find('.delete', item).onclick = () => this.delete(model);
    }
  }

  private addItem(source: string): HTMLElement {
    const item = fromTemplate('#saved-template');
    find('.name', item).textContent = nameOf(source);
    find('.choose', item).onclick = () => this.handlers.onChoose(source);
    find('.resume', item).setAttribute('aria-label', `Resume ${nameOf(source)}`);
    find('.resume', item).onclick = () => this.handlers.onResume(source);
    find('.delete', item).setAttribute('aria-label', `Delete ${nameOf(source)}`);
    find('#saved-models').append(item);
    this.items.set(source, item);
    return item;
  }

  private async delete({ source, bytes }: CachedModel): Promise<void> {
    const name = nameOf(source);
    const effect =
      source === this.downloading ? 'stops its download' : `frees ${formatBytes(bytes)}`;
    if (!confirm(`Delete ${name} from this browser? That ${effect}.`)) return;
    this.handlers.beforeDelete(source);
    try {
      await this.listing;
      await deleteCachedModel(source);
    } catch {
      this.hint.textContent = `${name} could not be deleted. Clearing this site’s data removes it.`;
      return;
    }
    await this.refresh();
    this.focus();
    announce(`Deleted ${name}.`);
    this.handlers.onDelete();
  }
}
