// Decides what a source means, on the thread that knows the page's address and working folder.
import { builtin, hasNodeApi } from '../core/host.js';
import { FlashmoonError, messageOf } from '../error.js';
import { isImplicitTokenDisabled, variable } from './environment.js';
import { hubPathOf, modelIdIn } from './hub-id.js';
import { quote } from './names.js';
import { locatePicked } from './picked.js';
import type { Locator, ModelSource, RemoteLocator, SourceOptions } from './types.js';

const HAS_SCHEME = /^[a-z][a-z\d+.-]+:/i;
const IS_PATH = /^\.{0,2}\//;

export async function locate(source: ModelSource, options: SourceOptions = {}): Promise<Locator> {
  if (typeof source !== 'string' && !(source instanceof URL)) return locatePicked(source);
  const text = String(source);
  const path = hasNodeApi ? await findFolder(text) : undefined;
  if (path !== undefined) return { kind: 'folder', path };

  const cache = options.cache ?? true;
  if (typeof cache === 'string' && cache !== 'read-only') {
    throw new FlashmoonError(
      'invalid',
      `cache must be true, false or 'read-only', not ${quote(cache)}`,
    );
  }
  if (isFolderUrl(text)) return { kind: 'url', url: folderUrl(text), cache };
  const id = modelIdIn(text);
  if (id === undefined) throw new FlashmoonError('invalid', whyNoModel(text));
  const endpoint = options.endpoint ?? variable('HF_ENDPOINT') ?? 'https://huggingface.co';
  return { kind: 'hub', id, endpoint: folderUrl(endpoint), token: tokenOf(options), cache };
}

/** The source as `listCachedModels` spells it. */
export function cachedName(source: string | URL): string {
  const text = String(source);
  return isFolderUrl(text) ? folderUrl(text) : (modelIdIn(text) ?? text);
}

export function cachedNameOf(locator: RemoteLocator): string {
  return locator.kind === 'hub' ? locator.id : locator.url;
}

/**
 * The hub serves files under `resolve` alone. Such a folder's URL stays one even where it could be
 * an id, since that is the name under which the cache holds it.
 */
function isFolderUrl(text: string): boolean {
  if (!HAS_SCHEME.test(text)) return !hasNodeApi && IS_PATH.test(text);
  const path = hubPathOf(text);
  if (path === undefined || /\/resolve\/main\/?$/.test(path)) return true;
  return path.includes('/resolve/') && modelIdIn(text) === undefined;
}

function whyNoModel(text: string): string {
  if (hubPathOf(text) !== undefined) {
    return (
      `${quote(text)} is not a model's page. For another revision or a subfolder, give ` +
      'https://huggingface.co/OWNER/NAME/resolve/REVISION/FOLDER'
    );
  }
  const others = hasNodeApi ? 'a folder, a URL' : 'a URL';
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

function tokenOf(options: SourceOptions): string | undefined {
  const implicit = isImplicitTokenDisabled() ? undefined : variable('HF_TOKEN');
  const token = (options.token ?? implicit)?.trim();
  // fetch would refuse it too, with a message that quotes it.
  if (token && !/^[!-~]+$/.test(token)) {
    throw new FlashmoonError('invalid', 'the token has a space or a character that is not ASCII');
  }
  return token || undefined;
}

/** The absolute path of a folder. Undefined if the text may yet be an id or an http URL. */
async function findFolder(text: string): Promise<string | undefined> {
  const isFileUrl = /^file:/i.test(text);
  if (text === '' || (HAS_SCHEME.test(text) && !isFileUrl)) return undefined;
  const { stat } = await builtin('node:fs/promises');
  const paths = await builtin('node:path');
  const { fileURLToPath } = await builtin('node:url');
  try {
    const path = isFileUrl ? fileURLToPath(text) : text;
    if ((await stat(path)).isDirectory()) return paths.resolve(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (!isFileUrl && (code === 'ENOENT' || modelIdIn(text))) return undefined;
    throw new FlashmoonError('invalid', `cannot open ${quote(text)}: ${messageOf(error)}`);
  }
  throw new FlashmoonError('invalid', `${quote(text)} is not a folder`);
}
