// flashmoon/model. What depends on the host runs in Node and in Deno, and the rest in this process.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { FlashmoonError } from '../dist/index.js';
import { inspectModel, loadModel } from '../dist/model/index.js';
import {
  alteredQwen3,
  dataFile,
  endlessQwen3,
  fullSizeQwen3,
  golden,
  paddedQwen3,
  readJson,
  temporaryFolder,
  wideQwen3,
} from './support/checkpoints.js';
import { startFakeHub } from './support/fake-hub.js';
import { hosts, node } from './support/hosts.js';

const CHECKPOINTS = ['qwen3', 'qwen2-sharded', 'qwen2-yarn', 'llama3'];
const CPU = { device: 'cpu' };

process.env.FLASHMOON_CACHE = temporaryFolder();

async function load(t, source, options) {
  const model = await loadModel(source, { ...CPU, ...options });
  t.after(() => model.dispose());
  return model;
}

async function serve(t, folder) {
  const hub = await startFakeHub({ 'someone/tiny': folder });
  t.after(() => hub.close());
  return hub;
}

async function piecesOf(stream) {
  const pieces = [];
  for await (const piece of stream) pieces.push(piece);
  return pieces;
}

const textOf = (pieces) => pieces.map(({ text }) => text).join('');

function failure(code, message) {
  return (error) => {
    assert.ok(error instanceof FlashmoonError, error);
    assert.match(error.message, message);
    assert.equal(error.code, code);
    return true;
  };
}

/** Runs in a host. */
async function continuePrompts({ loadModel }, { source, options, records }) {
  const model = await loadModel(source, options);
  const sequence = await model.sequence({ kv: 'f32' });
  const results = [];
  for (const { prompt_ids, repetition_penalty: repetitionPenalty, ids } of records) {
    const greedy = { temperature: 0, repetitionPenalty, maxTokens: ids.length, logprobs: true };
    results.push(await sequence.generate(prompt_ids, greedy).result);
  }
  await model.dispose();
  return { device: model.device, match: model.match, results };
}

async function assertGolden(host, source, options, records, tolerance = 2e-4) {
  const run = await host.evaluate(continuePrompts, { source, options, records });
  assert.equal(run.device.kind, options.device);
  if (options.device === 'gpu') assert.ok(run.match.error < run.match.tolerance);
  else assert.equal(run.match, undefined);
  records.forEach(({ ids, logprobs }, index) => {
    const result = run.results[index];
    assert.deepEqual(result.ids, ids);
    const error = Math.max(...logprobs.map((value, i) => Math.abs(value - result.logprobs[i])));
    assert.ok(error < tolerance, `the log-probabilities differ by ${error}`);
  });
}

const recordsOf = (name) => readJson(golden(name), 'expected.json');

for (const host of hosts) {
  describe(`in ${host.name}`, () => {
    for (const device of ['cpu', 'gpu']) {
      for (const name of CHECKPOINTS) {
        test(`${name} gives the tokens of transformers on the ${device}`, () =>
          assertGolden(host, golden(name), { device }, recordsOf(name)));
      }
    }

    for (const [weights, least, most] of [
      ['q8', 1e-4, 0.05],
      ['q4', 0.01, 1],
    ]) {
      test(`${weights} stays near the stored weights, and is the same on both devices`, async () => {
        const source = wideQwen3();
        const prompts = [[5], [7, 200], Array.from({ length: 29 }, (_, i) => 9 * i)];
        const records = prompts.map((ids) => ({ prompt_ids: ids, ids: [0] }));
        const run = async (options) =>
          (await host.evaluate(continuePrompts, { source, options, records })).results;
        const stored = await run(CPU);
        const quantized = await run({ ...CPU, weights });
        const change = Math.max(
          ...stored.map(({ logprobs }, i) => Math.abs(logprobs[0] - quantized[i].logprobs[0])),
        );
        assert.ok(change > least && change < most, `the log-probabilities moved by ${change}`);
        const expected = records.map((record, i) => ({ ...record, ...quantized[i] }));
        await assertGolden(host, source, { device: 'gpu', weights }, expected, 1e-3);
      });
    }

    test('tensors are found beyond offsets 2³¹ and 2³²', async () => {
      const folder = paddedQwen3();
      assert.ok(statSync(join(folder, 'model.safetensors')).size > 2 ** 32);
      await assertGolden(host, folder, CPU, recordsOf('qwen3'));
    });

    for (const device of ['cpu', 'gpu']) {
      test(`a stopped chat on the ${device} goes on, and needs no dispose to exit`, async () => {
        const reasons = await host.evaluate(
          async ({ loadModel }, { folder, device }) => {
            const chat = await (await loadModel(folder, { device })).chat();
            const stop = new AbortController();
            const stream = chat.send('One', { signal: stop.signal });
            for await (const { tokens } of stream) if (tokens > 3) stop.abort();
            const replies = [await stream.result, await chat.send('Two', { maxTokens: 3 }).result];
            return replies.map(({ finishReason }) => finishReason);
          },
          { folder: endlessQwen3(), device },
        );
        assert.deepEqual(reasons, ['cancelled', 'length']);
      });
    }

    test('a download is cached, listed and deleted', async (t) => {
      const hub = await serve(t, golden('qwen3'));
      const env = { HF_ENDPOINT: hub.url, FLASHMOON_CACHE: temporaryFolder() };
      const [empty, loaded, deleted] = await host.evaluate(
        async ({ loadModel, inspectModel, listCachedModels, deleteCachedModel }, id) => {
          const look = async () => ({
            cached: await listCachedModels(),
            ...(await inspectModel(id)),
          });
          const empty = await look();
          await (await loadModel(id, { device: 'cpu' })).dispose();
          const loaded = await look();
          await deleteCachedModel(id);
          return [empty, loaded, await look()];
        },
        'someone/tiny',
        { env },
      );
      assert.deepEqual(empty.cached, []);
      assert.ok(empty.downloadBytes > 0);
      assert.deepEqual(
        loaded.cached.map(({ source }) => source),
        ['someone/tiny'],
      );
      assert.ok(loaded.cached[0].bytes >= empty.downloadBytes);
      assert.equal(loaded.downloadBytes, 0);
      assert.deepEqual(deleted, empty);
    });
  });
}

