// Repeating work leaves nothing more behind than doing it once.
import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { test } from 'node:test';
import { attentionCore } from '../dist/core/attention-core.js';
import { attention } from '../dist/index.js';
import { inspectModel, loadModel } from '../dist/model/index.js';
import { endlessQwen3, golden, temporaryFolder } from './support/checkpoints.js';
import { PLAIN, WITH_CALL, WITH_SCHEMA } from './support/completion-cases.js';
import { liveBuffers } from './support/faulty-gpu.js';
import { cancellingAt, loadHere } from './support/in-this-thread.js';
import { counting, tensor } from './support/tensors.js';

function holdingsOf(core) {
  const { values, freeHandles } = core.values;
  return {
    heapBytes: core.callSync('memory_in_use', {}).heapBytes,
    handles: values.length - freeHandles.length,
    calls: core.unsettled.size,
    gpuBuffers: liveBuffers(),
  };
}

/** The first round fills the caches. */
async function assertLevel(core, rounds, work) {
  await work();
  const first = holdingsOf(core);
  for (let round = 1; round < rounds; round++) await work();
  assert.deepEqual(holdingsOf(core), first);
}

for (const [device, shapes] of [
  ['cpu', 200],
  ['gpu', 12],
]) {
  // The rounds copy several times the heap's size into it.
  test(`attention of changing shapes, and refusals, on the ${device}`, async () =>
    assertLevel(await attentionCore(), 5, async () => {
      for (const i of counting(shapes)) {
        const keys = (device === 'cpu' ? 500 : 10_000) + i;
        const [q, kv] = [tensor([1, 2, 1 + (i % 2), 16]), tensor([1, 1, keys, 16])];
        await attention(q, kv, kv, { device, threads: 1, kvLengths: [i], returnLse: true });
        await assert.rejects(attention(q, kv, kv, { device, softcap: 0 }), { code: 'invalid' });
      }
    }));

  test(`chats that fill their context, fail and end, on the ${device}`, async (t) => {
    const { core, open } = await loadHere(t, endlessQwen3(), device);
    await assertLevel(core, 3, async () => {
      const chat = open('chat', { kv: 'f32', context: 64 });
      const send = (text, messages) =>
        chat.write({ text, messages, options: { maxTokens: 3 } }, cancellingAt());
      const messages = [];
      for (const turn of counting(5)) {
        const { reply, added } = await send(`Turn ${turn}`, messages);
        messages.splice(0, reply.droppedMessages);
        messages.push(...added);
      }
      assert.ok(messages.length < 10);
      await assert.rejects(send('x'.repeat(64), messages), { code: 'invalid' });
      chat.dispose();
    });
  });
}

test('completions that end, are refused, are cancelled and change their options', async (t) => {
  const { core, complete } = await loadHere(t, golden('tools'), 'cpu');
  const endless = { messages: PLAIN.messages, ignore_eos: true, n: 4, stream: true };
  await assertLevel(core, 4, async () => {
    for (const context of [4096, 2048]) {
      const ask = (request, nth) => complete(request, cancellingAt(nth), { context });
      await Promise.all([ask(WITH_SCHEMA), ask(WITH_CALL), ask(WITH_CALL, 3)]);
      await assert.rejects(ask({ ...PLAIN, n: 0 }), { param: 'n' });
      for (const nth of counting(20, 1)) assert.equal(await ask(endless, nth), undefined);
    }
  });
});

test('loads that end well or badly leave no worker, and no listener on their signal', async () => {
  const workers = [];
  process.on('worker', (worker) => workers.push(worker));
  const { signal } = new AbortController();
  const options = { device: 'cpu', signal };
  await inspectModel(golden('qwen3'), options);
  await assert.rejects(loadModel(temporaryFolder(), options), { code: 'invalid' });
  const model = await loadModel(golden('qwen3'), options);
  const chat = await model.chat();
  await chat.send('Hi', { signal, maxTokens: 2 }).result;
  await assert.rejects(chat.send('Hi', { signal, maxTokens: 0 }).result, { code: 'invalid' });
  await model.chatCompletion(PLAIN, { signal });
  await assert.rejects(model.chatCompletion({ stream: true }, { signal }), { code: 'invalid' });
  await model.dispose();
  assert.deepEqual(
    workers.map(({ threadId }) => threadId),
    [-1, -1, -1],
  );
  assert.deepEqual(getEventListeners(signal, 'abort'), []);
});
