/** What to load, and where to run it. */
export interface Choice {
  /** A Hugging Face id, a URL, or the files that were picked. */
  source: string | File[];
  device: 'auto' | 'gpu' | 'cpu';
  /** Absent for the weights as they are stored. */
  weights?: 'q8' | 'q4';
  /** Whether to save what is downloaded. What has been saved is read either way. */
  save: boolean;
  token?: string;
}

/** For people. A URL loses its query, which may hold a signature. */
export function nameOf(source: Choice['source']): string {
  if (typeof source === 'string') {
    return source.replace(/^https?:\/\/|(\/resolve\/main)?\/?(\?.*)?$/g, '');
  }
  const [gguf, ...others] = source.map(ggufModelOf);
  if (gguf && others.every((other) => other === gguf)) return gguf;
  const configs = source.filter(({ name }) => name === 'config.json');
  const folders = (configs.length > 0 ? configs : source).map(folderOf);
  return (
    folders.reduce((outer, each) => (each.length < outer.length ? each : outer)) || source[0].name
  );
}

/** A GGUF file's path, less the number of its part. Undefined for others, and for a projector of images. */
export function ggufModelOf({ name, webkitRelativePath }: File): string | undefined {
  if (!/^(?!\.|.*mmproj).*\.gguf$/i.test(name)) return undefined;
  return (webkitRelativePath || name).replace(/-\d{5}-of-\d{5}(?=\.gguf$)/i, '');
}

/** The path of a picked file's folder, which starts with the name of the one that was picked. */
export function folderOf(file: File): string {
  return file.webkitRelativePath.split('/').slice(0, -1).join('/');
}
