// A lost device and a failed allocation, at each stage of a model's life and of attention.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { attention } from '../dist/index.js';
import { loadModel } from '../dist/model/index.js';
import { endlessQwen3, inRepository } from './support/checkpoints.js';
import { expectNear, refusal } from './support/expect.js';
import { strike } from './support/faulty-gpu.js';
import { node } from './support/hosts.js';
import { CPU, load, piecesOf } from './support/models.js';
import { counting, tensor } from './support/tensors.js';

const MODEL = endlessQwen3();
const GPU = { device: 'gpu' };
const EXACT = { kv: 'f32' };
const ERRORS = {
  allocation: refusal(/^out of (GPU )?memory/, 'memory'),
  loss: refusal(/^the GPU was lost/, 'device-lost'),
};
const HISTORY = [
  { role: 'user', content: 'a'.repeat(205) },
  { role: 'assistant', content: 'b' },
];

/** The reply crosses position 256, where the cache grows. */
const ask = (chat) => chat.send('Hi', { maxTokens: 24 });

async function chatOn(model) {
  return Object.assign(await model.chat(EXACT), { messages: HISTORY });
}

async function expectedIds(t) {
  const { ids, promptTokens } = await ask(await chatOn(await load(t, MODEL, CPU))).result;
  assert.ok(promptTokens < 250 && promptTokens + ids.length > 256, `${promptTokens} tokens`);
  return ids;
}

test('while a model loads, either is an error, or with auto a warning and the CPU', async (t) => {
  const counters = { allocation: strike('allocation'), loss: strike('loss') };
  await load(t, MODEL, GPU);
  const totals = { allocation: counters.allocation(), loss: counters.loss() };

  // The first buffer times a readback, the next ones hold weights, and the last is the MATCH gate's.
  for (const [fault, nth] of [
    ['allocation', 1],
    ['allocation', 5],
    ['allocation', totals.allocation],
    ['loss', 1],
  ]) {
    strike(fault, nth);
    await assert.rejects(loadModel(MODEL, GPU), ERRORS[fault], `${fault} ${nth}`);
  }
  for (const [fault, nth] of [
    ['allocation', 5],
    ['loss', totals.loss],
  ]) {
    strike(fault, nth);
    const warnings = [];
    const onWarning = (warning) => warnings.push(warning);
    const model = await load(t, MODEL, { device: 'auto', onWarning });
    assert.match(warnings.join(), ERRORS[fault].message);
    assert.equal(model.device.kind, 'cpu');
    assert.deepEqual((await ask(await chatOn(model)).result).ids, await expectedIds(t));
  }
});

test('any allocation of a reply may fail, and the chat then goes on', async (t) => {
  const expected = await expectedIds(t);
  const model = await load(t, MODEL, GPU);
  const stages = new Set();
  // Each round starts a new cache, and gets further.
  const chat = await chatOn(model);
  for (let nth = 1; ; nth++) {
    const allocations = strike('allocation', nth);
    const stream = ask(chat);
    let stage = 'prefill';
    const reading = async () => {
      for await (const { tokens } of stream) if (tokens > 0) stage = 'decode';
    };
    const error = await reading().catch((error) => error);
    if (allocations() < nth) {
      assert.ifError(error);
      assert.deepEqual((await stream.result).ids, expected);
      t.diagnostic(`${nth - 1} allocations`);
      break;
    }
    await assert.rejects(stream.result, ERRORS.allocation, `allocation ${nth}`);
    assert.equal(chat.messages, HISTORY);
    stages.add(stage);
  }
  assert.deepEqual([...stages], ['prefill', 'decode']);
});

test('a device lost in prefill or decode is an error, and the conversation is kept', async (t) => {
  for (const nth of [1, 20]) {
    const model = await load(t, MODEL, GPU);
    const chat = await chatOn(model);
    strike('loss', nth);
    const shown = [];
    await assert.rejects(async () => {
      for await (const piece of ask(chat)) shown.push(piece);
    }, ERRORS.loss);
    assert.equal(shown.length > 0, nth > 1);
    await assert.rejects(piecesOf(ask(chat)), ERRORS.loss);
    assert.equal(chat.messages, HISTORY);
    await assert.rejects(model.chatCompletion({ messages: HISTORY }, EXACT), ERRORS.loss);
  }
});

test('a failed allocation ends a completion, and a lost device all that are under way', async (t) => {
  const model = await load(t, MODEL, GPU);
  const messages = [...HISTORY, { role: 'user', content: 'Hi' }];
  const complete = (fields) => model.chatCompletion({ messages, ...fields }, EXACT);
  strike('allocation', 1);
  await assert.rejects(complete({ max_tokens: 2 }), ERRORS.allocation);
  assert.equal((await complete({ max_tokens: 2 })).usage.completion_tokens, 2);
  const chunks = await complete({ stream: true });
  strike('loss', 1);
  const works = [piecesOf(chunks), complete()];
  await Promise.all(works.map((work) => assert.rejects(work, ERRORS.loss)));
});

test('the command loads the model again, and keeps the conversation', async () => {
  const command = [inRepository('web/dist/cli/main.js'), 'chat', `--model=${MODEL}`, '--kv=f32'];
  const input = '/max 2\nOne\n/max 60\nTwo\n';
  const sound = await node.run([...command, '--device=cpu'], { input });
  const faulty = ['--import', import.meta.resolve('./support/faulty-gpu.js'), ...command];
  const { status, stdout, stderr } = await node.run(faulty, {
    input,
    env: { GPU_FAULT: 'loss 100' },
  });
  assert.equal(status, 0, stderr);
  assert.match(stderr, /\[2 tokens.*\nWarning: the GPU was lost[^]*MATCH.*\n\[60 tokens/);
  const second = sound.stdout.slice(-40);
  assert.ok(second.length === 40 && stdout.endsWith(second), stdout);
});

test('attention survives the failure of any of its allocations, and the loss of its device', async () => {
  const [q, kv] = [tensor([1, 1, 2, 1]), tensor([1, 1, 5, 1], counting(5, 1))];
  const attend = () => attention(q, kv, kv, { causal: true });
  for (let nth = 1; ; nth++) {
    // Each round has a new device, which has yet to make the buffers that it will keep.
    strike('loss', 1);
    await assert.rejects(attend(), ERRORS.loss);
    const allocations = strike('allocation', nth);
    const result = attend();
    await Promise.allSettled([result]);
    if (allocations() < nth) {
      assert.ok(nth > 5, `${nth - 1} allocations`);
      return expectNear(await result, [2.5, 3]);
    }
    await assert.rejects(result, ERRORS.allocation);
    expectNear(await attend(), [2.5, 3]);
  }
});
