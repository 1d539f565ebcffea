// Loading a model, and what may go wrong from then until it is disposed.
import assert from 'node:assert/strict';
import {
  cpSync,
  readFileSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { inspectModel, listCachedModels, loadModel } from '../dist/model/index.js';
import {
  alteredQwen3,
  endlessQwen3,
  golden,
  readJson,
  temporaryFolder,
} from './support/checkpoints.js';
import { refusal } from './support/expect.js';
import { CPU, load, serve } from './support/models.js';
import { spreadQwen3 } from './support/padded-models.js';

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

  test('reports a few times a second, however small the pieces', async (t) => {
    const hub = await serve(t, spreadQwen3());
    const phases = [];
    const onProgress = ({ phase }) => phases.push(phase);
    const start = performance.now();
    await load(t, `${hub.url}/someone/tiny/resolve/main`, { onProgress });
    const seconds = (performance.now() - start) / 1000;
    // Each phase's start and end come on top.
    assert.ok(phases.length <= 4 + 6 * seconds, `${phases.length} reports in ${seconds} s`);
    assert.deepEqual([...new Set(phases)], ['download', 'load']);
  });

  test('a look at a model tells of waits, of its name in the cache, and why it fails', async (t) => {
    const hub = await serve(t, golden('qwen3'));
    const faults = [{ status: 429 }];
    hub.fault = () => faults.pop();
    const [waits, warnings] = [[], []];
    const options = {
      endpoint: hub.url,
      onWait: (reason) => waits.push(reason),
      onWarning: (warning) => warnings.push(warning),
    };
    const { source, canChat } = await inspectModel('hf.co/someone/tiny', options);
    assert.deepEqual([source, canChat], ['someone/tiny', true]);
    assert.match(warnings.join(), /too many requests/);
    assert.ok(waits.includes(warnings[0]) && waits.at(-1) === undefined);
    await assert.rejects(inspectModel('someone/typo', options), { reason: 'not-found' });
  });

  test("takes picked files, and the model's sampling, and warns of what it ignores", async (t) => {
    const sampling = { do_sample: true, temperature: 0.6, top_k: 20, min_p: 0.1, typical_p: 0.5 };
    const folder = alteredQwen3({ 'generation_config.json': sampling });
    const pick = (name) => new File([readFileSync(join(folder, name))], name);
    const warnings = [];
    const onWarning = (message) => warnings.push(message);
    const model = await load(t, readdirSync(folder).map(pick), { onWarning });
    const expected = { temperature: 0.6, topK: 20, topP: 1, minP: 0.1, repetitionPenalty: 1 };
    assert.deepEqual(model.defaultSampling, expected);
    assert.match(warnings.join(), /typical_p/);
  });

  test('takes files as editors save them, in a folder of any name', async (t) => {
    const reply = async (source) => {
      const chat = await (await load(t, source)).chat();
      return (await chat.send('Hi', { maxTokens: 8 }).result).ids;
    };
    const folder = join(temporaryFolder(), '模型 #1 100% ?&');
    cpSync(golden('qwen2-sharded'), folder, { recursive: true });
    const save = (name, text) =>
      writeFileSync(join(folder, name), `\uFEFF${text.replaceAll('\n', '\r\n')}`);
    const [shard, renamed] = ['model-00001-of-00002.safetensors', 'часть 1 & 2+.safetensors'];
    renameSync(join(folder, shard), join(folder, renamed));
    for (const name of readdirSync(folder).filter((each) => each.endsWith('.json'))) {
      save(name, JSON.stringify(readJson(folder, name), undefined, 1).replaceAll(shard, renamed));
    }
    save(
      'chat_template.jinja',
      readJson(golden('qwen2-sharded'), 'tokenizer_config.json').chat_template,
    );

    const expected = await reply(golden('qwen2-sharded'));
    const url = `${(await serve(t, folder)).url}/someone/tiny/resolve/main`;
    for (const source of [folder, pathToFileURL(folder), url]) {
      assert.deepEqual(await reply(source), expected);
    }
  });

  test('keeps no download that fails to parse, and replaces such a cached copy', async (t) => {
    const hub = await serve(t, golden('qwen3'));
    const url = `${hub.url}/someone/tiny/resolve/main/`;
    const isCached = async () => (await listCachedModels()).some(({ source }) => source === url);
    hub.fault = ({ name }) => name === 'tokenizer.json' && { garble: true };
    await assert.rejects(loadModel(url, CPU), refusal(/tokenizer\.json/));
    assert.equal(await isCached(), false);

    hub.fault = undefined;
    await load(t, url);
    const root = process.env.FLASHMOON_CACHE;
    const config = readFileSync(join(golden('qwen3'), 'config.json'));
    for (const path of readdirSync(root, { recursive: true }).map((name) => join(root, name))) {
      if (statSync(path).size === config.length) writeFileSync(path, Buffer.alloc(config.length));
    }
    hub.fault = () => ({ status: 400 });
    await assert.rejects(
      loadModel(url, CPU),
      refusal(/config\.json.*may be damaged.* 400/, 'download'),
    );
    hub.fault = undefined;
    assert.ok((await inspectModel(url)).downloadBytes > 0);
    await load(t, url);
    await hub.close();
    await load(t, url);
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
    const refuses = (folder, cause) => assert.rejects(loadModel(folder, CPU), refusal(cause));
    const configured = (keys) => alteredQwen3({ 'config.json': keys });
    await refuses(configured({ model_type: 'mamba' }), /'mamba' is not supported/);
    await refuses(configured({ tie_word_embeddings: false }), /'lm_head.weight'/);
    await refuses(configured({ head_dim: 8 }), /\[96, 48\], but config.json calls for \[48, 48\]/);
    await refuses(temporaryFolder(), /config.json/);

    const pointer = alteredQwen3();
    writeFileSync(join(pointer, 'model.safetensors'), 'version https://git-lfs.github.com/spec/v1');
    await refuses(pointer, /Git LFS pointer/);
  });

  test('a shard cannot lie outside its folder or URL', async (t) => {
    const folder = alteredQwen3();
    rmSync(join(folder, 'model.safetensors'));
    const hub = await serve(t, folder);
    const url = `${hub.url}/someone/tiny/resolve/main/`;
    for (const shard of ['../model.safetensors', '/model.safetensors', '..\\a', `${hub.url}/a`]) {
      const index = JSON.stringify({ weight_map: { 'model.norm.weight': shard } });
      writeFileSync(join(folder, 'model.safetensors.index.json'), index);
      await assert.rejects(inspectModel(url), refusal(/not a plain file name/));
    }
    assert.ok(hub.requests.every(({ name, viaCdn }) => /^\w[\w.]+$/.test(name) && !viaCdn));
  });

  test('a misspelt option is refused', async () => {
    for (const call of [loadModel, inspectModel]) {
      await assert.rejects(
        call(golden('qwen3'), { quantize: 'q4' }),
        refusal(/no property 'quantize'/),
      );
    }
  });

  test('a worker that ends by itself is an error', async () => {
    process.once('worker', (worker) => worker.once('message', () => worker.terminate()));
    await assert.rejects(loadModel(golden('qwen3'), CPU), refusal(/worker failed/, 'setup'));
  });

  test('a bad request is refused, and the model goes on', async (t) => {
    const folder = alteredQwen3();
    rmSync(join(folder, 'tokenizer_config.json'));
    const model = await load(t, folder);
    const sequence = await model.sequence({ context: 40 });
    const generate = (...args) => sequence.generate(...args).result;
    const refuses = (work, cause) => assert.rejects(work, refusal(cause));
    await refuses(model.chat(), /chat template/);
    await refuses(model.sequence({ context: 1025 }), /2 to 1024/);
    await refuses(generate([]), /no tokens/);
    await refuses(generate([267]), /token 267/);
    await refuses(generate(Array(40).fill(1)), /40 tokens, but a context of 40/);
    await refuses(generate('Hi', { temperature: -1 }), /temperature is -1/);
    assert.deepEqual(await model.tokenizer.encode('Hi'), [256, 39, 72]);
    assert.equal(await model.tokenizer.find('H'), 39);
    assert.equal((await generate('Hi', { maxTokens: 2 })).promptTokens, 3);
  });

  test('a failing server is a download error', async (t) => {
    const hub = await serve(t, golden('qwen3'));
    hub.fault = () => ({ status: 400 });
    const loading = loadModel('someone/tiny', { ...CPU, endpoint: hub.url });
    await assert.rejects(loading, refusal(/400/, 'download'));
  });

  test('dispose rejects the work under way, and all that follows', async () => {
    const model = await loadModel(endlessQwen3(), CPU);
    const disposed = refusal(/disposed/, 'disposed');
    const [chat, freed] = [await model.chat(), await model.chat()];
    await freed.dispose();
    await assert.rejects(freed.send('Hi').result, disposed);

    await assert.rejects(async () => {
      for await (const { tokens } of chat.send('Hi')) if (tokens > 3) await model.dispose();
    }, disposed);
    assert.deepEqual(chat.messages, []);
    await assert.rejects(model.tokenizer.encode('Hi'), disposed);
    await chat.dispose();
    await model.dispose();
  });
});
