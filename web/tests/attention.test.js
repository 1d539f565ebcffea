// Attention on host tensors: on wasm SIMD and WebGPU, in Node, Deno and Chromium.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { attention, mergeAttention, referenceAttention } from '../dist/index.js';
import { attendWith, cases, checkRandomProblem } from './support/attention-cases.js';
import { defineAttention } from './support/attention-definition.js';
import { randomProblem } from './support/attention-problems.js';
import { IN_CHROMIUM, launchChromium, serveFolder } from './support/browser.js';
import { dataFile, inRepository } from './support/checkpoints.js';
import { expectAllPassed, expectNear, refusal } from './support/expect.js';
import { deno, node } from './support/hosts.js';
import { counting, random, tensor, valuesOf } from './support/tensors.js';

const ONNX = dataFile('onnx-attention', 'FLASHMOON_CONFORMANCE');
const CASES_URL = new URL('support/attention-cases.js', import.meta.url).href;
const CPU = { device: 'cpu' };

function readOnnxVector(name) {
  const file = readFileSync(join(ONNX.path, name));
  const start = 8 + Number(file.readBigUInt64LE());
  const { __metadata__: metadata = {}, ...entries } = JSON.parse(file.subarray(8, start));
  const read = ({ dtype, shape, data_offsets: offsets }) => {
    const result = tensor(shape, 0, dtype.toLowerCase());
    new Uint8Array(result.data.buffer).set(file.subarray(start).subarray(...offsets));
    return result;
  };
  const mapped = (object, change) =>
    Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
  const { q, k, v, mask, kv_lengths: kvLengths, expected } = mapped(entries, read);
  return { q, k, v, expected, options: { ...mapped(metadata, JSON.parse), mask, kvLengths } };
}

async function checkOnnxVectors(t, attend, pattern = /\.safetensors$/) {
  const names = readdirSync(ONNX.path).filter((name) => pattern.test(name));
  assert.ok(names.length > 0);
  for (const name of names) {
    const { q, k, v, expected, options } = readOnnxVector(name);
    const result = valuesOf(await attend(q, k, v, options));
    assert.doesNotThrow(() => expectNear(result, expected, q.dtype === 'f32' ? 1e-6 : 1e-3), name);
  }
  t.diagnostic(`${names.length} vectors`);
}

test('the comparison fails on NaN, on a wrong infinity and on a wrong length', () => {
  assert.throws(() => expectNear([NaN], [1]));
  assert.throws(() => expectNear([1], [NaN]));
  assert.throws(() => expectNear([NaN], [NaN]));
  assert.throws(() => expectNear([1], [-Infinity]));
  assert.throws(() => expectNear([1], [1, 1]));
});

describe('referenceAttention', () => {
  test('follows the definition', async () => {
    for (const seed of counting(30, 1000)) {
      const { q, k, v, options } = randomProblem(seed);
      const result = await referenceAttention(q, k, v, { ...options, returnLse: true });
      const expected = defineAttention(q, k, v, options);
      expectNear(valuesOf(result), expected.out, 1e-12);
      expectNear(valuesOf(result.lse), expected.lse, 1e-12);
    }
  });

  test("passes ONNX's vectors", { skip: ONNX.skip }, (t) =>
    checkOnnxVectors(t, referenceAttention),
  );
});

for (const [backend, settings, seeds, onnxPattern] of [
  ['one thread', { ...CPU, threads: 1 }, counting(60)],
  ['three threads', { ...CPU, threads: 3 }, counting(30, 100)],
  ['WebGPU', { device: 'gpu' }, counting(4, 200), /nonpad_decode|softcap_neginf|boolmask/],
]) {
  describe(`on ${backend}`, () => {
    const attend = attendWith(settings);
    for (const [name, run] of Object.entries(cases)) test(name, () => run(attend));

    test('random problems follow the definition', async () => {
      for (const seed of seeds) {
        await assert.doesNotReject(checkRandomProblem(attend, seed), `seed ${seed}`);
      }
    });

    test("ONNX's vectors pass", { skip: ONNX.skip }, (t) =>
      checkOnnxVectors(t, attend, onnxPattern),
    );
  });
}