describe('real sizes', () => {
  const smollm2 = dataFile('smollm2');
  test('SmolLM2 answers as in transformers', { skip: smollm2.skip }, () =>
    assertGolden(node, smollm2.path, CPU, [readJson(golden('smollm2.json'))], 2e-3),
  );

  const tokenizer = dataFile('qwen3');
  test(
    'Qwen3-0.6B streams to the GPU through a small heap',
    { skip: tokenizer.skip },
    async (t) => {
      const { heapBytes, gpuBytes } = await node.evaluate(async ({ loadModel }, folder) => {
        const model = await loadModel(folder, { device: 'gpu' });
        await model.chat();
        return model.memory();
      }, fullSizeQwen3(tokenizer.path));
      t.diagnostic(`${heapBytes} bytes of heap, ${gpuBytes} on the GPU`);
      assert.ok(heapBytes < 300e6);
      // The weights take 1.19 GB, and a second copy of the head would add 0.31.
      assert.ok(gpuBytes > 1.19e9 && gpuBytes < 1.5e9);
    },
  );

  test(
    'in q4 it takes a third of the memory, which is known beforehand',
    { skip: tokenizer.skip },
    async (t) => {
      const folder = fullSizeQwen3(tokenizer.path);
      const { weightBytes } = await inspectModel(folder, { weights: 'q4' });
      assert.equal(Math.ceil(weightBytes / 1e6), 428);
      const { heapBytes } = await (await load(t, folder, { weights: 'q4' })).memory();
      assert.ok(heapBytes > weightBytes && heapBytes < weightBytes + 300e6, `${heapBytes} bytes`);
    },
  );

  test('a model too large for the heap is refused, with the option that would fit', async () => {
    const larger = alteredQwen3({
      'config.json': { hidden_size: 2048, intermediate_size: 2 ** 18 },
    });
    await assert.rejects(
      loadModel(larger, CPU),
      failure(
        'memory',
        /needs 7\.0 GB, but this process can have 4\.3 GB; it would fit with `weights` set to q8 .* or q4/,
      ),
    );
    await assert.rejects(
      loadModel(larger, { ...CPU, weights: 'q5' }),
      failure('invalid', /weights.*'q8' or 'q4'/),
    );
  });

  test('of a 4 GB file, only the tensors that are needed are downloaded', async (t) => {
    const hub = await serve(t, paddedQwen3());
    await assertGolden(node, 'someone/tiny', { ...CPU, endpoint: hub.url }, recordsOf('qwen3'));
    const sent = hub.requests.reduce((sum, { bytes }) => sum + bytes, 0);
    assert.ok(sent < 50e6, `${sent} bytes were sent`);
  });
});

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
    assert.equal(reply.text, await model.decode(reply.ids));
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
    await assert.rejects(
      piecesOf(chat.send('x'.repeat(200))),
      failure('invalid', /context of 120/),
    );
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

