// What folders and picked files share: there is nothing to download.
import { checkFileName } from './names.js';
import { checkRange } from './ranges.js';
import type { Choices, ModelFile, ModelFiles } from './types.js';

export function localFiles(
  choices: Choices,
  open: (name: string) => Promise<ModelFile | undefined>,
): ModelFiles {
  return {
    choices: () => Promise.resolve(choices),
    async open(name) {
      checkFileName(name);
      const file = await open(name);
      if (!file) return undefined;
      return {
        size: file.size,
        async read(offset, bytes) {
          checkRange({ name, offset, bytes }, file.size);
          return file.read(offset, bytes);
        },
      };
    },
    missingBytes: () => Promise.resolve(0),
    prefetch: () => Promise.resolve(),
  };
}
