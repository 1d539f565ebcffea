// The kernels on matrix units, as Dawn compiles them.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { requestDevice } from '../dist/gpu/adapter.js';
import { matrixUnitsOf } from '../dist/gpu/matrix-units.js';
import { GpuAttention, attention } from '../dist/index.js';
import { GpuKernels, runReferenceOp } from '../dist/kernels.js';
import { loadModel } from '../dist/model/index.js';
import { defineAttention } from './support/attention-definition.js';
import { randomProblem } from './support/attention-problems.js';
import { golden } from './support/checkpoints.js';
import { download, submit, upload } from './support/dawn.js';
import { expectNear, refusal } from './support/expect.js';
import { random, tensor, valuesOf } from './support/tensors.js';

/** For unit-normal tensors: a few steps of f16, for the weights and for each f32 operand. */
const ROUNDED = 4 * 2 ** -10;
const FAST = { precision: 'fast', onWarning: assert.fail };

const device = await requestDevice('gpu');
after(() => device.destroy());
const skip = !matrixUnitsOf(device) && !process.env.CI && 'the adapter has no matrix units';

function expectRounded(actual, expected) {
  expectNear(actual, expected, ROUNDED);
  assert.throws(() => expectNear(actual, expected), /should be/, 'nothing was rounded');
}

/** The scores rise along the keys, more steeply in some rows, and V is beyond f16's range. */
function risingProblem() {
  const q = tensor([1, 2, 20, 8], (i) => (Math.floor(i / 8) % 5) / 4, 'f16');
  const k = tensor([1, 1, 90, 8], (i) => Math.floor(i / 8) / 10, 'f16');
  const v = valuesOf(random([1, 1, 90, 8], 3)).map((value) => value * 1e6);
  return [q, k, tensor(k.shape, v, 'bf16')];
}

const inMillions = (values) => values.map((value) => value / 1e6);

test('a precision that does not exist is refused', async () => {
  const x = tensor([1, 1, 1, 1]);
  const refused = refusal(/precision is 'half', but must be auto, exact or fast/);
  await assert.rejects(attention(x, x, x, { device: 'cpu', precision: 'half' }), refused);
});

describe('on matrix units', { skip }, () => {
  test('attention matches its definition on random problems', async () => {
    for (let seed = 1, count = 0; count < Number(process.env.FLASHMOON_SWEEP ?? 1); seed++) {
      const { q, k, v, out, options } = randomProblem(seed);
      const hasManyRows = (q.shape[1] / k.shape[1]) * q.shape[2] > 16;
      if (!hasManyRows || q.shape[3] > 20) continue;
      count++;
      await attention(q, k, v, { ...options, ...FAST, out, device });
      expectNear(out, defineAttention(q, k, v, options).out, ROUNDED);
    }
  });

  test('a few rows read a long cache of 8 bits through a mask', async () => {
    const q = random([1, 16, 1, 16], 1, 'f16');
    const levels = tensor([1, 1, 4000, 16], (i) => ((i * 37) % 256) - 128, 'i8');
    const scales = tensor([1, 1, 4000, 1], (key) => (1 + (key % 3)) / 256);
    const mask = tensor([4000], (key) => (key % 700 < 450 ? 0 : -Infinity));
    const options = { kScales: scales, vScales: scales, mask };
    const out = tensor(q.shape);
    await attention(q, levels, levels, { ...options, ...FAST, out, device });
    const expected = tensor(q.shape);
    await attention(q, levels, levels, { ...options, out: expected, device: 'cpu' });
    expectRounded(valuesOf(out), valuesOf(expected));
  });

  test("attention is recorded for a caller's buffers, and follows rising scores", async () => {
    const inputs = risingProblem();
    const flash = await GpuAttention.create(device, FAST);
    const out = upload(device, tensor(inputs[0].shape));
    const resident = inputs.map((each) => upload(device, each));
    submit(device, flash.prepare(...resident, { out, causal: true, precision: 'fast' }).record);
    expectRounded(
      inMillions(valuesOf(await download(device, out, tensor(out.shape)))),
      inMillions(defineAttention(...inputs, { causal: true }).out),
    );
  });

  test("a linear op is recorded for a caller's buffers", async () => {
    const x = random([9, 40], 1);
    const weight = tensor([20, 40], (i) => Math.sin(i) / 5, 'bf16');
    const expected = tensor([9, 20]);
    await runReferenceOp({ op: 'linear', out: expected, x, weight });
    const kernels = await GpuKernels.create(device, FAST);
    const [out, ...inputs] = [tensor([9, 20]), x, weight].map((each) => upload(device, each));
    const op = { op: 'linear', out, x: inputs[0], weight: inputs[1], precision: 'fast' };
    submit(device, kernels.prepare(op).record);
    expectRounded(await download(device, out, tensor([9, 20])), expected);
  });

  test("a model's log-probabilities move, but only a little", async (t) => {
    const model = await loadModel(golden('qwen3'), { device: 'gpu', onWarning: assert.fail });
    t.after(() => model.dispose());
    const logprobsAt = async (precision) => {
      const sequence = await model.sequence({ precision });
      const options = { maxTokens: 3, temperature: 0, logprobs: true };
      return (await sequence.generate('A prompt of some twenty tokens', options).result).logprobs;
    };
    const [fast, exact] = [await logprobsAt('fast'), await logprobsAt('exact')];
    expectNear(fast, exact, 0.02);
    assert.notDeepEqual(fast, exact);
  });

  test('units that do not compile are given up, with a warning', async (t) => {
    const broken = await requestDevice('gpu');
    t.after(() => broken.destroy());
    const compile = broken.createShaderModule.bind(broken);
    broken.createShaderModule = ({ code }) =>
      compile({ code: code.replace('subgroupMatrixMultiplyAccumulate', 'unheard_of') });
    const warnings = [];
    const options = { precision: 'fast', onWarning: (warning) => warnings.push(warning) };
    const x = random([1, 1, 20, 8], 1);
    for (let call = 0; call < 2; call++) {
      const out = await attention(x, x, x, { ...options, device: broken });
      expectNear(out, defineAttention(x, x, x, {}).out);
    }
    assert.equal(warnings.length, 1);
    await GpuAttention.create(broken, options);
    assert.match(warnings[1], /matrix units .* will not be used/);
  });
});
