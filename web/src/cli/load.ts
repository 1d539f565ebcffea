import { loadModel, type Model } from '../model/index.js';
import { DownloadBar } from './download-bar.js';
import type { modelFlags, ValuesOf } from './flags.js';
import { note, warn } from './terminal.js';

/** Loads a model, with notes on its download, its device and the MATCH gate. */
export async function loadWithNotes(
  { model: source, ...options }: ValuesOf<typeof modelFlags>,
  signal?: AbortSignal,
): Promise<Model> {
  const bar = new DownloadBar(source);
  const model = await loadModel(source, {
    ...options,
    signal,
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
  note(`${source} on ${model.device.description}`);
  if (model.agreement) {
    note(`MATCH: the GPU agrees with the CPU to ${model.agreement.error.toExponential(1)}`);
  }
  return model;
}
