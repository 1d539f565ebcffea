// The bridge to grammar.wasm, driven as src/grammar/crate.h says. No request is known to trap it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { grammar } from '../dist/core/grammar.js';

const [INDEX, COMPILE, , MASK] = [0, 1, 2, 3];
const bytesOf = (text) => new TextEncoder().encode(text);
const firstMaskOf = (matcher) => matcher.call(MASK, new Uint8Array()).bytes()[0];

test('after a trap its matchers fail, and its vocabulary makes new ones', async () => {
  await grammar.load();
  const vocabulary = grammar.call(INDEX, bytesOf('\x04\0\0\0a\x04\0\0\0b'));
  const compile = (lark) => vocabulary.call(COMPILE, bytesOf(lark));
  const before = compile('start: "b"');
  assert.throws(() => compile('start: missing'), { code: 'invalid', message: /missing/ });
  assert.equal(firstMaskOf(before), 0b10);

  // llguidance panics as it cuts this value short, in the middle of a character.
  const trapping = `start: %json {"minimum": "${'é'.repeat(80)}"}`;
  assert.throws(() => compile(trapping), /grammar\.wasm crashed/);
  assert.throws(() => firstMaskOf(before), /grammar\.wasm crashed/);
  before.release();
  assert.equal(firstMaskOf(compile('start: "a"')), 0b01);
});
