// The cases of tests/tokenizer, on the wasm build, where Unicode's tables are the host's.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { Tokenizer } from '../dist/tokenizer.js';
import { dataFile, inRepository, readJson } from './support/checkpoints.js';

const golden = readJson(inRepository('tests/tokenizer/golden.json'));
const BARE = { addSpecialTokens: false };

const isObject = (value) => value?.constructor === Object;

/** A JSON merge patch: null removes a key. */
function patched(original, patch) {
  if (!isObject(patch)) return patch;
  const result = isObject(original) ? { ...original } : {};
  for (const [key, value] of Object.entries(patch)) {
    result[key] = value === null ? undefined : patched(result[key], value);
  }
  return result;
}

const create = (file) => Tokenizer.create(JSON.stringify(file));
const tiny = (patch = {}) => create(patched(golden.tiny, patch));

function splitBy(Regex) {
  const pretokenizers = [
    { type: 'Split', behavior: 'Isolated', pattern: { Regex } },
    { type: 'ByteLevel', use_regex: false },
  ];
  return tiny({ pre_tokenizer: { type: 'Sequence', pretokenizers } });
}

function refusal(cause) {
  return (error) => {
    assert.ok(error.message.includes(cause), `'${error.message}' lacks '${cause}'`);
    assert.equal(error.code, 'invalid');
    return true;
  };
}

function assertGolden(tokenizer, texts, { ids, decoded }) {
  assert.deepEqual(
    texts.map((text) => tokenizer.encode(text)),
    ids,
  );
  for (const [tokens, text] of decoded) assert.equal(tokenizer.decode(tokens), text);
}

const loaded = new Map();

/** A test that is given a real model's tokenizer. */
function testWith(model, name, body, skip = false) {
  const file = dataFile(`${model}/tokenizer.json`);
  test(`${model} ${name}`, { skip: file.skip || skip }, async () => {
    if (!loaded.has(model)) loaded.set(model, Tokenizer.create(readFileSync(file.path, 'utf8')));
    body(await loaded.get(model));
  });
}

