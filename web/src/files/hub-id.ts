// A model's name on the hub, in the forms in which people copy it. The native side has the same
// grammar, and tests/hub/model_ids.json holds both to it.
import { decodeFileName, isFileName, isGguf } from './names.js';

/** `OWNER/NAME[@REVISION][:TAG]`. */
export interface ModelName {
  id: string;
  /** A branch, a Git tag or a commit. Absent for `main`. */
  revision?: string;
  /** Chooses a GGUF file: by its type, in capitals, or by its path in the repository. */
  tag?: string;
}

const PLAIN = /^(?!.*(--|\.\.))\w([\w.-]{0,94}\w)?$/;
/** The hub's host, and the path after it. */
const ON_HUB = /^(?:https?:\/\/)?(?:(?:www\.)?huggingface\.co|hf\.co)\/([^?#]*)/i;
/** The hub's other kinds of repository, whose addresses start with these. */
const SECTIONS = ['datasets', 'spaces'];

/** What may follow an id. A file's name may hold an `@` of its own. */
const SUFFIXES = [
  /^(@(?<revision>[^:]*))?(:(?<tag>[^@]*|.*\.gguf))?$/i,
  /^:(?<tag>[^@]*)@(?<revision>.*)$/,
];
/** The same, in the address of a model's list of files or of a file. */
const PAGES = [
  /^\/(blob|resolve)\/(?<revision>[^/]+)\/(?<tag>.*\.[gG]{2}[uU][fF])$/,
  /^\/tree\/(?<revision>[^/]+)$/,
  /^\/blob\/(?<revision>[^/]+)(\/[^/]+)?$/,
  /^\/resolve\/(?<revision>main)(\/[^/]+)?$/,
];

export function modelNameIn(text: string): ModelName | undefined {
  const path = hubPathOf(text);
  const whole = (path ?? text.trim()).replace(/\/$/, '');
  const [, owner = '', name = '', rest = ''] = /^([^/]*)\/([^/@:]*)(.*)$/.exec(whole) ?? [];
  const isPage = path !== undefined && rest.startsWith('/');
  const found = (isPage ? PAGES : SUFFIXES).map((form) => form.exec(rest)?.groups).find(Boolean);
  if (!found || (path !== undefined && SECTIONS.includes(owner))) return undefined;

  const [revision = 'main', tag] = [found.revision, found.tag].map((part: string | undefined) =>
    isPage && part ? decodeFileName(part) : part,
  );
  if (![owner, name, ...revision.split('/')].every((part) => PLAIN.test(part))) return undefined;
  if (tag !== undefined && !(isGguf(tag) ? isFileName(tag) : PLAIN.test(tag))) return undefined;
  return {
    id: `${owner}/${name}`,
    ...(revision !== 'main' && { revision }),
    ...(tag && { tag: isGguf(tag) ? tag : tag.toUpperCase() }),
  };
}

export function spell({ id, revision, tag }: ModelName): string {
  return id + (revision ? `@${revision}` : '') + (tag ? `:${tag}` : '');
}

/** Undefined unless the text is an address on the hub. */
export function hubPathOf(text: string): string | undefined {
  return ON_HUB.exec(text.trim())?.[1];
}
