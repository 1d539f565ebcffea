// Decides what a source means, on the thread that knows the page's address and working folder.
import { builtin, hasNodeApi } from '../core/host.js';
import { FlashmoonError, messageOf } from '../error.js';
import { isImplicitTokenDisabled, variable } from './environment.js';
import { hubPathOf, modelNameIn, spell } from './hub-id.js';
import { decodeFileName, encodeFileName, isGguf, quote } from './names.js';
import { locatePicked } from './picked.js';
import type { Locator, ModelSource, RemoteLocator, SourceOptions } from './types.js';

const HAS_SCHEME = /^[a-z][a-z\d+.-]+:/i;
const IS_PATH = /^\.{0,2}\//;

export async function locate(source: ModelSource, options: SourceOptions = {}): Promise<Locator> {
  if (typeof source !== 'string' && !(source instanceof URL)) return locatePicked(source);
  const text = String(source);
  const onDisk = hasNodeApi ? await findOnDisk(text) : undefined;
  if (onDisk) return onDisk;

  const cache = options.cache ?? true;
  if (typeof cache === 'string' && cache !== 'read-only') {
    throw new FlashmoonError(
      'invalid',
      `cache must be true, false or 'read-only', not ${quote(cache)}`,
    );
  }
  if (isPlainUrl(text)) return { kind: 'url', ...splitUrl(text), cache };
  const name = modelNameIn(text);
  if (name === undefined) throw new FlashmoonError('invalid', whyNoModel(text));
  const endpoint = options.endpoint ?? variable('HF_ENDPOINT') ?? 'https://huggingface.co';
  return { kind: 'hub', ...name, endpoint: folderUrl(endpoint), token: tokenOf(options), cache };
}

/** The source as `listCachedModels` spells it. */
export function cachedName(source: string | URL): string {
  const text = String(source);
  if (isPlainUrl(text)) return joinUrl(splitUrl(text));
  const name = modelNameIn(text);
  return name ? spell(name) : text;
}

export function cachedNameOf(locator: RemoteLocator): string {
  return locator.kind === 'hub' ? spell(locator) : joinUrl(locator);
}

/**
 * The hub serves files under `resolve` alone. Such a folder's URL stays one even where it could be
 * an id, since that is the name under which the cache holds it.
 */
function isPlainUrl(text: string): boolean {
  if (!HAS_SCHEME.test(text)) return !hasNodeApi && IS_PATH.test(text);
  const path = hubPathOf(text);
  if (path === undefined || /\/resolve\/main\/?$/.test(path)) return true;
  return path.includes('/resolve/') && modelNameIn(text) === undefined;
}

function whyNoModel(text: string): string {
  if (hubPathOf(text) !== undefined) {
    return (
      `${quote(text)} is not a model's page. For a subfolder, give ` +
      'https://huggingface.co/OWNER/NAME/resolve/REVISION/FOLDER'
    );
  }
  const others = hasNodeApi ? 'a folder, a GGUF file, a URL' : 'a URL';
  return `${quote(text)} is not ${others} or a Hugging Face id such as Qwen/Qwen3-0.6B`;
}

/** An absolute URL whose path ends in a slash. */
function folderUrl(text: string): string {
  const base = hasNodeApi ? undefined : (globalThis.document?.baseURI ?? location.href);
  const url = URL.canParse(text, base) ? new URL(text, base) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new FlashmoonError('invalid', `${quote(text)} is not an http or https URL`);
  }
  if (url.username || url.password) {
    throw new FlashmoonError('invalid', `a URL on ${url.host} cannot hold a user name or password`);
  }
  if (!url.pathname.endsWith('/')) url.pathname += '/';
  url.hash = '';
  return url.href;
}

/** Into a folder's URL, which keeps the query, and the name of a GGUF file if it ends in one. */
function splitUrl(text: string): { url: string; file?: string } {
  const url = new URL(folderUrl(text));
  const last = url.pathname.split('/').at(-2) ?? '';
  if (!isGguf(last) || /^[^?#]*\/([?#]|$)/.test(text)) return { url: url.href };
  url.pathname = url.pathname.slice(0, -last.length - 1);
  return { url: url.href, file: decodeFileName(last) };
}

function joinUrl({ url, file = '' }: { url: string; file?: string }): string {
  return url.replace(/\?|$/, (mark) => encodeFileName(file) + mark);
}

function tokenOf(options: SourceOptions): string | undefined {
  const implicit = isImplicitTokenDisabled() ? undefined : variable('HF_TOKEN');
  const token = (options.token ?? implicit)?.trim();
  // fetch would refuse it too, with a message that quotes it.
  if (token && !/^[!-~]+$/.test(token)) {
    throw new FlashmoonError('invalid', 'the token has a space or a character that is not ASCII');
  }
  return token || undefined;
}

/** A folder or a GGUF file. Undefined if the text may yet be an id or an http URL. */
async function findOnDisk(text: string): Promise<Locator | undefined> {
  const isFileUrl = /^file:/i.test(text);
  if (text === '' || (HAS_SCHEME.test(text) && !isFileUrl)) return undefined;
  const { stat } = await builtin('node:fs/promises');
  const paths = await builtin('node:path');
  const { fileURLToPath } = await builtin('node:url');
  try {
    const given = isFileUrl ? fileURLToPath(text) : text;
    const path = paths.resolve(given);
    if ((await stat(given)).isDirectory()) return { kind: 'folder', path };
    if (isGguf(path))
      return { kind: 'folder', path: paths.dirname(path), file: paths.basename(path) };
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const name = modelNameIn(text);
    // A mistyped path such as models/small.gguf has the form of an id.
    const isPath = isFileUrl || (isGguf(text) && !name?.tag);
    if (!isPath && (code === 'ENOENT' || name)) return undefined;
    throw new FlashmoonError('invalid', `cannot open ${quote(text)}: ${messageOf(error)}`);
  }
  throw new FlashmoonError('invalid', `${quote(text)} is not a folder or a GGUF file`);
}