describe('real tokenizers', () => {
  const models = 'qwen3 qwen2.5 llama3 smollm2 gpt2 gemma3 llama2 mistral-nemo gpt4o';
  for (const model of models.split(' ')) {
    testWith(model, 'matches Hugging Face on mixed scripts', (tokenizer) =>
      assertGolden(tokenizer, golden.texts, golden[model]),
    );
  }

  for (const [model, vectors] of Object.entries({ qwen3: 'qwen2', gpt2: 'gpt-2' })) {
    const inputs = dataFile(`tokenizer/ggml-vocab-${vectors}.gguf.inp`, 'FLASHMOON_CONFORMANCE');
    const conforms = (tokenizer) => {
      const texts = readFileSync(inputs.path, 'utf8').split('\n__ggml_vocab_test__\n').slice(0, -1);
      const lines = readFileSync(inputs.path.replace(/inp$/, 'out'), 'utf8').split('\n');
      assert.equal(texts.length, 46);
      texts.forEach((text, index) => {
        const ids = (lines[index].match(/\d+/g) ?? []).map(Number);
        assert.deepEqual(tokenizer.encode(text, BARE), ids);
        assert.equal(tokenizer.decode(ids), text);
      });
    };
    testWith(model, "matches llama.cpp's vectors", conforms, inputs.skip);
  }

  testWith('qwen3', 'sorts, composes and excludes by NFC', (qwen) => {
    assert.deepEqual(qwen.encode('cafe\u0301'), [924, 58858]);
    const normal = (text) => qwen.decode(qwen.encode(text));
    assert.equal(normal('\u1100\u1161\u11A8 \uAC00\u11A7'), '\uAC01 \uAC00\u11A7');
    assert.equal(normal('\u0958\u212B\u1F82'), '\u0915\u093C\u00C5\u1F82');
    assert.equal(
      normal('a' + '\u0301\u0323'.repeat(5000)),
      '\u1EA1' + '\u0323'.repeat(4999) + '\u0301'.repeat(5000),
    );
  });

  testWith('qwen3', 'cuts out added tokens, and skips only special ones', (qwen) => {
    const thought = [64, 151667, 65, 151668];
    assert.deepEqual(qwen.encode('a<think>b</think>'), thought);
    assert.equal(qwen.decode(thought), 'a<think>b</think>');
    const turn = [55, 13, 151645];
    assert.deepEqual(qwen.encode('X.<|im_end|>'), turn);
    assert.equal(qwen.decode(turn), 'X.');
    assert.equal(qwen.decode(turn, { skipSpecialTokens: false }), 'X.<|im_end|>');
    // NFC would join > and U+0338.
    assert.equal(qwen.encode('<|im_end|>\u0338')[0], 151645);
  });

  testWith('qwen3', 'splits white space', (qwen) => {
    assert.deepEqual(qwen.encode('  x'), [220, 856]);
    assert.deepEqual(qwen.encode('a\n\n  b'), [64, 271, 220, 293]);
    assert.deepEqual(qwen.encode('a \r\n b'), [64, 2529, 293]);
  });

  testWith('qwen3', 'encodes long runs', (qwen) => {
    assert.deepEqual(qwen.encode('a'.repeat(100_000)), Array(12_500).fill(69440));
    assert.equal(qwen.encode('\n'.repeat(50_000)).length, 1563);
    for (const piece of [' ', ' \t', '1', ' 1', '\t1', "'", '\n ']) {
      const text = piece.repeat(10_000) + 'x';
      assert.equal(qwen.decode(qwen.encode(text)), text);
    }
  });

  testWith('qwen3', 'streams whole characters', (qwen) => {
    const stream = qwen.streamDecoder();
    const pushAll = (...ids) => ids.map((id) => stream.push(id));
    assert.deepEqual([...pushAll(11162, 99, 247), stream.finish()], [' ', '', '\u{1F999}', '']);
    assert.deepEqual([stream.push(11162), stream.finish(), stream.push(64)], [' ', '\uFFFD', 'a']);
  });

  testWith('qwen3', 'decodes an id without a token to nothing', (qwen) =>
    assert.equal(qwen.decode([151935]), ''),
  );

  testWith('qwen3', 'keeps a leading BOM and a NUL, and replaces a lone surrogate', (qwen) => {
    assert.equal(qwen.decode(qwen.encode('\uFEFFa\0b')), '\uFEFFa\0b');
    assert.deepEqual(qwen.encode('a\uD83Eb'), qwen.encode('a\uFFFDb'));
  });

  testWith('gpt2', 'decodes each broken character to one replacement', (gpt2) => {
    // The byte-level names of F0 9F A6, z, ED A0, C3 A9, E2 82.
    const ids = [...'ðŁ¦zíłÃ©âĤ'].map((byte) => gpt2.find(byte));
    assert.equal(gpt2.decode(ids), '\uFFFDz\uFFFD\uFFFDé\uFFFD');
  });

  testWith('llama3', 'adds BOS only when asked', (llama) => {
    assert.deepEqual(llama.encode('Hi'), [128000, 13347]);
    assert.deepEqual(llama.encode('<|begin_of_text|>Hi', BARE), [128000, 13347]);
  });

  testWith('llama2', 'encodes a text that is one long word', (llama) => {
    const text = 'a'.repeat(50_000) + ' the cat \u{1F999}'.repeat(5000);
    assert.equal(llama.decode(llama.encode(text)), text);
  });

  testWith('gpt4o', "splits long runs within the pattern's budget", (gpt) => {
    for (const piece of ['A', 'aA', '\u4E00', 'A\u0301', "'s", '/\n']) {
      const text = piece.repeat(10_000);
      assert.equal(gpt.decode(gpt.encode(text)), text);
    }
  });

  testWith('smollm2', 'drops bytes that have no token', (smol) =>
    assert.equal(smol.decode(smol.encode('a\x04b')), 'ab'),
  );
});

