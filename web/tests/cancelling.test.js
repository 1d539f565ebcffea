// A reply may be cancelled at any chunk of its prompt and at any token.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { endlessQwen3 } from './support/checkpoints.js';
import './support/faulty-gpu.js';
import { cancellingAt, loadHere } from './support/in-this-thread.js';

const TOKENS = 6;

for (const device of ['cpu', 'gpu']) {
  test(`on the ${device}, the text so far is kept, and the cache stays right`, async (t) => {
    const { open } = await loadHere(t, endlessQwen3(), device);
    const options = { maxTokens: TOKENS, logprobs: true };
    const request = { text: 'Hello! '.repeat(75), messages: [], options };
    const first = open('chat', { kv: 'f32' });
    const { reply: whole } = await first.write(request, cancellingAt());
    first.dispose();

    const lengths = [];
    for (let nth = 1; lengths.at(-1) !== TOKENS; nth++) {
      const [chat, caller] = [open('chat', { kv: 'f32' }), cancellingAt(nth)];
      const { reply, added } = await chat.write(request, caller);
      lengths.push(reply.ids.length);
      assert.deepEqual(reply.ids, whole.ids.slice(0, reply.ids.length));
      assert.equal(reply.finishReason, reply.ids.length < TOKENS ? 'cancelled' : 'length');
      assert.deepEqual(
        added.map(({ content }) => content),
        [request.text, caller.text],
      );

      const { reply: again } = await chat.write(request, cancellingAt());
      assert.equal(again.reusedTokens > 0, nth > 1);
      assert.deepEqual(again.ids, whole.ids);
      assert.ok(again.logprobs.every((value, i) => Math.abs(value - whole.logprobs[i]) < 1e-4));
      chat.dispose();
    }
    assert.deepEqual(lengths.slice(-8), [0, 0, 1, 2, 3, 4, 5, 6]);
  });
}
