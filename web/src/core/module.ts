// Fetches, compiles and instantiates one of the core's wasm files.
import { FlashmoonError, messageOf } from '../error.js';
import { builtin, sharesMemory } from './host.js';
import { libcImports } from './libc.js';

/** The import of `env.memory`, up to the flags of its limits. */
const MEMORY_IMPORT = new TextEncoder().encode('\x03env\x06memory\x02');
const SHARED_FLAG = 2;

async function fetchBytes(url: URL): Promise<Uint8Array<ArrayBuffer>> {
  if (url.protocol === 'file:') return (await builtin('node:fs/promises')).readFile(url);
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

/** Atomics work on any memory, so one file serves hosts with threads and without. Some import none. */
function unshareMemory(bytes: Uint8Array): void {
  const start = bytes.findIndex((_, at) => MEMORY_IMPORT.every((b, i) => bytes[at + i] === b));
  if (start >= 0) bytes[start + MEMORY_IMPORT.length] &= ~SHARED_FLAG;
}

/** Chromium's own message asks for 'unsafe-eval', which allows far more than wasm. */
function explain(error: unknown): string {
  const isPolicy = /Content.Security.Policy|\bCSP\b/i.test(messageOf(error));
  return isPolicy ? "the page's script-src policy lacks 'wasm-unsafe-eval'" : messageOf(error);
}

export async function compile(url: URL): Promise<WebAssembly.Module> {
  try {
    const bytes = await fetchBytes(url);
    if (!sharesMemory) unshareMemory(bytes);
    return await WebAssembly.compile(bytes);
  } catch (error) {
    throw new FlashmoonError('setup', `cannot load ${url.href}: ${explain(error)}`);
  }
}

/** `js` holds the imports of src/js/value.cpp, which only the first thread has. */
export function instantiate(
  module: WebAssembly.Module,
  memory: WebAssembly.Memory,
  js: WebAssembly.ModuleImports,
): Promise<WebAssembly.Instance> {
  return WebAssembly.instantiate(module, { ...libcImports(memory), js });
}
