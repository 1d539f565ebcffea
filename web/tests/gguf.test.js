// Models in GGUF, from every kind of source. tests/hub has the rules by which a tag chooses a file.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { basename, join } from 'node:path';
import { describe, it, test } from 'node:test';
import { deleteCachedModel, inspectModel, listCachedModels } from '../dist/model/index.js';
import { IN_CHROMIUM } from './support/browser.js';
import { golden, inRepository, temporaryFolder } from './support/checkpoints.js';
import { standInForDefaultHub } from './support/default-hub.js';
import { startFakeHub } from './support/fake-hub.js';
import { deno, node } from './support/hosts.js';
import { load } from './support/models.js';
import { useBrowser } from './support/page.js';

const [QWEN, LLAMA] = ['qwen3', 'llama3'].map((name) => golden(`gguf/${name}.gguf`));
const ID = 'someone/tiny-GGUF';

function folderOf(files) {
  const folder = temporaryFolder();
  for (const [name, path] of Object.entries(files)) fs.copyFileSync(path, join(folder, name));
  return folder;
}

const repository = folderOf({
  'config.json': golden('qwen3/config.json'),
  'mmproj-Q4_K_M.gguf': LLAMA,
  'tiny-Q4_K_M.gguf': QWEN,
  'tiny-Q8_0.gguf': LLAMA,
});

async function serve(t, models = { [ID]: repository }) {
  const hub = await startFakeHub(models, { branch: 'refs/pr/1', hashes: true });
  t.after(async () => {
    await hub.close();
    for (const { source } of await listCachedModels()) await deleteCachedModel(source);
  });
  return hub;
}

async function replyOf(t, source, options) {
  const sequence = await (await load(t, source, { threads: 1, ...options })).sequence();
  const { logprobs } = await sequence.generate([1, 2, 3], {
    maxTokens: 2,
    temperature: 0,
    logprobs: true,
  }).result;
  return logprobs;
}

describe('a GGUF model', () => {
  test('is a file, the default of a folder, or picked', async (t) => {
    const expected = await replyOf(t, QWEN);
    assert.notDeepEqual(await replyOf(t, LLAMA), expected);
    assert.deepEqual(await replyOf(t, repository), expected);
    assert.deepEqual(await replyOf(t, [new File([fs.readFileSync(QWEN)], 'a.gguf')]), expected);
    await assert.rejects(inspectModel('models/absent.gguf'), { message: /cannot open/ });
  });

  test('comes by its tag, revision or URL, and then needs no network', async (t) => {
    const hub = await serve(t);
    const options = { endpoint: hub.url };
    const url = `${hub.url}/${ID}/resolve/main/tiny-Q8_0.gguf?key=1`;
    const expected = await replyOf(t, LLAMA);
    const sources = [`${ID}@refs/pr/1:q8_0`, `hf.co/${ID}/blob/main/tiny-Q8_0.gguf`, url];
    for (const source of sources) assert.deepEqual(await replyOf(t, source, options), expected);
    assert.equal(hub.requests[0].revision, 'refs/pr/1');
    assert.deepEqual(
      (await listCachedModels()).map(({ source }) => source),
      [url, `${ID}:tiny-Q8_0.gguf`, `${ID}@refs/pr/1:Q8_0`],
    );
    hub.requests.length = 0;
    for (const source of sources) await replyOf(t, source, options);
    assert.deepEqual(hub.requests, []);
  });

  test('is the default of a repository that has no safetensors', async (t) => {
    const plain = folderOf({ 'only.gguf': QWEN });
    const hub = await serve(t, { [ID]: repository, 'a/plain': plain, 'a/old': golden('qwen3') });
    const inspect = (source) => inspectModel(source, { endpoint: hub.url });
    for (const source of [ID, 'a/plain']) {
      assert.equal((await inspect(source)).downloadBytes, fs.statSync(QWEN).size);
    }
    await assert.rejects(inspect(`${ID}:Q5_0`), { code: 'invalid', message: /of Q4_K_M, Q8_0$/ });
    await assert.rejects(inspect('a/typo:Q8_0'), { reason: 'not-found' });
    await assert.rejects(inspect(`${ID}@v9`), { message: /Check the revision/ });
    hub.requests.length = 0;
    await inspect('a/old');
    assert.ok(hub.requests.every(({ name }) => name && !name.endsWith('.gguf')));
  });

  test('that cannot run is refused from its header', async (t) => {
    const folder = temporaryFolder();
    const other = fs.readFileSync(QWEN, 'latin1').replaceAll('qwen3', 'mamba');
    fs.writeFileSync(join(folder, 'a.gguf'), other + '\0'.repeat(2 ** 22), 'latin1');
    const hub = await serve(t, { [ID]: folder });
    await assert.rejects(load(t, ID, { endpoint: hub.url }), { code: 'invalid', message: /mamba/ });
    assert.ok(hub.requests.reduce((sum, { bytes }) => sum + bytes, 0) < 2 ** 19);
    assert.deepEqual(await listCachedModels(), []);
  });
});

test('the command pulls, lists and removes models', async (t) => {
  const hub = await serve(t, { [ID]: repository, 'a/old': golden('qwen3') });
  const env = { HF_ENDPOINT: hub.url };
  const run = async (args, host = node) => {
    const { status, stdout, stderr } = await host.run(
      [inRepository('web/dist/cli/main.js'), ...args],
      { env },
    );
    return status === 0 ? stdout : `failed: ${stderr}`;
  };
  assert.equal(await run(['pull', `${ID}:q8_0`], deno), `${ID}:Q8_0 is ready\n`);
  await run(['pull', 'a/old']);
  hub.requests.length = 0;
  for (const source of [`${ID}:Q8_0`, 'a/old']) await replyOf(t, source, { endpoint: hub.url });
  assert.deepEqual(hub.requests, []);
  const [, row] = JSON.parse(await run(['models', '--json']));
  assert.deepEqual(row, { name: `${ID}:Q8_0`, bytes: fs.statSync(LLAMA).size, unfinished: false });
  assert.match(await run(['remove', `${ID}@main`]), /^failed: .* has not been downloaded/);
  assert.match(await run(['remove', ID]), /^Removed someone\/tiny-GGUF:Q8_0\nFreed 0.\d MB/);
  assert.match(await run(['models']), /^a\/old +0.\d MB\n$/);
});

describe('GGUF on the page', IN_CHROMIUM, () => {
  const open = useBrowser({ models: { [ID]: repository } });

  it('is named by a tag, picked or dropped', async (t) => {
    const visitor = await open(t);
    const { page, settings } = visitor;
    await standInForDefaultHub(visitor);
    await visitor.useDevice('CPU');
    await visitor.source.fill(`${ID}:Q4_K_M`);
    await visitor.see(/kB to download/, settings);
    await visitor.load();
    assert.notEqual(await visitor.ask('Hello'), '');

    const chooser = page.waitForEvent('filechooser');
    await visitor.button('Open a GGUF file').click();
    await (await chooser).setFiles([QWEN, LLAMA]);
    await visitor.button(basename(QWEN), page.getByRole('dialog')).click();
    await visitor.see('Nothing to download', settings);

    const dataTransfer = await page.evaluateHandle(
      (bytes) => {
        const transfer = new DataTransfer();
        transfer.items.add(
          new File([Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0))], 'dropped.gguf'),
        );
        return transfer;
      },
      fs.readFileSync(QWEN, 'base64'),
    );
    await page.dispatchEvent('body', 'drop', { dataTransfer });
    await visitor.load();
    await visitor.see('dropped.gguf', visitor.status);
  });
});
