// flashmoon/kernels: each op on the CPU and on a caller's GPU, by hand and against its oracle.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { GpuKernels, rotationTable, runOp, runReferenceOp } from '../dist/kernels.js';
import { download, openDevice, submit, upload } from './support/dawn.js';
import { expectNear, refusal } from './support/expect.js';
import { counting, random, slice, tensor, transpose } from './support/tensors.js';

const device = await openDevice();
const kernels = await GpuKernels.create(device);
after(() => device.destroy());

const row = (...values) => tensor([1, values.length], values);
const vector = (...values) => tensor([values.length], values);
const integers = (...values) => tensor([values.length], values, 'i32');

/** A copy of an op, or of a part of one, with each tensor changed. */
function mapTensors(value, change) {
  if (value.data) return change(value);
  if (Array.isArray(value)) return value.map((each) => mapTensors(each, change));
  if (typeof value !== 'object') return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [key, mapTensors(each, change)]),
  );
}

async function runOnGpu(op) {
  const pairs = [];
  const resident = mapTensors(op, (host) => {
    pairs.push([upload(device, host), host]);
    return pairs.at(-1)[0];
  });
  submit(device, (encoder) => kernels.prepare(resident).record(encoder));
  for (const [onGpu, host] of pairs) await download(device, onGpu, host);
}

/** Runs a copy of the op, and gives that. */
async function outcomeOf(perform, op) {
  const copy = structuredClone(op);
  await perform(copy);
  return copy;
}

/** All the data of all its tensors, so that a write to an input or to a gap shows. */
function storageOf(op) {
  const all = [];
  mapTensors(op, ({ data, dtype }) => all.push({ data, dtype, shape: [data.length] }));
  return all;
}

const SILU_OF_1 = 0.7310586;

/** An op, and the values that its operands then hold. */
const WORKED_BY_HAND = {
  'embed, from a table in blocks, at the last positions': [
    {
      op: 'embed',
      out: tensor([2, 2]),
      table: [row(1, 2), tensor([2, 2], [3, 4, 5, 6])],
      tokens: integers(1, 2, 0),
      length: integers(3),
    },
    { out: [5, 6, 1, 2] },
  ],
  'linear, with a bias, accumulating': [
    {
      op: 'linear',
      out: row(100, 200),
      x: row(1, 2),
      weight: tensor([2, 2], [1, 2, 3, 4], 'bf16'),
      bias: vector(10, 20),
      accumulate: true,
    },
    { out: [115, 231] },
  ],
  'rmsNorm, with a residual': [
    {
      op: 'rmsNorm',
      out: row(0, 0),
      x: row(1, 3),
      residual: row(0, 4),
      norm: { weight: vector(5, 10), epsilon: 0 },
    },
    { out: [1, 14], residual: [1, 7] },
  ],
  'rope, at position 40959': [
    {
      op: 'rope',
      out: tensor([1, 1, 2]),
      x: tensor([1, 1, 2], [1, 0]),
      rotations: await rotationTable([1], 40960),
      length: integers(40960),
    },
    { out: [0.466897, -0.884312] },
  ],
  'siluMultiply, which saturates': [
    { op: 'siluMultiply', out: row(9, 9, 9), gate: row(100, -100, 1), up: row(1, 1, 2) },
    { out: [100, 0, 2 * SILU_OF_1] },
  ],
  add: [{ op: 'add', out: row(1, 2), x: row(10, 20) }, { out: [11, 22] }],
  'argmax, which takes the lowest of a tie': [
    { op: 'argmax', out: integers(-1), x: vector(-Infinity, -5, -9, -5) },
    { out: [1] },
  ],
  'sample, with temperature before top-p': [
    {
      op: 'sample',
      tokens: integers(-1),
      logits: vector(2, 1, 0),
      logprob: vector(0),
      temperature: 0.6,
      topP: 0.8,
      seed: 1,
    },
    { tokens: [0], logprob: [-0.407606] },
  ],
  'sample, among the allowed tokens': [
    {
      op: 'sample',
      tokens: integers(-1),
      logits: vector(2, 0, 1),
      allowed: tensor([3], [0, 1, 1], 'bool'),
    },
    { tokens: [2] },
  ],
  'sample, with a penalty on earlier tokens': [
    {
      op: 'sample',
      tokens: integers(0, -1),
      logits: vector(2, 1.5, 0),
      length: integers(1),
      repetitionPenalty: 2,
    },
    { tokens: [0, 1] },
  ],
};

const norm = (width) => ({ weight: random([width], 9, 'bf16'), epsilon: 1e-5 });
const padded = (rows, width, seed) => slice(random([rows, width + 7], seed), 1, 3, 3 + width);
const blocks = (seed) => [random([51, 36], seed, 'f16'), random([13, 36], seed + 1, 'f32')];

