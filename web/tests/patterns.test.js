// The tokenizer's regular expressions: the same matches as the host's, with a limit on their work.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Regex } from '../dist/regex/regex.js';
import { refusal } from './support/expect.js';
import { counting, generator } from './support/tensors.js';

/** Tries each character's start in turn, since V8's own search also looks inside a surrogate pair. */
function boundsByHost(pattern, text) {
  const regex = new RegExp(pattern, 'uy');
  const bounds = [];
  for (let at = 0; at < text.length;) {
    regex.lastIndex = at;
    const match = regex.exec(text)?.[0];
    if (match !== undefined) bounds.push(at, at + match.length);
    at += (match || String.fromCodePoint(text.codePointAt(at))).length;
  }
  return bounds.map((units) => Buffer.byteLength(text.slice(0, units)));
}

test("random patterns match as the host's RegExp does", () => {
  const draw = generator(1);
  const pick = (...choices) => choices[Math.floor(draw() * choices.length)];
  const several = (most, make) => counting(1 + Math.floor(draw() * most)).map(make);
  const character = () => pick('a', 'b', 'é', '🦙', '\\n', '[^a]', '[a\\]-]', '\\p{L}', '\\P{L}');
  const repeat = () => pick('', '', '?', '*', '+', '{2}', '{1,3}', '{2,}');
  const term = (depth) => {
    if (depth === 0 || draw() < 0.6) return character() + repeat();
    const inner = pattern(depth - 1);
    // Engines differ on a round that takes no text, so each takes a character.
    const round = `(${character()}(?:${inner}))${repeat()}`;
    return pick(`(?:${inner}|)`, `(?=${inner})`, `(?!${inner})`, round, round);
  };
  const pattern = (depth) => several(2, () => several(3, () => term(depth)).join('')).join('|');
  for (let i = 0; i < 300; i++) {
    const source = pattern(2);
    const regex = new Regex(source);
    for (const text of counting(4).map(() => several(9, () => pick(...'aab]é🦙\n')).join(''))) {
      assert.deepEqual(
        [...regex.findMatches(text)],
        boundsByHost(source, text),
        `${source} on ${text}`,
      );
    }
  }
});

test('a round that takes no text ends its loop', () => {
  assert.deepEqual([...new Regex('(?:a*)*b|(?:){3}c').findMatches('aabc')], [0, 3, 3, 4]);
});

test('a pattern that is not valid is refused', () => {
  const deep = `${'('.repeat(2000)}a${')'.repeat(2000)}`;
  for (const pattern of [deep, '(a', 'a)', '*a', 'a|+', 'a{3,2}', '[z-a]', '\\p{Lx}']) {
    assert.throws(() => new Regex(pattern), refusal(/pattern is not valid/), pattern);
  }
});

test('exponential, quadratic and deep work is refused, and the next text is matched', () => {
  const hostile = [
    '(a+)+b',
    '(a|a)*b',
    'a*b|a',
    '(?=a*)a',
    'a?'.repeat(40) + 'b',
    '(?:ab|a)+b',
    '((((){99}){99}){99}){99}b|b',
  ];
  for (const pattern of hostile) {
    const attempt = () => new Regex(pattern).findMatches(`${'a'.repeat(20_000)}cb`);
    assert.throws(attempt, refusal(/too much work on a text of 20002 bytes/), pattern);
  }
  const regex = new Regex('(a+)+b');
  assert.throws(() => regex.findMatches('a'.repeat(50)), refusal(/over 256 steps for each byte/));
  assert.deepEqual([...regex.findMatches('aab')], [0, 3]);
});
