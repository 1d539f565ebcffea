// OpenAI's own JavaScript client, unchanged. test_javascript_client.py starts its server.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { test } from 'node:test';

const { OpenAI } = createRequire(new URL('../../web/', import.meta.url))('openai');
const options = { baseURL: process.env.SERVER_URL, apiKey: 'sesame', maxRetries: 0 };
const client = new OpenAI(options);
const chat = client.chat.completions;

const messages = [{ role: 'user', content: 'Hello' }];
const greedy = { model: 'any', messages, temperature: 0, max_tokens: 24 };
const direct = { model: 'any', messages, reasoning_effort: 'none', seed: 1, max_tokens: 400 };
const schema = {
  type: 'object',
  properties: { city: { enum: ['Oslo', 'Lima'] } },
  required: ['city'],
  additionalProperties: false,
};
const contentOf = (reply) => reply.choices[0].message.content;

test('a stream, and its helper, join to the whole reply', async () => {
  const whole = await chat.create(greedy);
  assert.equal(whole.model, (await client.models.list()).data[0].id);
  let text = '';
  for await (const chunk of await chat.create({ ...greedy, stream: true })) {
    text += chunk.choices[0].delta.content ?? '';
  }
  assert.equal(text, contentOf(whole));
  const helper = chat.stream({ ...greedy, stream_options: { include_usage: true } });
  const joined = await helper.finalChatCompletion();
  assert.deepEqual([contentOf(joined), joined.usage.completion_tokens], [text, 24]);
});

test('concurrent requests get what lone ones do', async () => {
  const ask = async (seed) => contentOf(await chat.create({ ...greedy, temperature: 1, seed }));
  const together = await Promise.all([0, 1, 2, 3, 4, 5].map(ask));
  assert.equal(new Set(together).size, 6);
  for (const [seed, text] of together.entries()) assert.equal(await ask(seed), text);
});

test("a tool's round trip", async () => {
  const weather = { name: 'weather', parameters: schema, strict: true };
  const tools = [{ type: 'function', function: weather }];
  const forced = { tool_choice: { type: 'function', function: { name: 'weather' } } };
  const asking = { ...direct, tools, parallel_tool_calls: false };
  const stream = chat.stream({ ...asking, ...forced, stream_options: { include_usage: true } });
  const first = await stream.finalChatCompletion();
  const { message, finish_reason } = first.choices[0];
  const [call] = message.tool_calls;
  assert.deepEqual([finish_reason, call.function.name], ['tool_calls', 'weather']);
  assert.match(JSON.parse(call.function.arguments).city, /^(Oslo|Lima)$/);
  const result = { role: 'tool', tool_call_id: call.id, content: 'Rain' };
  const history = [...messages, message, result];
  const second = await chat.create({ ...asking, max_tokens: 4, messages: history });
  assert.ok(
    second.usage.prompt_tokens > first.usage.prompt_tokens + call.function.arguments.length,
  );
});

test("a schema's reply is parsed", async () => {
  const response_format = { type: 'json_schema', json_schema: { name: 'a', schema, strict: true } };
  const reply = await chat.parse({ ...direct, response_format });
  assert.match(reply.choices[0].message.parsed.city, /^(Oslo|Lima)$/);
});

test('choices, log-probabilities and text', async () => {
  const { choices } = await chat.create({ ...greedy, n: 2, logprobs: true, top_logprobs: 2 });
  assert.deepEqual(
    choices.map((choice) => choice.logprobs.content[0].top_logprobs.length),
    [2, 2],
  );
  const text = await client.completions.create({ model: 'any', prompt: 'One', max_tokens: 1 });
  assert.deepEqual([text.object, text.usage.completion_tokens], ['text_completion', 1]);
});

test('errors have their classes', async () => {
  await assert.rejects(chat.create({ ...greedy, top_p: 7 }), { status: 400, param: 'top_p' });
  const stranger = new OpenAI({ ...options, apiKey: 'wrong' });
  await assert.rejects(stranger.models.list(), OpenAI.AuthenticationError);
  const page = { headers: { Origin: 'https://app.example' } };
  await assert.rejects(client.models.list(page), OpenAI.PermissionDeniedError);
  await assert.rejects(client.embeddings.create({ model: 'any', input: '' }), OpenAI.NotFoundError);

  const endless = { ...greedy, n: 8, max_tokens: 1e6, ignore_eos: true, stream: true };
  const stream = await chat.create(endless);
  await assert.rejects(chat.create(greedy), OpenAI.RateLimitError);
  stream.controller.abort();
});