const RANDOM = {
  embed: {
    op: 'embed',
    out: padded(3, 37, 1),
    table: random([50, 37], 2, 'bf16'),
    tokens: integers(49, 0, 7),
  },
  'linear on one row, with a norm and a gate': {
    op: 'linear',
    out: padded(1, 64, 1),
    x: random([1, 36], 2),
    weight: blocks(3),
    gate: blocks(5),
    norm: norm(36),
  },
  'linear on many rows, large enough for threads': {
    op: 'linear',
    out: tensor([33, 700]),
    x: padded(33, 100, 1),
    weight: random([700, 100], 2),
    bias: random([700], 3, 'f16'),
  },
  rmsNorm: { op: 'rmsNorm', out: padded(3, 37, 1), x: padded(3, 37, 2), norm: norm(37) },
  'rope into a cache': {
    op: 'rope',
    out: tensor([3, 4, 6]),
    x: random([3, 8, 6], 1),
    rotations: await rotationTable([1, 0.1, 0.01], 9, 1.2),
    length: integers(7),
    norm: norm(6),
    cache: {
      keys: random([2, 9, 6], 2, 'f16'),
      values: random([2, 9, 6], 3, 'f16'),
      keyNorm: norm(6),
    },
  },
  siluMultiply: {
    op: 'siluMultiply',
    out: padded(3, 37, 1),
    gate: padded(3, 37, 2),
    up: random([3, 37], 3),
  },
  add: { op: 'add', out: padded(3, 37, 1), x: padded(3, 37, 2) },
  argmax: { op: 'argmax', out: integers(-1), x: random([151936], 1) },
  sample: {
    op: 'sample',
    tokens: integers(5, 900, -1, -1),
    length: integers(2),
    logits: random([1001], 1),
    logprob: vector(0),
    temperature: 1.5,
    topK: 700,
    topP: 0.9,
    repetitionPenalty: 1.3,
    seed: 2 ** 40 + 1,
  },
};

for (const [backend, perform] of [
  ['the oracle', runReferenceOp],
  ['the CPU', (op) => runOp(op, { threads: 3 })],
  ['a GPU', runOnGpu],
]) {
  describe(`on ${backend}`, () => {
    for (const [name, [op, expected]] of Object.entries(WORKED_BY_HAND)) {
      test(name, async () => {
        const outcome = await outcomeOf(perform, op);
        for (const key in expected) expectNear(outcome[key], expected[key], 1e-6);
      });
    }

    test('a GEMV writes every row of a vocabulary, and nothing beyond', async () => {
      for (const rows of [65535, 65536, 151936]) {
        const out = slice(tensor([1, rows + 3], -1), 1, 0, rows);
        await perform({ op: 'linear', out, x: row(2), weight: tensor([rows, 1], 3) });
        assert.deepEqual(out.data, new Float32Array(rows + 3).fill(6).fill(-1, rows));
      }
    });

    if (perform === runReferenceOp) return;
    for (const [name, op] of Object.entries(RANDOM)) {
      test(`${name} matches the oracle`, async () => {
        const expected = storageOf(await outcomeOf(runReferenceOp, op));
        assert.notDeepEqual(expected, storageOf(op));
        const actual = storageOf(await outcomeOf(perform, op));
        actual.forEach((each, index) => expectNear(each, expected[index], 1e-4));
      });
    }
  });
}

test('"add 1" and then "add 2" in one submit give 3', async () => {
  const [out, ...addends] = counting(3).map((value) => upload(device, row(value)));
  submit(device, (encoder) => {
    for (const x of addends) kernels.prepare({ op: 'add', out, x }).record(encoder);
  });
  expectNear(await download(device, out, row(0)), [3], 0);
});

test('rotationTable holds cosines and then sines, times the factor', async () => {
  const table = await rotationTable(Float64Array.of(Math.PI / 2, Math.PI), 2, 3);
  assert.deepEqual(table.shape, [2, 4]);
  expectNear(table, [3, 3, 0, 0, 0, -3, 3, 0]);
  await assert.rejects(rotationTable([1], -1), refusal(/-1/));
});

describe('refusals', () => {
  const [x, out, weight] = [tensor([2, 4]), tensor([2, 3]), tensor([3, 4])];
  const sample = { op: 'sample', tokens: integers(0), logits: vector(1, 2) };

  test('a bad op gets the same message from the CPU, the oracle and a GPU', async () => {
    for (const [op, message] of [
      [{ op: 'conv' }, /op\.op must be 'embed', .* not "conv"/],
      [{ op: 'linear', out, x }, /op\.weight must be an object, not undefined/],
      [{ op: 'linear', out, x, weights: weight }, /no property 'weights'/],
      [{ op: 'linear', out, x, weight: [] }, /weight has no parts/],
      [{ op: 'linear', out, x, weight: tensor([3, 3]) }, /\[3, 3\], but must be \[3, 4\]/],
      [{ op: 'add', out: x, x: tensor([2, 4], 0, 'i32') }, /add: x is i32/],
      [{ op: 'add', out: x, x: transpose(tensor([4, 2]), 0, 1) }, /contiguous rows/],
      [{ op: 'rmsNorm', out, x, norm: norm(4) }, /^rmsNorm: out has shape \[2, 3\]/],
      [{ ...sample, topP: 1.5 }, /topP is 1\.5/],
    ]) {
      for (const perform of [runOp, runReferenceOp, runOnGpu]) {
        await assert.rejects(perform(op), refusal(message));
      }
    }
  });

  test('bad values are an error on the CPU, and leave a mark on a GPU', async () => {
    const embed = { op: 'embed', out: tensor([2, 4], 7), table: weight, tokens: integers(0, 3) };
    await assert.rejects(runOp(embed), refusal(/token 3 at position 1/));
    expectNear((await outcomeOf(runOnGpu, embed)).out, [0, 0, 0, 0, 7, 7, 7, 7]);

    const ofNan = { ...sample, logits: vector(1, NaN) };
    await assert.rejects(runOp(ofNan), refusal(/NaN/));
    expectNear((await outcomeOf(runOnGpu, ofNan)).tokens, [-1]);
  });

  test("an output in an input's data is right on the CPU, and refused on a GPU", async () => {
    const both = row(1, 2);
    const resident = upload(device, both);
    const inPlace = { op: 'add', out: resident, x: resident };
    assert.throws(() => kernels.prepare(inPlace), refusal(/add: out .* x/));
    await runOp({ op: 'add', out: both, x: both });
    expectNear(both, [2, 4]);
  });
});
