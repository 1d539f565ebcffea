import { shownUrl } from '../files/names.js';
import { loadModel, type LoadOptions, type Model } from '../model/index.js';
import { DownloadBar } from './download-bar.js';
import type { modelFlags, ValuesOf } from './flags.js';
import { note, warn } from './terminal.js';

/** Gives `work` the listeners that show a download's progress and troubles. */
export function withNotes<Result>(
  source: string,
  work: (listeners: LoadOptions) => Promise<Result>,
): Promise<Result> {
  const bar = new DownloadBar(shownUrl(source));
  return work({
    onProgress: (progress) => bar.update(progress),
    onWarning: (message) => {
      bar.end();
      warn(message);
    },
    onWait: (reason) => {
      if (reason === undefined) return;
      bar.end();
      note(reason);
    },
  }).finally(() => bar.end());
}

/** Loads a model, with notes on its download, its device and the MATCH gate. */
export async function loadWithNotes(
  { model: source, ...options }: ValuesOf<typeof modelFlags>,
  signal?: AbortSignal,
): Promise<Model> {
  const model = await withNotes(source, (listeners) =>
    loadModel(source, { ...options, ...listeners, signal }),
  );
  note(`${shownUrl(source)} on ${model.device.description}`);
  if (model.agreement) {
    note(`MATCH: the GPU agrees with the CPU to ${model.agreement.error.toExponential(1)}`);
  }
  return model;
}
