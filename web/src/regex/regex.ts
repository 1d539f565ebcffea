// The tokenizer's regular expressions, for src/text/tokenizer/unicode_js.cpp.
//
// A pattern comes from a model's files, and nothing can stop a RegExp that takes exponential time. So
// the host only tests single characters, by its Unicode tables. The backtracking is done here, where
// it is counted as src/text/tokenizer/unicode.cpp counts PCRE2's.
import { FlashmoonError, messageOf } from '../error.js';
import { parse, refuse, type Group, type Pattern, type Term } from './syntax.js';

const STEPS_PER_BYTE = 256;
const FAILED = -1;

/** Gives where the match that goes on from `at` ends, or FAILED. */
type Matcher = (at: number) => number;

const accept: Matcher = (at) => at;
const isLowSurrogate = (unit: number): boolean => (unit & 0xfc00) === 0xdc00;

/** Each half of a surrogate pair stands for two of its character's four bytes. */
function utf8Length(text: string, from: number, to: number): number {
  let bytes = 0;
  for (let at = from; at < to; at++) {
    const unit = text.charCodeAt(at);
    bytes += unit < 0x80 ? 1 : unit < 0x800 || (unit & 0xf800) === 0xd800 ? 2 : 3;
  }
  return bytes;
}

function hostRegex(source: string): RegExp {
  try {
    return new RegExp(source, 'uy');
  } catch (error) {
    return refuse(messageOf(error));
  }
}

export class Regex {
  private readonly match: Matcher;
  private text = '';
  private stepsLeft = 0;

  constructor(source: string) {
    this.match = this.pattern(parse(source), accept);
  }

  /** Where each match begins and ends in the text's UTF-8. */
  findMatches(text: string): Uint32Array {
    const bytes = utf8Length(text, 0, text.length);
    this.text = text;
    this.stepsLeft = STEPS_PER_BYTE * (16 + bytes);
    try {
      return this.search();
    } catch (error) {
      // The steps have run out, or else the stack, which each round of a repeated group deepens.
      const work = `too much work on a text of ${bytes} bytes: ${messageOf(error)}`;
      throw new FlashmoonError('invalid', `the tokenizer's pattern needs ${work}`);
    } finally {
      this.text = '';
    }
  }

  private search(): Uint32Array {
    const { text } = this;
    const bounds: number[] = [];
    for (let at = 0, byte = 0; at < text.length;) {
      const end = this.match(at);
      const next = end > at ? end : at + (isLowSurrogate(text.charCodeAt(at + 1)) ? 2 : 1);
      const nextByte = byte + utf8Length(text, at, next);
      if (end !== FAILED) bounds.push(byte, end > at ? nextByte : byte);
      at = next;
      byte = nextByte;
    }
    return new Uint32Array(bounds);
  }

  private step(): void {
    if (--this.stepsLeft < 0) throw new Error(`over ${STEPS_PER_BYTE} steps for each byte`);
  }

  private pattern(pattern: Pattern, next: Matcher): Matcher {
    const alternatives = pattern.map((terms) =>
      terms.reduceRight((rest, term) => this.term(term, rest), next),
    );
    return (at) => {
      for (const alternative of alternatives) {
        this.step();
        const end = alternative(at);
        if (end !== FAILED) return end;
      }
      return FAILED;
    };
  }

  private term(term: Term, next: Matcher): Matcher {
    const { atom, least, most } = term;
    if (atom.kind === 'character') return this.run(this.character(atom.source), term, next);
    return least === 1 && most === 1 ? this.group(atom, next) : this.loop(atom, term, next);
  }

  private group(atom: Group, next: Matcher): Matcher {
    if (atom.kind === 'group') return this.pattern(atom.pattern, next);
    const ahead = this.pattern(atom.pattern, accept);
    const isWanted = atom.kind === 'lookahead';
    return (at) => ((ahead(at) !== FAILED) === isWanted ? next(at) : FAILED);
  }

  private character(source: string): Matcher {
    const regex = hostRegex(source);
    /** For ASCII: 1 if it matches, -1 if not, and 0 until the host has been asked. */
    const answers = new Int8Array(0x80);
    return (at) => {
      this.step();
      if (at === this.text.length) return FAILED;
      const unit = this.text.charCodeAt(at);
      if (unit < 0x80 && answers[unit] !== 0) return answers[unit] > 0 ? at + 1 : FAILED;
      regex.lastIndex = at;
      const matches = regex.test(this.text);
      if (unit < 0x80) answers[unit] = matches ? 1 : -1;
      return matches ? regex.lastIndex : FAILED;
    };
  }

  /** Repeats a character without recursion, since a run may be as long as the text. */
  private run(character: Matcher, { least, most }: Term, next: Matcher): Matcher {
    return (at) => {
      let count = 0;
      for (let after; count < most && (after = character(at)) !== FAILED; count++) at = after;
      for (; count >= least; count--) {
        this.step();
        const end = next(at);
        if (end !== FAILED) return end;
        at -= isLowSurrogate(this.text.charCodeAt(at - 1)) ? 2 : 1;
      }
      return FAILED;
    };
  }

  /** As in PCRE2 and Oniguruma, a round that takes no text is the last. */
  private loop(atom: Group, term: Term, next: Matcher): Matcher {
    let round = { count: 0, start: FAILED };
    const goOn = (at: number, { count, start } = round): number => {
      this.step();
      const isEnough = count >= term.least;
      const outer = round;
      round = { count: count + 1, start: at };
      const end = count < term.most && !(isEnough && at === start) ? body(at) : FAILED;
      round = outer;
      return end === FAILED && isEnough ? next(at) : end;
    };
    const body = this.group(atom, goOn);
    return (at) => goOn(at, { count: 0, start: FAILED });
  }
}
