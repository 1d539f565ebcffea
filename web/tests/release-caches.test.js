// What release 0.1.0 stored opens whole: its caches of models, and the page's choice of one.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { inspectModel, listCachedModels, loadModel } from '../dist/model/index.js';
import { IN_CHROMIUM } from './support/browser.js';
import { alteredQwen3, golden, readJson, temporaryFolder } from './support/checkpoints.js';
import { standInForDefaultHub } from './support/default-hub.js';
import { startFakeHub } from './support/fake-hub.js';
import {
  firstReleaseCache,
  firstReleaseSettings,
  storeInBrowser,
  storeOnDisk,
} from './support/first-release.js';
import { deno } from './support/hosts.js';
import { spreadQwen3, twiceStoredQwen3 } from './support/padded-models.js';
import { useBrowser } from './support/page.js';

const MiB = 2 ** 20;

const models = {
  'old/plain': alteredQwen3(),
  'old/sharded': golden('qwen2-sharded'),
  'old/twice': twiceStoredQwen3(),
  'old/spread': spreadQwen3(),
};
// Most real models have this file, which that release never asked for.
fs.writeFileSync(join(models['old/plain'], 'special_tokens_map.json'), '{}');

const recordOf = (id) => readJson(models[id], 'expected.json')[0];

/** Where each request for weights started. */
const weightOffsets = (hub) =>
  hub.requests
    .filter(({ name, bytes }) => name.endsWith('.safetensors') && bytes > 0)
    .map(({ range }) => Number(/\d+/.exec(range)));

/** It also runs in Deno. */
async function continuePrompt({ loadModel }, { source, options, record }) {
  const warnings = [];
  const onWarning = (warning) => warnings.push(warning);
  const model = await loadModel(source, { ...options, device: 'cpu', threads: 1, onWarning });
  const sequence = await model.sequence({ kv: 'f32' });
  const settings = { temperature: 0, maxTokens: record.ids.length };
  const { ids } = await sequence.generate(record.prompt_ids, settings).result;
  await model.chat();
  await model.dispose();
  return { ids, warnings };
}

describe('the cache of Node and Deno', () => {
  async function restore(t, id, options) {
    const hub = await startFakeHub(models);
    t.after(() => hub.close());
    const stored = await firstReleaseCache(hub, id, models[id], options);
    Object.assign(process.env, { FLASHMOON_CACHE: temporaryFolder(), HF_ENDPOINT: hub.url });
    delete process.env.HF_HUB_OFFLINE;
    storeOnDisk(process.env.FLASHMOON_CACHE, stored);
    const record = recordOf(id);
    /** Gives the warnings. */
    const opens = async () => {
      const { ids, warnings } = await continuePrompt({ loadModel }, { ...stored, record });
      assert.deepEqual(ids, record.ids);
      return warnings;
    };
    return { hub, opens, record, ...stored };
  }

  for (const [title, id, options] of [
    ['a model', 'old/plain'],
    ['a sharded model from a URL', 'old/sharded', { byUrl: true }],
    ['a model whose second copy of its head was left out', 'old/twice', { blocks: 1 }],
  ]) {
    test(`${title} opens without the server, and with it keeps its weights`, async (t) => {
      const { hub, opens, source, bytes } = await restore(t, id, options);
      assert.deepEqual(await listCachedModels(), [{ source, bytes }]);

      hub.fault = () => ({ status: 503 });
      assert.equal((await inspectModel(source)).downloadBytes, 0);
      hub.requests.length = 0;
      assert.match((await opens()).join(), /used as it is.* 503/);
      assert.equal(hub.requests.filter(({ status }) => status === 503).length, 1);

      hub.fault = undefined;
      assert.deepEqual(await opens(), []);
      assert.deepEqual(
        weightOffsets(hub).filter((offset) => offset < MiB),
        [],
      );
      await hub.close();
      assert.deepEqual(await opens(), []);
    });
  }

  test('a file that could not be asked for is fetched by a later load', async (t) => {
    const { hub, opens } = await restore(t, 'old/plain');
    process.env.HF_HUB_OFFLINE = '1';
    assert.deepEqual(await opens(), []);
    assert.deepEqual(hub.requests, []);
    delete process.env.HF_HUB_OFFLINE;
    await opens();
    assert.ok(hub.requests.some(({ name, bytes }) => name === 'special_tokens_map.json' && bytes));
  });

  test('a download that was cut short resumes', async (t) => {
    const restored = await restore(t, 'old/spread', { blocks: 2, finished: false });
    const { hub, opens, source, bytes } = restored;
    assert.deepEqual(await listCachedModels(), [{ source, bytes, unfinished: {} }]);
    await opens();
    // The first request only looks at the file.
    assert.deepEqual(weightOffsets(hub), [0, 2 * MiB]);
    assert.equal((await listCachedModels())[0].unfinished, undefined);
  });

  test('Deno opens it without the server', async (t) => {
    const { hub, source, record } = await restore(t, 'old/twice', { blocks: 1 });
    await hub.close();
    assert.deepEqual((await deno.evaluate(continuePrompt, { source, record })).ids, record.ids);
  });
});

describe("the page's cache and settings", IN_CHROMIUM, () => {
  const visit = useBrowser({ models });

  async function restore(t, caches, settings) {
    const visitor = await visit(t);
    const { page, hub } = visitor;
    await standInForDefaultHub(visitor);
    for (const [id, options] of Object.entries(caches)) {
      await storeInBrowser(page, await firstReleaseCache(hub, id, models[id], options));
    }
    await page.evaluate(
      (text) => localStorage.setItem('flashmoon-model-v1', text),
      firstReleaseSettings(settings),
    );
    return visitor;
  }

  test('a model opens without the server, and one that was cut short resumes', async (t) => {
    const caches = { 'old/twice': { blocks: 1 }, 'old/spread': { blocks: 2, finished: false } };
    // "Load without saving" left `keep` off for good.
    const settings = { source: 'old/twice', keep: false, device: 'cpu', weights: 'stored' };
    const visitor = await restore(t, caches, settings);
    const { page, hub } = visitor;
    const keep = page.getByLabel('Save it in this browser');
    hub.fault = () => ({ status: 503 });
    await page.reload();
    await visitor.see('Already saved');
    assert.equal(await visitor.source.inputValue(), 'old/twice');
    assert.equal(await keep.isChecked(), false);
    assert.equal(await page.getByRole('radio', { name: 'CPU' }).isChecked(), true);
    await visitor.load();
    await visitor.ask('Hello');

    hub.fault = undefined;
    await keep.check();
    await visitor.see(/2\.1 MB so far/);
    await visitor.button('Resume old/spread').click();
    await visitor.see('old/spread', visitor.status);
    const offsets = weightOffsets({
      requests: hub.requests.filter(({ id }) => id === 'old/spread'),
    });
    assert.deepEqual([...new Set(offsets)], [0, 2 * MiB]);
  });

  test('the chosen weights and device are as they were left', async (t) => {
    const settings = { source: 'old/plain', keep: true, device: 'gpu', weights: 'q4' };
    const { page } = await restore(t, {}, settings);
    await page.reload();
    for (const name of ['GPU', '4-bit']) {
      assert.equal(await page.getByRole('radio', { name }).isChecked(), true);
    }
  });
});
