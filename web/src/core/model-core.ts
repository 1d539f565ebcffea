import { errorFrom } from '../error.js';
import { Regex } from '../regex/regex.js';
import { Core } from './core.js';
import { grammar } from './grammar.js';
import { lazily } from './lazy.js';
import { hasRelaxedSimd } from './relaxed-simd.js';

/** The kernel library, the tokenizer, the model runner and the benchmarks. */
export const modelCore = lazily(() =>
  Core.load(
    hasRelaxedSimd()
      ? new URL('../wasm/model-relaxed.wasm', import.meta.url)
      : new URL('../wasm/model.wasm', import.meta.url),
    { compileRegex: (pattern: string) => new Regex(pattern), errorFrom, grammar },
  ),
);
