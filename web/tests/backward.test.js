// flashmoon/backward: on wasm SIMD and WebGPU, and on a caller's buffers.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  GpuAttentionBackward,
  attentionBackward,
  referenceAttentionBackward,
} from '../dist/backward.js';
import { requestDevice } from '../dist/gpu/adapter.js';
import { GpuAttention, attention, referenceAttention } from '../dist/index.js';
import { randomProblem } from './support/attention-problems.js';
import { download, openDevice, submit, upload } from './support/dawn.js';
import { expectNear, refusal } from './support/expect.js';
import { deno } from './support/hosts.js';
import { counting, random, tensor, valuesOf } from './support/tensors.js';

const zerosLike = ({ shape }) => tensor(shape, 0);
const roomFor = ({ q, k, v }) => ({ dq: zerosLike(q), dk: zerosLike(k), dv: zerosLike(v) });
const mapped = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

function smallProblem(dtype) {
  const [q, dout] = [1, 2].map((seed) => random([1, 2, 20, 8], seed, dtype));
  const [k, v] = [3, 4].map((seed) => random([1, 1, 50, 8], seed, dtype));
  return { q, k, v, dout };
}

function expectGradients(actual, expected, tolerance = 2e-5) {
  assert.deepEqual(Object.keys(actual), Object.keys(expected));
  const largest = Math.max(...Object.values(expected).flatMap(valuesOf).map(Math.abs));
  for (const [name, wanted] of Object.entries(expected)) {
    expectNear(valuesOf(actual[name]), valuesOf(wanted), tolerance * largest);
  }
}

async function checkProblem({ q, k, v, dout }, options, settings, tolerance) {
  const out = zerosLike(dout);
  const { lse } = await attention(q, k, v, { ...options, device: 'cpu', out, returnLse: true });
  const gradients = roomFor({ q, k, v });
  if (options.sinks) gradients.dsinks = zerosLike(options.sinks);
  const inputs = { q, k, v, out, lse, dout };
  assert.equal(await attentionBackward(inputs, { ...options, ...settings, gradients }), gradients);
  expectGradients(gradients, await referenceAttentionBackward(inputs, options), tolerance);
}

test("the oracle's gradients are the slopes of the forward pass", async () => {
  const inputs = smallProblem('f64');
  const options = { causal: true, softcap: 3, dropout: 0.3, seed: 5 };
  const gradients = await referenceAttentionBackward(inputs, options);
  const loss = async () => {
    const out = await referenceAttention(inputs.q, inputs.k, inputs.v, options);
    return out.data.reduce((sum, value, i) => sum + value * inputs.dout.data[i], 0);
  };
  for (const name of ['q', 'k', 'v']) {
    const before = await loss();
    inputs[name].data[13] += 1e-7;
    expectNear([((await loss()) - before) / 1e-7], [gradients[`d${name}`].data[13]], 1e-5);
  }
});

for (const [backend, settings, seeds] of [
  ['one thread', { device: 'cpu', threads: 1 }, counting(40)],
  ['three threads', { device: 'cpu', threads: 3 }, counting(20, 100)],
  ['WebGPU', { device: 'gpu' }, counting(2, 200)],
]) {
  test(`random problems match the oracle on ${backend}`, async () => {
    for (const seed of seeds) {
      const { q, k, v, out, options } = randomProblem(seed);
      const dropout = seed % 2 === 0 ? { dropout: 0.2, seed: 2 ** 50 + seed } : {};
      const inputs = { q, k, v, dout: random(out.shape, seed) };
      await assert.doesNotReject(
        checkProblem(inputs, { ...options, ...dropout }, settings),
        `seed ${seed}`,
      );
    }
  });
}

test("Dawn's matrix units give the gradients", async (t) => {
  const device = await requestDevice('gpu');
  t.after(() => device.destroy());
  const fast = { device, precision: 'fast', onWarning: assert.fail };
  await checkProblem(smallProblem('f16'), { causal: true }, fast, 2 ** -9);
});

test('new gradients are like their tensors, in Deno too', async () => {
  const gradients = await deno.evaluate(
    async (_, url) => {
      const { attentionBackward } = await import(url);
      const one = (value) => ({ data: Float32Array.of(value), shape: [1, 1, 1, 1] });
      const [q, out, lse] = [one(0), one(3), { ...one(0), shape: [1, 1, 1] }];
      const v = { data: Uint16Array.of(0x4040), dtype: 'bf16', shape: out.shape };
      const all = await attentionBackward(
        { q, k: q, v, out, lse, dout: one(2) },
        { device: 'cpu' },
      );
      return Object.entries(all).map(([name, { data, dtype }]) => [name, dtype, data[0]]);
    },
    new URL('../dist/backward.js', import.meta.url).href,
  );
  assert.deepEqual(gradients, [
    ['dq', 'f32', 0],
    ['dk', 'f32', 0],
    ['dv', 'bf16', 0x4000],
  ]);
});

test('prepared passes drop other weights when the step changes', async (t) => {
  const device = await openDevice();
  t.after(() => device.destroy());
  const host = smallProblem('f32');
  const results = { out: zerosLike(host.dout), lse: tensor([1, 2, 20], 0) };
  const inputs = mapped({ ...host, ...results }, (each) => upload(device, each));
  const gradients = mapped(roomFor(host), (each) => upload(device, each));
  const options = { dropout: 0.5, seed: 9, step: upload(device, tensor([1], 0, 'i32')) };
  const { q, k, v, out, lse } = inputs;
  const passes = [
    (await GpuAttention.create(device)).prepare(q, k, v, { ...options, out, lse }),
    (await GpuAttentionBackward.create(device)).prepare(inputs, { ...options, gradients }),
  ];
  for (const step of [tensor([1], 1, 'i32'), tensor([1], 2, 'i32')]) {
    device.queue.writeBuffer(options.step.data, 0, step.data);
    submit(device, (encoder) => passes.forEach((pass) => pass.record(encoder)));
    const actual = roomFor(host);
    for (const name in actual) await download(device, gradients[name], actual[name]);
    expectGradients(actual, await referenceAttentionBackward(host, { ...options, step }));
  }
});

test('what has no gradients, and bad input, are refused by name', async () => {
  const x = tensor([1, 1, 1, 16]);
  const inputs = { q: x, k: x, v: x, out: x, lse: tensor([1, 1, 1]), dout: x };
  for (const [change, options, message] of [
    [{}, { pageTable: tensor([1, 1], 0, 'i32') }, /a paged cache/],
    [{ k: tensor(x.shape, 0, 'i8') }, { kScales: tensor([1]) }, /an 8-bit cache/],
    [{ lse: undefined }, {}, /inputs\.lse/],
    [{ dOut: x }, {}, /dOut/],
    [{}, { dropout: 0.1 }, /needs a seed/],
    [{}, { dropout: 0.1, seed: -1 }, /seed must be an integer that is not negative/],
  ]) {
    const call = attentionBackward({ ...inputs, ...change }, { ...options, device: 'cpu' });
    await assert.rejects(call, refusal(message));
  }
});
