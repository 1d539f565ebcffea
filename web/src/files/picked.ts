// Files that a user picked, one by one or as a folder.
import { FlashmoonError, messageOf } from '../error.js';
import { localFiles } from './local.js';
import { isGguf, quote } from './names.js';
import type { Locator, ModelFile, ModelFiles } from './types.js';

/** The paths are kept apart, as a File loses its path, or in Node its name, on its way to a worker. */
export function locatePicked(source: Iterable<File>): Locator {
  const files = Symbol.iterator in Object(source) ? [...source] : [];
  if (files.length === 0 || !files.every((file) => file instanceof File)) {
    throw new FlashmoonError(
      'invalid',
      'a model is given as a Hugging Face id, a URL, a folder, or a list of one or more Files',
    );
  }
  const paths = files.map((file) => file.webkitRelativePath || file.name);
  return { kind: 'files', files, paths };
}

/**
 * A file is looked for in the model's folder, and then in the others, shallowest first: a training
 * run may keep its tokenizer in any. But a folder with a config or an adapter is another model's, and
 * weights never come from two places.
 */
export function pickedFiles(files: Blob[], paths: string[]): ModelFiles {
  const own = modelFolder(paths)
    .map((part) => `${part}/`)
    .join('');
  const depth = (folder: string): number => folder.split('/').length;
  const others = [...new Set(paths.map(folderOf))].sort((a, b) => depth(a) - depth(b));
  const foreign = paths.filter((path) => /(^|\/)(adapter_)?config\.json$/.test(path)).map(folderOf);
  const isForeign = (folder: string): boolean =>
    foreign.some((each) => folder === each || (folder.startsWith(each) && !own.startsWith(each)));
  const shared = [own, ...others.filter((folder) => !isForeign(folder))];
  const hasWeights = paths.some((path) => folderOf(path) === own && isOfWeights(path));
  // GGUF files go by their whole paths.
  const names = paths.some(isOfWeights) ? [] : paths.filter(isGguf);
  return localFiles({ names, tag: '', source: 'what was picked' }, (name) => {
    const path = (isGguf(name) ? [''] : hasWeights && isOfWeights(name) ? [own] : shared)
      .map((folder) => folder + name)
      .find((each) => paths.includes(each));
    return Promise.resolve(path ? pickedFile(files[paths.indexOf(path)], path) : undefined);
  });
}

/** With its last slash; empty for a file that was picked alone. */
const folderOf = (path: string): string => path.slice(0, path.lastIndexOf('/') + 1);

const isOfWeights = (path: string): boolean => /\.safetensors(\.index\.json)?$/.test(path);

/** The parts of the path of the shallowest folder with a config.json, or else of the picked one. */
function modelFolder(paths: string[]): string[] {
  const folders = paths
    .map((path) => path.split('/'))
    .filter((parts) => parts.at(-1) === 'config.json')
    .map((parts) => parts.slice(0, -1))
    .sort((a, b) => a.length - b.length);
  if (folders.length === 0) return paths[0].split('/').slice(0, -1).slice(0, 1);
  const shallowest = folders.filter(({ length }) => length === folders[0].length);
  if (shallowest.length === 1) return folders[0];
  const names = shallowest.map((parts) => quote([...parts, 'config.json'].join('/'))).sort();
  throw new FlashmoonError(
    'invalid',
    `the files are of ${names.length} models, such as ${names[0]} and ${names[1]}. Give those of one`,
  );
}

function pickedFile(file: Blob, path: string): ModelFile {
  return {
    size: file.size,
    async read(offset, bytes) {
      try {
        return new Uint8Array(await file.slice(offset, offset + bytes).arrayBuffer());
      } catch (error) {
        throw new FlashmoonError(
          'invalid',
          `cannot read ${quote(path)}, which may have changed since it was picked: ${messageOf(error)}`,
        );
      }
    },
  };
}
