// The names that come from users and from models' files, and go into paths, URLs and messages.
import { FlashmoonError } from '../error.js';

/** Windows drops a trailing dot or space, and gives `\` and `:` meanings of their own. */
const PATH_PART = /^[^\p{Cc}\p{Cs}\\:]+(?<![. ])$/u;

export function isFileName(name: string): boolean {
  return name.split('/').every((part) => PATH_PART.test(part));
}

export function isGguf(name: string): boolean {
  return /\.gguf$/i.test(name);
}

/** Shard names come from a model's index, and must not lead out of its folder. */
export function checkFileName(name: string): void {
  if (!isFileName(name)) {
    throw new FlashmoonError('invalid', `${quote(name)} is not the name of a file in the model`);
  }
}

export function encodeFileName(name: string): string {
  return name.split('/').map(encodeURIComponent).join('/');
}

/** What is not well escaped stays as it is. */
export function decodeFileName(name: string): string {
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

export function quote(text: string): string {
  return JSON.stringify(text.slice(0, 300)).replace(/\p{Cc}/gu, '?');
}

/** Without its query, which may hold a signature. */
export function shownUrl(url: string): string {
  return url.split('?')[0];
}
