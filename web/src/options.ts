import { FlashmoonError } from './error.js';

/** So that a misspelt option is not ignored. The core does the same for those that it reads. */
export function allowOnly(options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null) {
    throw new FlashmoonError('invalid', `options must be an object, not ${String(options)}`);
  }
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  const message = `options has no property '${unknown}'; it takes ${known.join(', ')}`;
  throw new FlashmoonError('invalid', message);
}
