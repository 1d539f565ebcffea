// Reads the patterns that src/text/tokenizer/pattern.h lets through.
import { FlashmoonError } from '../error.js';

/** Its alternatives, each a row of terms. */
export type Pattern = Term[][];

/** A literal, an escape or a class, as it is written. */
interface Character {
  kind: 'character';
  source: string;
}

export interface Group {
  kind: 'group' | 'lookahead' | 'negative lookahead';
  pattern: Pattern;
}

/** An atom, repeated greedily. */
export interface Term {
  atom: Character | Group;
  least: number;
  most: number;
}

/** As in PCRE2. */
const MOST_NESTED = 250;
const TOKEN = /\(\?[:=!]|\[(?:\\.|[^\\\]])*\]|\\[pP]\{\w+\}|\\.|\{\d+(?:,\d*)?\}|./gsu;
const REPEATS = new Map([
  ['?', '{0,1}'],
  ['*', '{0,}'],
  ['+', '{1,}'],
]);
const OPENINGS = new Map<string, Group['kind']>([
  ['(', 'group'],
  ['(?:', 'group'],
  ['(?=', 'lookahead'],
  ['(?!', 'negative lookahead'],
]);

export function refuse(cause: string): never {
  throw new FlashmoonError('invalid', `the tokenizer's pattern is not valid: ${cause}`);
}

export function parse(source: string): Pattern {
  const open: Pattern[] = [[[]]];
  let repeatable: Term | undefined;
  for (const [token] of source.matchAll(TOKEN)) {
    const pattern = open[open.length - 1];
    const terms = pattern[pattern.length - 1];
    const kind = OPENINGS.get(token);
    const repeat = /^\{(\d+)(,?)(\d*)\}$/.exec(REPEATS.get(token) ?? token);
    const previous = repeatable;
    repeatable = undefined;
    if (repeat) {
      const [, least, comma, most] = repeat;
      if (!previous) refuse(`${token} has nothing to repeat`);
      previous.least = Number(least);
      previous.most = Number(comma ? most || Infinity : least);
      if (previous.most < previous.least) refuse(`the numbers of ${token} are out of order`);
    } else if (token === '|') {
      pattern.push([]);
    } else if (token === ')') {
      open.pop();
      repeatable = open.at(-1)?.at(-1)?.at(-1) ?? refuse('it closes a group that is not open');
    } else if (kind) {
      if (open.length > MOST_NESTED) refuse(`it nests deeper than ${MOST_NESTED} groups`);
      open.push([[]]);
      terms.push({ atom: { kind, pattern: open[open.length - 1] }, least: 1, most: 1 });
    } else {
      terms.push((repeatable = { atom: { kind: 'character', source: token }, least: 1, most: 1 }));
    }
  }
  return open.length === 1 ? open[0] : refuse('a group is not closed');
}
