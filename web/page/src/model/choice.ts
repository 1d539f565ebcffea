/** What to load, and where to run it. */
export interface Choice {
  /** A Hugging Face id, a URL, or the files of a picked folder. */
  source: string | File[];
  device: 'auto' | 'gpu' | 'cpu';
  /** Absent for the weights as they are stored. */
  weights?: 'q8' | 'q4';
  cache: boolean;
}

/** For people. A URL loses its query, which may hold a signature. */
export function nameOf(source: Choice['source']): string {
  if (typeof source !== 'string') return source[0].webkitRelativePath.split('/')[0];
  return source.replace(/^https?:\/\/|(\/resolve\/main)?\/?(\?.*)?$/g, '');
}
