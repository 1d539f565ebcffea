// A conversation with a model in its worker.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { loadModel } from '../dist/model/index.js';
import { endlessQwen3 } from './support/checkpoints.js';
import { refusal } from './support/expect.js';
import { CPU, piecesOf, textOf } from './support/models.js';

describe('a chat', () => {
  let model;
  before(async () => (model = await loadModel(endlessQwen3(), CPU)));
  after(() => model.dispose());

  test('streams the text that it keeps', async () => {
    const chat = await model.chat();
    const stream = chat.send('Zoë 🦙', { maxTokens: 40 });
    const pieces = await piecesOf(stream);
    const reply = await stream.result;
    assert.ok(pieces.length > 1);
    assert.equal(textOf(pieces), reply.text);
    assert.equal(reply.text, await model.tokenizer.decode(reply.ids));
    assert.deepEqual([reply.ids.length, reply.finishReason], [40, 'length']);
    assert.deepEqual(chat.messages, [
      { role: 'user', content: 'Zoë 🦙' },
      { role: 'assistant', content: reply.text },
    ]);
  });

  test('reuses its cache in a second turn, and matches a cold run', async () => {
    const [warm, cold] = [await model.chat({ kv: 'f32' }), await model.chat({ kv: 'f32' })];
    const first = await warm.send('Hi', { maxTokens: 10 }).result;
    cold.messages = structuredClone(warm.messages);
    const second = await warm.send('More', { maxTokens: 10 }).result;
    const again = await cold.send('More', { maxTokens: 10 }).result;
    assert.ok(second.reusedTokens >= first.promptTokens);
    assert.equal(again.reusedTokens, 0);
    assert.deepEqual(second.ids, again.ids);
  });

  test('marks thoughts, and closes one that was cut short', async () => {
    const chat = await model.chat();
    assert.ok(chat.canSwitchThinking);
    for (const thinking of [true, false]) {
      chat.thinking = thinking;
      const pieces = await piecesOf(chat.send('Hi', { maxTokens: 5 }));
      assert.equal(pieces[0].thinking, thinking);
      assert.equal(chat.messages.at(-1).content.endsWith('</think>\n\n'), thinking);
    }
  });

  test('drops its oldest turns, and is unchanged by a message that cannot fit', async () => {
    const chat = await model.chat({ context: 120 });
    chat.messages = [
      { role: 'system', content: 'Be kind.' },
      { role: 'user', content: 'first' },
      { role: 'assistant', content: 'a'.repeat(40) },
      { role: 'user', content: 'second' },
      { role: 'assistant', content: 'b' },
    ];
    assert.equal((await chat.send('third', { maxTokens: 20 }).result).droppedMessages, 2);
    const kept = structuredClone(chat.messages);
    assert.deepEqual([kept[0].content, kept[1].content], ['Be kind.', 'second']);
    await assert.rejects(piecesOf(chat.send('x'.repeat(200))), refusal(/context of 120/));
    assert.deepEqual(chat.messages, kept);
  });

  test('is cancelled by a signal, and keeps the text so far', async () => {
    const chat = await model.chat();
    const stop = new AbortController();
    const stream = chat.send('Hi', { signal: stop.signal });
    let shown = '';
    for await (const { text } of stream) {
      shown += text;
      stop.abort();
    }
    assert.equal((await stream.result).finishReason, 'cancelled');
    assert.equal(chat.messages.at(-1).content, shown);
  });

  test('is cancelled by a signal that came first', async () => {
    const chat = await model.chat();
    const reply = await chat.send('Hi', { signal: AbortSignal.abort() }).result;
    assert.deepEqual([reply.finishReason, reply.text], ['cancelled', '']);
  });

  test('tells how much of a long prompt it has read', async () => {
    const chat = await model.chat();
    const seen = [];
    const options = { maxTokens: 1, onPrompt: (progress) => seen.push(progress) };
    const { promptTokens: totalTokens } = await chat.send('1'.repeat(600), options).result;
    const expected = [0, 256, 512, totalTokens].map((tokens) => ({ tokens, totalTokens }));
    assert.deepEqual(seen.splice(0), expected);
    const { reusedTokens } = await chat.send('More', options).result;
    assert.equal(seen[0].tokens, reusedTokens);
    await assert.rejects(chat.send('Hi', { onPrompt: true }).result, refusal(/must be a function/));
  });

  test('stops writing when a callback throws', async () => {
    const chat = await model.chat();
    const onPrompt = () => assert.fail('from the callback');
    await assert.rejects(chat.send('Hi', { onPrompt }).result, /from the callback/);
    await chat.send('Hi', { maxTokens: 1 }).result;
    assert.equal(chat.messages.length, 2);
  });

  test('keeps a turn that got no reply, unless it is told not to', async () => {
    for (const keepUnanswered of [true, false]) {
      const chat = await model.chat();
      if (!keepUnanswered) chat.keepUnanswered = false;
      const stop = new AbortController();
      const options = { signal: stop.signal, onPrompt: () => stop.abort() };
      const { ids, finishReason } = await chat.send('1'.repeat(100_000), options).result;
      assert.deepEqual([ids, finishReason], [[], 'cancelled']);
      assert.equal(chat.messages.length, keepUnanswered ? 2 : 0);
    }
  });

  test('ends an aborted message while the reply before it still goes on', async () => {
    const chat = await model.chat();
    const [stopFirst, stopSecond] = [new AbortController(), new AbortController()];
    const endless = chat.send('First', { signal: stopFirst.signal });
    const second = chat.send('Second', { signal: stopSecond.signal });
    const third = chat.send('Third', { maxTokens: 1 });
    stopSecond.abort();
    assert.deepEqual(await piecesOf(second), []);
    assert.equal((await second.result).finishReason, 'cancelled');
    const asked = ({ messages }) => messages.filter((_, i) => i % 2 === 0).map((m) => m.content);

    stopFirst.abort();
    await Promise.all([endless.result, third.result]);
    assert.deepEqual(asked(chat), ['First', 'Second', 'Third']);
  });

  test('keeps an aborted message out of a conversation that was started since', async () => {
    const chat = await model.chat();
    const stop = new AbortController();
    const [, second] = ['First', 'Second'].map((text) => chat.send(text, { signal: stop.signal }));
    stop.abort();
    await second.result;
    chat.messages = [];
    await chat.send('New', { maxTokens: 1 }).result;
    assert.deepEqual([chat.messages.length, chat.messages[0].content], [2, 'New']);
  });

  test('names an unknown option as it was typed', async () => {
    const chat = await model.chat();
    for (const key of ['window_left', 'max_tokens']) {
      const named = refusal(new RegExp(`has no property '${key}'`));
      await assert.rejects(chat.send('Hi', { [key]: 1 }).result, named);
      await assert.rejects(model.chat({ [key]: 1 }), named);
      await assert.rejects(model.tokenizer.encode('Hi', { [key]: 1 }), named);
      await assert.rejects(loadModel('someone/tiny', { [key]: 1 }), named);
    }
  });

  test('is cancelled by leaving the loop', async () => {
    const chat = await model.chat();
    const stream = chat.send('Hi');
    for await (const { tokens } of stream) if (tokens > 3) break;
    assert.equal((await stream.result).finishReason, 'cancelled');
    await chat.send('More', { maxTokens: 1 }).result;
    assert.equal(chat.messages.length, 4);
  });

  test('shares its model with another that is answering', async () => {
    const ask = async (text) => textOf(await piecesOf((await model.chat()).send(text, options)));
    const options = { maxTokens: 20 };
    const inTurn = [await ask('One'), await ask('Two')];
    assert.deepEqual(await Promise.all([ask('One'), ask('Two')]), inTurn);
  });

  test('answers while another goes on, from the pages that they have in common', async () => {
    const messages = [{ role: 'system', content: 'Be kind. '.repeat(20) }];
    const open = async () => Object.assign(await model.chat({ speculate: 'off' }), { messages });
    const [long, short] = [await open(), await open()];
    const [first, second] = [
      long.send('One', { maxTokens: 700, topP: 0.99, topLogprobs: 20 }),
      short.send('Two', { maxTokens: 2 }),
    ];
    const winner = await Promise.race([first.result, second.result]);
    assert.deepEqual([winner.ids.length, winner.reusedTokens], [2, 192]);
    assert.equal((await first.result).ids.length, 700);
  });

  test('takes biases and penalties, drafts, and reports the likeliest tokens', async () => {
    const sequence = await model.sequence({ kv: 'q8', speculate: 'on' });
    const write = (options) => sequence.generate('Hi', { maxTokens: 20, ...options }).result;
    const { ids, acceptedTokens, topLogprobs } = await write({
      logitBias: { 7: 50 },
      topLogprobs: 2,
    });
    assert.deepEqual([ids, topLogprobs[19].length], [Array(20).fill(7), 2]);
    assert.ok(acceptedTokens > 10 && topLogprobs[0][0].logprob > topLogprobs[0][1].logprob);
    const penalised = await write({ logitBias: new Map([[7, 50]]), presencePenalty: 90, minP: 1 });
    assert.equal(penalised.ids.lastIndexOf(7), 0);
    await assert.rejects(write({ logitBias: { seven: 1 } }), refusal(/logitBias/));
    for (const name of ['minP', 'presencePenalty', 'frequencyPenalty', 'topLogprobs']) {
      await assert.rejects(write({ [name]: 999 }), refusal(new RegExp(`^${name} is 999`)));
    }
    await assert.rejects(model.chat({ speculate: true }), refusal(/speculate/));
  });

  test('repeats with a seed, and ends before a stop text', async () => {
    const sample = async (options) =>
      (await model.chat()).send('Hi', { topK: 20, maxTokens: 60, ...options }).result;
    const { text } = await sample({ seed: 1 });
    assert.equal((await sample({ seed: 1 })).text, text);
    assert.notEqual((await sample({ seed: 2 })).text, text);
    const [letter] = text.match(/[a-z]/i);
    const stopped = await sample({ seed: 1, stop: [letter] });
    assert.deepEqual([stopped.text, stopped.finishReason], [text.split(letter)[0], 'stop']);
  });
});