describe('options', () => {
  const { vocab, merges } = golden.tiny.model;
  const idsOf = (...tokens) => tokens.map((token) => vocab[token]);

  for (const [name, record] of Object.entries(golden).filter(([, { changes }]) => changes)) {
    test(`match Hugging Face: ${name}`, async () =>
      assertGolden(
        await create({ ...golden.tiny, ...record.changes }),
        golden['tiny texts'],
        record,
      ));
  }

  test('merges may be written as lines', async () => {
    const lines = ['#version: 0.2', ...merges.map((pair) => pair.join(' '))];
    assertGolden(await tiny({ model: { merges: lines } }), golden['tiny texts'], golden.plain);
  });

  test('ignore_merges takes whole words from the vocabulary', async () => {
    const ignoring = await tiny({ model: { ignore_merges: true } });
    assert.deepEqual((await tiny()).encode('abc'), idsOf('ab', 'c'));
    assert.deepEqual(ignoring.encode('abc'), idsOf('abc'));
    assert.deepEqual(ignoring.encode(' abc'), idsOf('Ġabc'));
    assert.deepEqual(ignoring.encode('abcc'), idsOf('ab', 'c', 'c'));
  });

  test('a template frames the text', async () => {
    const special = (id) => ({ SpecialToken: { id } });
    const framed = await tiny({
      post_processor: {
        type: 'TemplateProcessing',
        single: [special('s'), { Sequence: { id: 'A' } }, special('e')],
        special_tokens: { s: { ids: [70, 71] }, e: { ids: [72] } },
      },
    });
    assert.deepEqual(framed.encode('c'), [70, 71, vocab.c, 72]);
    assert.deepEqual(framed.encode(''), [70, 71, 72]);
    assert.deepEqual(framed.encode('', BARE), []);
  });

  test('find knows added and vocabulary tokens', async () => {
    const tokenizer = await tiny({ added_tokens: [{ content: '<s>' }] });
    assert.equal(tokenizer.find('<s>'), Object.keys(vocab).length);
    assert.equal(tokenizer.find('Ġa'), vocab['Ġa']);
    assert.equal(tokenizer.find(' a'), undefined);
  });

  test('those that change nothing are taken, as are a BOM and CRLF', async () => {
    const padded = await tiny({
      padding: { strategy: 'BatchLongest' },
      model: { dropout: 0, continuing_subword_prefix: '' },
    });
    const saved = await Tokenizer.create(`\uFEFF\r\n${JSON.stringify(golden.tiny)}\r\n`);
    for (const tokenizer of [padded, saved]) assert.deepEqual(tokenizer.encode('aab'), [vocab.aab]);
  });

  test('truncation and padding that training left behind are not applied', async () => {
    const trained = await tiny({
      truncation: { max_length: 1 },
      padding: { strategy: { Fixed: 8 } },
    });
    assert.deepEqual(trained.encode('aab aab'), (await tiny()).encode('aab aab'));
  });

  test('U+180E is not white space', async () => {
    const plain = await tiny();
    const cut = [vocab['Ġ'], ...plain.encode('\u180E')];
    assert.notDeepEqual(plain.encode(' \u180E'), cut);
    for (const pattern of ['\\s+', '\\S+', '[^\\s]+']) {
      assert.deepEqual((await splitBy(pattern)).encode(' \u180E'), cut, pattern);
    }
  });
});