test('the result is like q, and has lse only on request', async () => {
  const x = tensor([1, 1, 1, 1], 3, 'bf16');
  assert.deepEqual(await attention(x, x, x), x);
  const { lse } = await attention(x, x, x, { returnLse: true });
  assert.deepEqual(lse, tensor([1, 1, 1], 9));
});

test('large KV heads, which enter the heap one by one, keep their own options', async () => {
  const [q, k, v] = [
    random([2, 4, 3, 32], 1),
    random([2, 2, 600, 32], 2),
    random([2, 2, 600, 40], 3),
  ];
  const [mask, sinks] = [random([2, 4, 1, 600], 4), random([4], 5)];
  for (const kvLengths of [
    [600, 77],
    [0, 3],
  ]) {
    const options = { mask, sinks, kvLengths, causal: true, returnLse: true };
    const expected = await referenceAttention(q, k, v, options);
    for (const threads of [1, 3]) {
      const result = await attention(q, k, v, { ...options, ...CPU, threads });
      expectNear(valuesOf(result), valuesOf(expected), 1e-5);
      expectNear(valuesOf(result.lse), valuesOf(expected.lse), 1e-5);
    }
  }
});

test('tensors work at heap addresses above 2³¹', async () => {
  const result = await node.evaluate(
    async (_, url) => {
      const { attention } = await import(url);
      const apart = (stride, first, second) => {
        const data = Object.assign(new Float32Array(stride + 1), { 0: first, [stride]: second });
        return { data, shape: [2, 1, 1, 1], strides: [stride, 1, 1, 1] };
      };
      // The heap takes all that a tensor spans: q and k fill 2 GiB, and v and out fit no gap below.
      const [q, v, out] = [apart(2 ** 28, 1, 1), apart(2 ** 24, 5, 9), apart(2 ** 24, 0, 0)];
      await attention(q, q, v, { device: 'cpu', threads: 2, out });
      return [out.data[0], out.data.at(-1)];
    },
    import.meta.resolve('../dist/index.js'),
  );
  assert.deepEqual(result, [5, 9]);
});

