// Models and hubs that last as long as a test, and reading replies.
import { loadModel } from '../../dist/model/index.js';
import { temporaryFolder } from './checkpoints.js';
import { startFakeHub } from './fake-hub.js';

process.env.FLASHMOON_CACHE = temporaryFolder();

export const CPU = { device: 'cpu' };

export async function load(t, source, options) {
  const model = await loadModel(source, { ...CPU, ...options });
  t.after(() => model.dispose());
  return model;
}

export async function serve(t, folder) {
  const hub = await startFakeHub({ 'someone/tiny': folder });
  t.after(() => hub.close());
  return hub;
}

export async function piecesOf(stream) {
  const pieces = [];
  for await (const piece of stream) pieces.push(piece);
  return pieces;
}

export const textOf = (pieces) => pieces.map(({ text }) => text).join('');
