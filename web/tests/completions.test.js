// Requests in OpenAI's shape. The native tests check their rules; these, their way through a worker.
import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { cpSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { loadModel } from '../dist/model/index.js';
import { IN_CHROMIUM, launchChromium, serveFolder } from './support/browser.js';
import { endlessQwen3, golden, inRepository, temporaryFolder } from './support/checkpoints.js';
import { FOLLOWED, PLAIN, WITH_SCHEMA, followGrammars } from './support/completion-cases.js';
import { refusal } from './support/expect.js';
import { deno } from './support/hosts.js';
import { CPU, load, piecesOf } from './support/models.js';

const ENDLESS = { messages: PLAIN.messages, ignore_eos: true };
const asking = (content, fields) => ({
  ...PLAIN,
  messages: [{ role: 'user', content }],
  ...fields,
});
const contentOf = ({ choices }) => choices[0].message.content;

describe('a completion', () => {
  const folder = endlessQwen3();
  let model;
  before(async () => (model = await loadModel(folder, CPU)));
  after(() => model.dispose());

  test("is a chat's reply, whole or in chunks", async () => {
    const reply = await (await model.chat()).send('Zoë 🦙', { maxTokens: 20 }).result;
    const request = asking('Zoë 🦙', { max_tokens: 20, stream_options: { include_usage: true } });
    const whole = await model.chatCompletion(request);
    assert.deepEqual([whole.object, whole.model], ['chat.completion', folder]);
    assert.deepEqual(whole.choices[0].message, { role: 'assistant', content: reply.text });
    assert.equal(whole.usage.total_tokens, reply.promptTokens + 20);

    const chunks = await piecesOf(await model.chatCompletion({ ...request, stream: true }));
    const choices = chunks.flatMap((chunk) => chunk.choices);
    assert.equal(choices.map(({ delta }) => delta.content).join(''), reply.text);
    assert.deepEqual(
      [choices[0].delta.role, choices.at(-1).finish_reason],
      ['assistant', 'length'],
    );
    assert.equal(chunks.at(-1).usage.completion_tokens, 20);
    assert.equal(new Set([whole, ...chunks].map(({ id }) => id)).size, 2);
  });

  test("of texts is a sequence's", async () => {
    const { text } = await (await model.sequence()).generate([5, 6], { maxTokens: 16 }).result;
    const { object, choices } = await model.textCompletion({ prompt: ['Hi', [5, 6]] });
    assert.deepEqual([object, choices.length, choices[1].text], ['text_completion', 2, text]);
    const chunks = await piecesOf(await model.textCompletion({ prompt: [5, 6], stream: true }));
    assert.equal(chunks.map((chunk) => chunk.choices[0].text).join(''), text);
  });

  test('has a random seed, unless it is given one', async () => {
    const draw = async (seed) =>
      contentOf(await model.chatCompletion({ ...PLAIN, temperature: 9, max_tokens: 30, seed }));
    assert.notEqual(await draw(), await draw());
    assert.equal(await draw(2 ** 53 - 1), await draw(2 ** 53 - 1));
  });

  test('finds the cache of the request before, and of a chat with its options', async () => {
    const text = 'Be kind. '.repeat(20);
    const cached = async (options) =>
      (await model.chatCompletion(asking(text), options)).usage.prompt_tokens_details.cached_tokens;
    assert.equal(await cached({ kv: 'q8' }), 0);
    assert.ok((await cached({ kv: 'q8' })) > text.length);
    await (await model.chat({ kv: 'f32' })).send(text, { maxTokens: 1 }).result;
    assert.ok((await cached({ kv: 'f32' })) >= 128);
  });

  test('is answered while another goes on, which ends with its loop', async () => {
    const alone = contentOf(await model.chatCompletion(asking('Two')));
    for await (const chunk of await model.chatCompletion({ ...ENDLESS, stream: true })) {
      assert.equal(chunk.choices[0].finish_reason, null);
      const together = await Promise.all([1, 2, 3].map(() => model.chatCompletion(asking('Two'))));
      assert.deepEqual(together.map(contentOf), [alone, alone, alone]);
      break;
    }
  });

  test("ends with its signal's reason: before it starts, as it runs, and in its loop", async () => {
    const reason = new Error('enough');
    const isReason = (error) => error === reason;
    for (const stream of [false, true]) {
      const ask = (signal) => model.chatCompletion({ ...ENDLESS, stream }, { signal });
      await assert.rejects(ask(AbortSignal.abort(reason)), isReason);
      const stop = new AbortController();
      const asked = ask(stop.signal);
      await model.chatCompletion(PLAIN);
      stop.abort(reason);
      await assert.rejects(async () => (await asked)[Symbol.asyncIterator]().next(), isReason);
      assert.deepEqual(getEventListeners(stop.signal, 'abort'), []);
    }
  });

  test('is refused before any chunk, with the field as it was spelt', async () => {
    for (const stream of [false, true]) {
      await assert.rejects(model.chatCompletion({ ...PLAIN, stream, top_p: 2 }), {
        ...refusal(/^top_p is 2/),
        param: 'top_p',
        requestCode: 'invalid_value',
        reason: undefined,
      });
    }
    await assert.rejects(model.textCompletion({ prompt: 'x'.repeat(99) }, { context: 64 }), {
      param: 'prompt',
      requestCode: 'context_length_exceeded',
    });
    await assert.rejects(model.chatCompletion(), refusal(/must be an object/));
    await assert.rejects(model.chatCompletion({ ...PLAIN, seed: 1n }), refusal(/not JSON.*BigInt/));
    await assert.rejects(
      model.chatCompletion(PLAIN, { stream: true }),
      refusal(/'stream'.*signal/),
    );
    await assert.rejects(model.chatCompletion(PLAIN, { kv: 'q4' }), refusal(/kv/));
  });

  test('takes half of a surrogate pair, as a chat does', async () => {
    const [half, replaced] = ['🦙'[0], '\uFFFD'].map((text) => model.chatCompletion(asking(text)));
    assert.equal(contentOf(await half), contentOf(await replaced));
  });
});

test('dispose rejects the requests under way, and later ones', async (t) => {
  const model = await load(t, endlessQwen3());
  const chunks = await model.chatCompletion({ ...ENDLESS, stream: true });
  const works = [piecesOf(chunks), model.chatCompletion(ENDLESS)];
  const rejected = works.map((work) => assert.rejects(work, { code: 'disposed' }));
  await Promise.all([model.dispose(), ...rejected]);
  await assert.rejects(model.textCompletion({ prompt: 'Hi' }), { code: 'disposed' });
});

describe('grammars', () => {
  const TOOLS = golden('tools');

  test('work in Node, which reads their module only when it needs it', async (t) => {
    const copy = temporaryFolder();
    cpSync(inRepository('web/dist'), copy, { recursive: true });
    writeFileSync(join(copy, 'package.json'), '{ "type": "module" }');
    const [module, hidden] = [join(copy, 'wasm/grammar.wasm'), join(copy, 'hidden')];
    renameSync(module, hidden);

    const library = await import(pathToFileURL(join(copy, 'model/index.js')));
    const model = await library.loadModel(TOOLS, CPU);
    t.after(() => model.dispose());
    assert.ok((await model.chatCompletion(PLAIN)).usage.completion_tokens > 0);
    await assert.rejects(model.chatCompletion(WITH_SCHEMA), refusal(/grammar\.wasm/, 'setup'));
    renameSync(hidden, module);
    const both = await Promise.all([followGrammars(model), followGrammars(model)]);
    assert.deepEqual(both, [FOLLOWED, FOLLOWED]);

    const json_schema = { name: 'odd', schema: { type: 'string', pattern: '(a)\\1' } };
    const response_format = { type: 'json_schema', json_schema };
    await assert.rejects(model.chatCompletion({ ...PLAIN, response_format }), {
      code: 'invalid',
      requestCode: 'invalid_json_schema',
    });
  });

  test('work in Deno', async () => {
    const follow = async ({ loadModel }, [cases, folder]) =>
      (await import(cases)).followGrammars(await loadModel(folder, { device: 'cpu' }));
    const cases = import.meta.resolve('./support/completion-cases.js');
    assert.deepEqual(await deno.evaluate(follow, [cases, TOOLS]), FOLLOWED);
  });

  test('work in Chromium, which fetches their module once it needs it', IN_CHROMIUM, async (t) => {
    const csp = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self'";
    const host = await serveFolder(inRepository(''), { csp });
    const browser = await launchChromium();
    t.after(() => Promise.all([browser.close(), host.close()]));
    const fetches = () => host.paths.filter((path) => path.endsWith('/grammar.wasm')).length;

    const page = await browser.newPage();
    await page.goto(`${host.url}/web/tests/support/blank.html`);
    const model = await page.evaluateHandle(async (request) => {
      const { loadModel } = await import('/web/dist/model/index.js');
      const model = await loadModel('/tests/model/golden/tools/', { device: 'cpu' });
      await model.chatCompletion(request);
      return model;
    }, PLAIN);
    assert.equal(fetches(), 0);
    const follow = async (model) => (await import('./completion-cases.js')).followGrammars(model);
    assert.deepEqual(await model.evaluate(follow), FOLLOWED);
    assert.equal(fetches(), 1);
  });
});
