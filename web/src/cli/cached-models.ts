// flashmoon pull, models and remove, on this package's own cache.
import { modelNameIn } from '../files/hub-id.js';
import { cachedNameOf, deleteCachedModel, listCachedModels, locate } from '../files/index.js';
import { cachedName } from '../files/locate.js';
import { shownUrl } from '../files/names.js';
import { survey } from '../model/client.js';
import { command } from './command.js';
import { megabytes } from './download-bar.js';
import { type Flag, toggle } from './flags.js';
import { withNotes } from './load.js';
import { note, print, printJson } from './terminal.js';

const model: Flag<string> = {
  placeholder: 'MODEL',
  help: 'OWNER/NAME[@REVISION][:TAG], or a URL',
  read(_name, given) {
    if (given.length !== 1) throw new Error('give one model');
    return given[0];
  },
};

export const pullCommand = command({
  summary: 'Download a model',
  flags: { model },
  operand: 'model',
  footer: 'A downloaded model stays at its version. To get a newer one, remove it first.',
  async action({ model: source }) {
    const locator = await locate(source);
    if (!('cache' in locator)) throw new Error(`'${source}' is on this machine already`);
    await withNotes(source, (listeners) => survey('pull', locator, listeners));
    print(`${shownUrl(cachedNameOf(locator))} is ready`);
  },
});

export const modelsCommand = command({
  summary: 'List the downloaded models',
  flags: { json: toggle('Print a JSON list') },
  async action({ json }) {
    const rows = (await listCachedModels()).map(({ source, bytes, unfinished }) => ({
      name: shownUrl(source),
      bytes,
      unfinished: unfinished !== undefined,
    }));
    if (json) return printJson(rows);
    if (rows.length === 0) note('No model has been downloaded. `flashmoon pull MODEL` gets one.');
    const width = Math.max(...rows.map(({ name }) => name.length));
    for (const { name, bytes, unfinished } of rows) {
      const size = `${megabytes(bytes)} MB`.padStart(12);
      print(`${name.padEnd(width)} ${size}${unfinished ? '  unfinished' : ''}`);
    }
  },
});

export const removeCommand = command({
  summary: 'Delete a downloaded model',
  flags: { model },
  operand: 'model',
  footer: 'An id alone means all of its revisions and tags.',
  async action({ model: given }) {
    const name = cachedName(given);
    const id = /[@:]|\/(tree|blob)\//.test(given.replace('://', '')) ? undefined : name;
    const meant = (await listCachedModels()).filter(
      ({ source }) =>
        [source, shownUrl(source)].includes(name) || (id && modelNameIn(source)?.id === id),
    );
    if (meant.length === 0) throw new Error(`${shownUrl(name)} has not been downloaded`);
    for (const { source } of meant) {
      await deleteCachedModel(source);
      print(`Removed ${shownUrl(source)}`);
    }
    print(`Freed ${megabytes(meant.reduce((sum, { bytes }) => sum + bytes, 0))} MB`);
  },
});