describe('refusals', () => {
  const [q, kv] = [random([2, 6, 3, 8], 1), random([2, 2, 5, 8], 2)];
  const withQ = (changes) => attention({ ...q, ...changes }, kv, kv, CPU);

  test('a bad tensor is named, with what is wrong', async () => {
    for (const [changes, message] of [
      [{ data: undefined }, /q must be a tensor, { data, shape }/],
      [{ data: [1, 2] }, /q\.data must be a Float32Array.*not an Array/],
      [{ data: q.data.buffer }, /not an ArrayBuffer/],
      [{ data: new Uint16Array(288), dtype: undefined }, /needs the dtype 'f16' or 'bf16'/],
      [{ dtype: 'f16' }, /dtype f16, but its data is a Float32Array/],
      [{ dtype: 'float32' }, /q\.dtype must be 'f32'/],
      [tensor(q.shape, 0, 'f64'), /q is f64/],
      [{ shape: undefined }, /q\.shape must be an array/],
      [{ shape: [2, 6, 3, 7] }, /252 elements, but its data has 288/],
      [{ shape: [2, 6, 3, 8.5] }, /q\.shape\[3\] must be an integer/],
      [{ shape: [2, 6, -3, -8] }, /^q: /],
      [{ shape: [2 ** 40, 2 ** 40, 1, 1] }, /^q: /],
      [{ shape: [12, 3, 8] }, /four axes/],
      [{ shape: [2, 6, 3, 8, 1] }, /5 axes/],
      [{ shape: [1, 12, 3, 8] }, /batch sizes must be equal/],
      [{ shape: [2, 9, 2, 8] }, /multiple of k's, but q is \[2, 9, 2, 8\]/],
      [{ shape: [2, 6, 6, 4] }, /same depth/],
      [{ strides: [8, 1] }, /^q: /],
      [{ strides: [2 ** 31, 24, 8, 1] }, /q spans bytes 0 to 8589935168, but its data has 1152/],
      [{ strides: [-144, 24, 8, 1] }, /q spans bytes -576 to/],
      [{ byteOffset: 2 }, /not a multiple of its element's 4 bytes/],
      [{ offset: 4 }, /q has no property 'offset'; it takes .*byteOffset/],
    ]) {
      await assert.rejects(withQ(changes), refusal(message));
    }
    await assert.rejects(attention(q, kv), refusal(/v must be a tensor.*not undefined/));
  });

  test('a bad option is named as it is spelt in JavaScript', async () => {
    for (const [options, message] of [
      [{ isCausal: true }, /no property 'isCausal'; it takes causal/],
      [{ window_left: 0 }, /no property 'window_left'; it takes .*windowLeft/],
      [{ scale: 'kv_lengths' }, /not "kv_lengths"/],
      [{ causal: 1 }, /causal must be true or false, not 1/],
      [{ scale: '1' }, /scale must be a number, not "1"/],
      [{ scale: NaN }, /scale is nan/],
      [{ softcap: 0 }, /softcap is 0/],
      [{ windowLeft: -1 }, /windowLeft is -1/],
      [{ windowRight: 1.5 }, /windowRight must be an integer/],
      [{ blockRows: -1 }, /blockRows is -1/],
      [{ threads: -2 }, /threads must be 0 or more/],
      [{ device: 'cuda' }, /device must be 'auto', 'cpu', 'gpu' or a GPUDevice, not 'cuda'/],
      [{ mask: tensor([3, 4]) }, /\[3, 4\] does not broadcast/],
      [{ kvLengths: [5, 6] }, /kvLengths\[1\] is 6, outside 0\.\.5/],
      [{ kvLengths: Int32Array.of(5, 7), windowLeft: Infinity }, /kvLengths\[1\] is 7/],
      [{ kvLengths: [5, 0.5] }, /kvLengths\[1\] must be a 32-bit integer, not 0\.5/],
      [{ kvLengths: tensor([2]) }, /kvLengths is f32/],
      [{ sinks: tensor([2]) }, /\[H\] = \[6\]/],
      [{ out: kv }, /out has shape \[2, 2, 5, 8\]/],
      [{ out: { ...q, strides: [0, 0, 8, 1] } }, /overlap/],
    ]) {
      await assert.rejects(attention(q, kv, kv, { ...CPU, ...options }), refusal(message));
    }
  });

  test('mergeAttention needs parts of one shape, with their lse', async () => {
    const part = await attention(q, kv, kv, { ...CPU, returnLse: true });
    await assert.rejects(mergeAttention([]), refusal(/parts is empty/));
    await assert.rejects(mergeAttention([part, q]), refusal(/parts\[1\]\.lse must be a tensor/));
    await assert.rejects(mergeAttention([part, { ...kv, lse: part.lse }]), refusal(/part 1/));
    await assert.rejects(mergeAttention([{ ...part, shape: [288] }]), refusal(/\[288\]/));
  });

  test('a tensor that spans 2 GiB is too large, and the next call works', async () => {
    const far = { data: new Float32Array(2 ** 29 + 144), strides: [2 ** 29, 24, 8, 1] };
    await assert.rejects(withQ(far), refusal(/q needs 2147484224 bytes/, 'memory'));
    expectNear(await withQ({}), defineAttention(q, kv, kv).out);
  });
});

describe('in other hosts', () => {
  const runCases = async (_, { url, settings }) => (await import(url)).runCases(settings);

  for (const device of ['cpu', 'gpu']) {
    test(`Deno passes on the ${device}`, async () => {
      const settings = { device, threads: 3 };
      expectAllPassed(await deno.evaluate(runCases, { url: CASES_URL, settings }));
    });
  }

  for (const [name, device, isolated, workers] of [
    ['on one thread without COOP and COEP', 'cpu', false, 0],
    ['on three threads with COOP and COEP', 'cpu', true, 2],
    ['on WebGPU', 'gpu', false, 0],
  ]) {
    test(`Chromium passes ${name}`, IN_CHROMIUM, async (t) => {
      const host = await serveFolder(inRepository('web'), { isolated });
      t.after(() => host.close());
      const browser = await launchChromium({ webgpu: device === 'gpu' });
      t.after(() => browser.close());
      const page = await browser.newPage();
      await page.goto(`${host.url}/tests/support/blank.html`);
      const outcomes = await page.evaluate(
        async (settings) => (await import('./attention-cases.js')).runCases(settings),
        { device, threads: 3 },
      );
      expectAllPassed(outcomes);
      assert.equal(page.workers().length, workers);
    });
  }
});