describe('loading', () => {
  test('reports each phase in order, up to its total', async (t) => {
    const hub = await serve(t, golden('qwen2-sharded'));
    const reports = [];
    const options = { endpoint: hub.url, onProgress: (progress) => reports.push(progress) };
    const { downloadBytes } = await inspectModel('someone/tiny', { endpoint: hub.url });
    await load(t, 'someone/tiny', options);
    const [download, upload] = ['download', 'load'].map((name) =>
      reports.filter(({ phase }) => phase === name),
    );
    assert.deepEqual(reports, [...download, ...upload]);
    assert.equal(download.at(-1).totalBytes, downloadBytes);
    for (const phase of [download, upload]) {
      const counts = phase.map(({ bytes }) => bytes);
      assert.ok(counts.every((count, i) => count >= (counts[i - 1] ?? 0)));
      assert.equal(counts.at(-1), phase.at(-1).totalBytes);
    }
  });

  test("takes picked files, and the model's sampling, and warns of what it ignores", async (t) => {
    const sampling = { do_sample: true, temperature: 0.6, top_k: 20, min_p: 0.1 };
    const folder = alteredQwen3({ 'generation_config.json': sampling });
    const pick = (name) => new File([readFileSync(join(folder, name))], name);
    const warnings = [];
    const onWarning = (message) => warnings.push(message);
    const model = await load(t, readdirSync(folder).map(pick), { onWarning });
    const expected = { temperature: 0.6, topK: 20, topP: 1, repetitionPenalty: 1 };
    assert.deepEqual(model.defaultSampling, expected);
    assert.match(warnings.join(), /min_p/);
  });

  test("ends with its signal's reason, even while the server is silent", async (t) => {
    const hub = await serve(t, golden('qwen3'));
    const stop = new AbortController();
    const reason = new Error('enough');
    hub.fault = ({ name }) => {
      if (name !== 'model.safetensors') return undefined;
      stop.abort(reason);
      return { stallAfter: 0 };
    };
    const options = { ...CPU, endpoint: hub.url, signal: stop.signal };
    await assert.rejects(loadModel('someone/tiny', options), reason);
    await assert.rejects(loadModel(golden('qwen3'), options), reason);

    hub.fault = undefined;
    assert.equal((await load(t, 'someone/tiny', { endpoint: hub.url })).maxContext, 1024);
  });
});

describe('errors', () => {
  test("a checkpoint's faults are named", async () => {
    const refuses = (folder, cause) =>
      assert.rejects(loadModel(folder, CPU), failure('invalid', cause));
    const configured = (keys) => alteredQwen3({ 'config.json': keys });
    await refuses(configured({ model_type: 'gemma3' }), /'gemma3' is not supported/);
    await refuses(configured({ tie_word_embeddings: false }), /'lm_head.weight'/);
    await refuses(configured({ head_dim: 8 }), /\[96, 48\], but config.json calls for \[48, 48\]/);
    await refuses(temporaryFolder(), /config.json/);

    const pointer = alteredQwen3();
    writeFileSync(join(pointer, 'model.safetensors'), 'version https://git-lfs.github.com/spec/v1');
    await refuses(pointer, /Git LFS pointer/);
  });

  test('a bad request is refused, and the model goes on', async (t) => {
    const folder = alteredQwen3();
    rmSync(join(folder, 'tokenizer_config.json'));
    const model = await load(t, folder);
    const sequence = await model.sequence({ context: 40 });
    const generate = (...args) => sequence.generate(...args).result;
    const refuses = (work, cause) => assert.rejects(work, failure('invalid', cause));
    await refuses(model.chat(), /chat template/);
    await refuses(model.sequence({ context: 1025 }), /2 to 1024/);
    await refuses(generate([]), /no tokens/);
    await refuses(generate([267]), /token 267/);
    await refuses(generate(Array(40).fill(1)), /40 tokens, but a context of 40/);
    await refuses(generate('Hi', { temperature: -1 }), /temperature is -1/);
    assert.deepEqual(await model.encode('Hi'), [256, 39, 72]);
    assert.equal((await generate('Hi', { maxTokens: 2 })).promptTokens, 3);
  });

  test('a failing server is a download error', async (t) => {
    const hub = await serve(t, golden('qwen3'));
    hub.fault = () => ({ status: 400 });
    const loading = loadModel('someone/tiny', { ...CPU, endpoint: hub.url });
    await assert.rejects(loading, failure('download', /400/));
  });

  test('dispose rejects the work under way, and all that follows', async () => {
    const model = await loadModel(endlessQwen3(), CPU);
    const disposed = failure('disposed', /disposed/);
    const [chat, freed] = [await model.chat(), await model.chat()];
    await freed.dispose();
    await assert.rejects(freed.send('Hi').result, disposed);

    await assert.rejects(async () => {
      for await (const { tokens } of chat.send('Hi')) if (tokens > 3) await model.dispose();
    }, disposed);
    assert.deepEqual(chat.messages, []);
    await assert.rejects(model.encode('Hi'), disposed);
    await chat.dispose();
    await model.dispose();
  });
});