describe('refusals', () => {
  test('name the option', async () => {
    const steps = [{ type: 'ByteLevel' }, { type: 'Digits' }];
    const cases = [
      [{ normalizer: { type: 'NFKC' } }, 'normalizer.type is "NFKC"'],
      [{ pre_tokenizer: { type: 'Whitespace' } }, 'pre_tokenizer.type is "Whitespace"'],
      [{ pre_tokenizer: { type: 'Split', behavior: 'Doubled' } }, '"Doubled"'],
      [{ pre_tokenizer: { type: 'Sequence', pretokenizers: steps } }, 'supported after ByteLevel'],
      [{ pre_tokenizer: { use_regex: 1 } }, 'use_regex is 1, where true or false'],
      [{ post_processor: { type: 'BertProcessing' } }, 'BertProcessing'],
      [{ post_processor: { type: 'TemplateProcessing', single: [] } }, 'exactly once'],
      [{ decoder: { type: 'WordPiece' } }, 'decoder.type is "WordPiece"'],
      [{ model: { type: 'Unigram', vocab: [['a', -1.5]] } }, 'type is "Unigram"'],
      [{ model: { dropout: 0.5 } }, 'model.dropout is 0.5'],
      [{ model: { end_of_word_suffix: '</w>' } }, 'end_of_word_suffix'],
      [{ model: { merges: null } }, 'model.merges is missing'],
      [{ model: { merges: ['a b', 'a b c'] } }, 'merges[1] is not a pair'],
      [{ model: { merges: [['a']] } }, 'merges[0] is not a pair'],
      [{ model: { merges: [['a', ['b']]] } }, 'merges[0] is not a pair'],
      [{ model: { merges: ['c c'] } }, 'merges[0] is "cc", which model.vocab lacks'],
      [{ model: { vocab: { z: -1 } } }, 'needs an id from 0'],
      [{ model: { vocab: { z: 2 ** 32 } } }, 'needs an id from 0'],
      [{ model: { vocab: { z: 0 } } }, 'two tokens the id 0'],
      [{ added_tokens: [{ content: 'x' }, { content: 'x' }] }, 'listed twice'],
      [{ added_tokens: [{ content: 'x'.repeat(300) }] }, '300 bytes'],
      [{ added_tokens: [7] }, 'added_tokens[0] is 7, where an object'],
    ];
    for (const [patch, cause] of cases) await assert.rejects(tiny(patch), refusal(cause));
  });

  test('name syntax that regex engines read differently', async () => {
    const cases = [
      ['a\\w', '1: \\w'],
      ['\\h', '0: \\h'],
      ['\\C', '0: \\C'],
      ['a$', '1: $'],
      ['(?i:ss)', '0: (?i:'],
      ['a{1,2}+', '1: {1,2}+'],
      ['a{,2}', '1: {,2}'],
      ['[a&&b]', '0: [a&&b]'],
      ['[a[b]]', '0: [a[b]]'],
      ['(*ACCEPT)', '0: (*'],
      ['\\p{Han}', '0: \\p{Han}'],
    ];
    for (const [pattern, where] of cases) {
      await assert.rejects(splitBy(pattern), refusal(`unsupported syntax at byte ${where}`));
    }
    await assert.rejects(splitBy('(a'), refusal('a group is not closed'));
    await assert.rejects(splitBy('a'.repeat(5000)), refusal('5000 bytes'));
  });

  test('meet a pattern that would backtrack without end', async () => {
    const tokenizer = await splitBy('(a+)+b');
    assert.throws(() => tokenizer.encode('a'.repeat(100)), refusal('too much work'));
  });

  test('say what a file is instead, or which limit it passes', async () => {
    const cases = [
      ['', 'not valid JSON'],
      ['{"model": {"vocab": {"a', 'not valid JSON'],
      ['[]', 'where an object is needed'],
      ['version https://git-lfs', 'Git LFS pointer'],
      ['['.repeat(100_000), 'nests deeper than 64'],
      [' '.repeat(65 << 20), 'the limit is 67108864'],
    ];
    for (const [text, cause] of cases) await assert.rejects(Tokenizer.create(text), refusal(cause));
  });

  test('meet a negative id, and a tokenizer that was disposed', async () => {
    const tokenizer = await tiny();
    assert.throws(() => tokenizer.decode([-1]), refusal('-1'));
    tokenizer.dispose();
    assert.throws(() => tokenizer.encode('a'), { code: 'disposed' });
  });
});
