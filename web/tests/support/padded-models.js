// The tiny Qwen3 in files of several MiB, so that a download has blocks to leave out or to resume.
import { join } from 'node:path';
import { alteredQwen3, readTensors, writeTensors, zeros } from './checkpoints.js';

/** An unused tensor, by a name that draws no warning. */
const gap = (index, KiB) => zeros(`unused.${index}.inv_freq`, KiB, 512);

function rearranged(arrange) {
  const folder = alteredQwen3();
  const path = join(folder, 'model.safetensors');
  writeTensors(path, arrange(readTensors(path)));
  return folder;
}

/** Every block of its 6 MB holds some of the weights. */
export const spreadQwen3 = () =>
  rearranged((tensors) => tensors.flatMap((tensor, i) => [gap(i, 256), tensor]));

/** Its tied head is stored a second time, as Qwen3-0.6B's is, and outside the first block. */
export const twiceStoredQwen3 = () =>
  rearranged((tensors) => {
    const embedding = tensors.find(({ name }) => name === 'model.embed_tokens.weight');
    return [...tensors, gap(0, 2048), { ...embedding, name: 'lm_head.weight' }];
  });
