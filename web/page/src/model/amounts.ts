// How much of a model is here.
import type { CachedModel } from 'flashmoon/model';
import { formatBytes } from '../format.js';

/** "52 of 271 MB". */
export function formatShare(bytes: number, totalBytes: number): string {
  const [part, whole] = [formatBytes(bytes), formatBytes(totalBytes)];
  const [number, unit] = part.split(' ');
  return `${whole.endsWith(unit) ? number : part} of ${whole}`;
}

export function formatSaved({ bytes, unfinished }: CachedModel): string {
  if (!unfinished) return formatBytes(bytes);
  const { totalBytes } = unfinished;
  return totalBytes ? formatShare(bytes, totalBytes) : `${formatBytes(bytes)} so far`;
}
