// What to tell a person whom a server has refused.
import { hasNodeApi } from '../core/host.js';
import { type ErrorReason, FlashmoonError } from '../error.js';
import { isImplicitTokenDisabled } from './environment.js';
import type { Answer } from './http.js';
import { isGguf, shownUrl } from './names.js';
import type { RemoteLocator } from './types.js';

/** The model's address. */
export function homeOf(locator: RemoteLocator): string {
  return locator.kind === 'url' ? locator.url : new URL(locator.id, locator.endpoint).href;
}

/** Every model has such a file, so without it the address is wrong or access is denied. */
export function isEssential(name: string): boolean {
  return name === 'config.json' || isGguf(name);
}

export function refusalError(
  locator: RemoteLocator,
  file: { name: string; url: string },
  answer: Answer,
): FlashmoonError {
  const what = answer.status < 300 ? 'with a web page' : answer.status;
  const advice = locator.kind === 'url' ? adviceForUrl(answer) : adviceForId(locator, answer);
  return new FlashmoonError(
    'download',
    `cannot download ${shownUrl(file.url)}: the server answered ${what}. ${advice}`,
    reasonOf(locator, file.name, answer),
  );
}

export function rateLimitText(locator: RemoteLocator): string {
  const text = 'the server has had too many requests (429)';
  if (locator.kind === 'url' || locator.token) return text;
  return `${text}. For a higher limit, ${howToSignIn()}`;
}

function reasonOf(locator: RemoteLocator, name: string, answer: Answer): ErrorReason | undefined {
  if (locator.kind === 'hub' && isRestricted(answer)) return 'restricted';
  // To a stranger, the hub answers 401 for a private model and for none at all.
  const isUnknown = answer.status === 404 || (locator.kind === 'hub' && answer.status === 401);
  return isUnknown && isEssential(name) ? 'not-found' : undefined;
}

function isRestricted({ status, headers }: Answer): boolean {
  return status === 403 || headers.get('x-error-code') === 'GatedRepo';
}

function adviceForUrl({ status, headers }: Answer): string {
  if (headers.get('x-error-code') === 'GatedRepo') {
    return 'Access is restricted, and a token is sent only if the model is given by its id';
  }
  const check = "Check that the URL is of a GGUF file, or of a folder that holds the model's files";
  return status === 401 || status === 403 ? `${check}, and that they are public` : check;
}

function adviceForId(locator: RemoteLocator & { kind: 'hub' }, answer: Answer): string {
  const signIn = locator.token ? 'check that your token is valid and may read it' : howToSignIn();
  if (isRestricted(answer)) {
    return `Access is restricted: accept the model's terms at ${homeOf(locator)} if it has any, and ${signIn}`;
  }
  if (answer.headers.get('x-error-code') === 'RevisionNotFound') return 'Check the revision';
  if (answer.status === 401 || answer.status === 404) {
    return `Check the spelling of the model's id. If it is private, ${signIn}`;
  }
  return "Check the hub's address and any proxy";
}

function howToSignIn(): string {
  const token = 'an access token of your account';
  if (!hasNodeApi) return `give ${token}`;
  const unset = isImplicitTokenDisabled() ? 'unset HF_HUB_DISABLE_IMPLICIT_TOKEN and ' : '';
  return `${unset}set HF_TOKEN to ${token}`;
}
