// What survives a reload. Each key holds its format's version, so that no release reads or
// overwrites a format that it does not know.

/** Who sees a value: every tab on every visit, or this tab until it is closed. */
type Scope = 'browser' | 'tab';

function storageOf(scope: Scope): Storage {
  return scope === 'tab' ? sessionStorage : localStorage;
}

/** Undefined if there is nothing, or the browser forbids storage. */
export function readStored(key: string, scope: Scope = 'browser'): unknown {
  try {
    return JSON.parse(storageOf(scope).getItem(key) ?? '');
  } catch {
    return undefined;
  }
}

/** False if storage is full or forbidden. */
export function writeStored(key: string, value: unknown, scope: Scope = 'browser'): boolean {
  try {
    storageOf(scope).setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** Restores a form's inputs by their ids, and returns the function that stores them. */
export function restoreInputs(form: HTMLFormElement, key: string): () => void {
  const inputs = [...form.querySelectorAll<HTMLInputElement>('input[id]:not([type=file])')];
  const stored = Object(readStored(key)) as Record<string, unknown>;
  for (const input of inputs) {
    const state = stored[input.id];
    if (typeof state === 'boolean') input.checked = state;
    if (typeof state === 'string') input.value = state;
  }
  const stateOf = (input: HTMLInputElement): string | boolean =>
    ['checkbox', 'radio'].includes(input.type) ? input.checked : input.value;
  return () => {
    writeStored(key, Object.fromEntries(inputs.map((input) => [input.id, stateOf(input)])));
  };
}
