// The environment variables of Node and Deno. Browsers have none.
import { hasNodeApi } from '../core/host.js';

/** Undefined if it is unset or empty. */
export function variable(name: string): string | undefined {
  return (hasNodeApi && process.env[name]?.trim()) || undefined;
}

function isOn(name: string): boolean {
  return /^(1|on|yes|true)$/i.test(variable(name) ?? '');
}

export function isHubOffline(): boolean {
  return isOn('HF_HUB_OFFLINE');
}

export function isImplicitTokenDisabled(): boolean {
  return isOn('HF_HUB_DISABLE_IMPLICIT_TOKEN');
}

/** The variable that names a proxy which Node may be ignoring. Deno obeys these by itself. */
export function proxyVariableInNode(): string | undefined {
  if ('Deno' in globalThis) return undefined;
  return ['HTTPS_PROXY', 'https_proxy', 'HTTP_PROXY', 'http_proxy'].find(variable);
}
