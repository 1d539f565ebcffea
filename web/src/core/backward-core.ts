import { Core } from './core.js';
import { lazily } from './lazy.js';
import { hasRelaxedSimd } from './relaxed-simd.js';

/** Attention's backward pass. */
export const backwardCore = lazily(() =>
  Core.load(
    hasRelaxedSimd()
      ? new URL('../wasm/backward-relaxed.wasm', import.meta.url)
      : new URL('../wasm/backward.wasm', import.meta.url),
  ),
);
