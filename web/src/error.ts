/**
 * What went wrong, for programs that offer a way on:
 *
 * - `invalid`: an argument or a model's file cannot be used.
 * - `no-gpu`: there is no WebGPU adapter.
 * - `gpu`: WebGPU refused some work.
 * - `mismatch`: the GPU failed the MATCH gate.
 * - `device-lost`: the GPU is gone; a new device may work.
 * - `memory`: there is too little, on the host or the GPU.
 * - `storage`: a download could not be stored.
 * - `download`: the network or the server failed.
 * - `setup`: the package's wasm or worker did not load, as when a bundler or a CSP withholds it.
 * - `disposed`: the model has been disposed.
 */
export type ErrorCode =
  | 'invalid'
  | 'no-gpu'
  | 'gpu'
  | 'mismatch'
  | 'device-lost'
  | 'memory'
  | 'storage'
  | 'download'
  | 'setup'
  | 'disposed';

/**
 * Why a server refused a `download`, where trying again will not help:
 *
 * - `not-found`: there is no such model, or it is private.
 * - `restricted`: the hub wants the token of an account that may read it.
 */
export type ErrorReason = 'not-found' | 'restricted';

export class FlashmoonError extends Error {
  override readonly name = 'FlashmoonError';
  /** The field of an `invalid` completion request that is at fault, such as `messages[2].content`. */
  declare readonly param?: string;
  /** OpenAI's `code` for that fault, such as `context_length_exceeded`. */
  declare readonly requestCode?: string;

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly reason?: ErrorReason,
  ) {
    super(message);
  }
}

/** All that an error holds, as plain data. */
export type ErrorFields = Omit<FlashmoonError, 'name' | 'stack' | 'cause'>;

export function errorFrom(fields: ErrorFields): FlashmoonError {
  return Object.assign(new FlashmoonError(fields.code, fields.message), fields);
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is FlashmoonError {
  return error instanceof FlashmoonError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
