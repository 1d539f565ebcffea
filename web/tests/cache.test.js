// The cache of downloads: its format, its versions, and disks and processes that fail.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { deleteCachedModel, listCachedModels } from '../dist/files/index.js';
import {
  ABSENT,
  ALL,
  CONFIG,
  ID,
  MiB,
  NAME,
  WEIGHTS,
  assertBytes,
  blockPaths,
  cachedPaths,
  hub,
  load,
  loadPartly,
  open,
  retrain,
  safetensors,
  scratch,
  servedBytes,
  staticHost,
  useSmallRepository,
  write,
} from './support/small-repository.js';

useSmallRepository();

describe('the cache', () => {
  test('a model opens again without a request, absent files included', async () => {
    assert.equal(await load(), WEIGHTS.length + CONFIG.length);
    hub.requests.length = 0;
    assert.equal(await load(), 0);
    assert.deepEqual(hub.requests, []);
  });

  test('HF_HUB_OFFLINE allows only what is cached', async () => {
    await load();
    hub.requests.length = 0;
    process.env.HF_HUB_OFFLINE = '1';
    await load();
    await assert.rejects(load('owner/other'), { code: 'download', message: /HF_HUB_OFFLINE/ });
    assert.deepEqual(hub.requests, []);
  });

  test('models are listed and deleted', async () => {
    await load();
    const url = staticHost();
    await load(url, { ranges: [] });
    const other = { source: url, bytes: CONFIG.length };
    const bytes = WEIGHTS.length + CONFIG.length;
    assert.deepEqual(await listCachedModels(), [other, { source: ID, bytes }]);
    assert.equal(await deleteCachedModel(ID), true);
    assert.equal(await deleteCachedModel(ID), false);
    assert.deepEqual(await listCachedModels(), [other]);
    assert.equal(await deleteCachedModel(new URL(url.slice(0, -1))), true);
    assert.deepEqual(cachedPaths(), []);
  });

  test('its default place is under XDG_CACHE_HOME, in a folder named for the format', async () => {
    delete process.env.FLASHMOON_CACHE;
    process.env.XDG_CACHE_HOME = scratch;
    await load(ID, { ranges: [] });
    assert.deepEqual(fs.readdirSync(join(scratch, 'flashmoon')), ['models-v1']);
  });

  test('the first format is read as it is written out here', async () => {
    const home = `${hub.url}/${ID}`;
    const file = {
      name: 'config.json',
      url: `${home}/resolve/main/config.json`,
      size: 2,
      version: 'abc',
      hasRanges: true,
    };
    const entries = {
      'source.txt': ID,
      'manifest.json': JSON.stringify({ home, files: [file], absent: [ABSENT] }),
      '5653724b6e2c3009-abc-0-2': '{}',
    };
    const name = 'c37eea82423617bd5dcb84e13c3ce5a8f1a57bb9f4b60d02b02e11711fa20018';
    const place = join(process.env.FLASHMOON_CACHE, 'models-v1', name);
    fs.mkdirSync(place, { recursive: true });
    for (const [key, text] of Object.entries(entries)) fs.writeFileSync(join(place, key), text);

    process.env.HF_HUB_OFFLINE = '1';
    const files = await open();
    assertBytes(await (await files.open('config.json')).read(0, 2), Buffer.from('{}'));
    assert.equal(await files.open(ABSENT), undefined);
    assert.deepEqual(await listCachedModels(), [{ source: ID, bytes: 2 }]);
  });

  test('a failed download is listed as unfinished, and resumes', async () => {
    const [bytes, totalBytes] = [2 * MiB, WEIGHTS.length].map((size) => size + CONFIG.length);
    await loadPartly();
    assert.deepEqual(await listCachedModels(), [{ source: ID, bytes, unfinished: { totalBytes } }]);
    assert.equal(await load(), WEIGHTS.length - 2 * MiB);
    assert.deepEqual(await listCachedModels(), [{ source: ID, bytes: totalBytes }]);
  });

  test("'read-only' uses what is there, and stores nothing", async () => {
    const cache = 'read-only';
    await loadPartly();
    const stored = cachedPaths();
    const ranges = [1, 4].map((at) => ({ name: NAME, offset: at * MiB, bytes: 100 }));
    assert.equal(await load(ID, { cache, ranges }), 100);
    assert.deepEqual(cachedPaths(), stored);

    await load();
    await hub.close();
    assert.equal(await load(ID, { cache }), 0);
    await assert.rejects(load(ID, { cache: 'readonly' }), { code: 'invalid' });
  });

  test('what is lost or cut short is downloaded again, even in mid-load', async () => {
    await load();
    const files = await open();
    const file = await files.open(NAME);
    await files.prefetch([ALL]);
    const [lost, cut] = blockPaths();
    fs.rmSync(lost);
    fs.truncateSync(cut, 5);
    hub.requests.length = 0;
    assertBytes(await file.read(0, file.size), WEIGHTS);
    assert.equal(servedBytes(), 2 * MiB);

    fs.truncateSync(join(dirname(cut), 'manifest.json'));
    assert.equal(await load(), 0);
    await deleteCachedModel(ID);
    assertBytes(await file.read(0, file.size), WEIGHTS);
  });
});

describe('storage', () => {
  function mockDisk(t, method, replacement) {
    const { mock } = t.mock.method(fs.promises, method, replacement);
    syncBuiltinESMExports();
    const restore = () => (mock.restore(), syncBuiltinESMExports());
    t.after(restore);
    return restore;
  }

  test('a cache that cannot be used is a storage error, and can be done without', async () => {
    fs.writeFileSync(process.env.FLASHMOON_CACHE, 'not a folder');
    await assert.rejects(load(), { code: 'storage', message: /FLASHMOON_CACHE/ });
    await assert.rejects(listCachedModels(), { code: 'storage' });
    await load(ID, { cache: false });
    await load(ID, { cache: 'read-only' });
  });

  test('a saved model opens even if a file that it lacked cannot be stored', async (t) => {
    write('extra.json', '{}');
    await load();
    mockDisk(t, 'writeFile', () => Promise.reject(new Error('EROFS: read-only file system')));
    const files = await open();
    assertBytes(await (await files.open('extra.json', false)).read(0, 2), Buffer.from('{}'));
    const file = await files.open(NAME);
    await files.prefetch([ALL]);
    assertBytes(await file.read(0, file.size), WEIGHTS);
  });

  test('too little room is known before the download', async (t) => {
    mockDisk(t, 'statfs', async () => ({ bavail: 2, bsize: 4096 }));
    await assert.rejects(load(), { code: 'storage', message: /needs 5,243,.* 8,192 are free/ });
    assert.equal(servedBytes(), 65536);
  });

  test('a disk that fills in mid-write keeps only whole blocks, and the download resumes', async (t) => {
    let room = 2.5 * MiB;
    const makeRoom = mockDisk(t, 'writeFile', async (path, data) => {
      fs.writeFileSync(path, data.slice(0, room));
      if (data.length > room) throw new Error('ENOSPC: no space left on device');
      room -= data.length;
    });
    await assert.rejects(load(), { code: 'storage', message: /FLASHMOON_CACHE.*no space left/ });
    assert.deepEqual(
      cachedPaths().filter((path) => /tmp$|manifest/.test(path)),
      [],
    );
    makeRoom();
    assert.equal(await load(), WEIGHTS.length - 2 * MiB);
  });
});

describe('versions', () => {
  test("all files come from the hub's first commit, which is kept until it is deleted", async () => {
    await load();
    const revisions = hub.requests.filter(({ name }) => name !== 'config.json');
    assert.match([...new Set(revisions.map(({ revision }) => revision))].join(), /^[\da-f]{40}$/);
    const weights = retrain();
    await load();
    await deleteCachedModel(ID);
    await load(ID, { weights });
  });

  for (const [title, source] of Object.entries({ 'the hub': () => ID, 'a URL': staticHost })) {
    test(`${title}: a download of older weights is dropped, not resumed`, async () => {
      await loadPartly(source());
      await load(source(), { weights: retrain() });
      assert.equal((await listCachedModels())[0].bytes, WEIGHTS.length + CONFIG.length);
    });

    test(`${title}: a change in mid-load is an error, and the next load is right`, async () => {
      await load(source(), { ranges: [{ name: NAME, offset: MiB, bytes: 1 }] });
      const weights = retrain();
      await assert.rejects(load(source()), { code: 'download', message: /has changed/ });
      await load(source(), { weights });
    });
  }

  test('without an ETag, the first bytes tell versions apart', async () => {
    const url = staticHost({ tags: false });
    await loadPartly(url);
    const weights = safetensors(5 * MiB + 123);
    write(NAME, weights);
    await load(url, { weights });
  });
});

describe('processes', () => {
  function startDownload() {
    const script = `
      import { locate, openFiles } from '${new URL('../dist/files/index.js', import.meta.url)}';
      const files = await openFiles(await locate('${ID}'));
      await (await files.open('config.json')).read(0, 1);
      await files.open('${NAME}');
      await files.prefetch([${JSON.stringify(ALL)}]);`;
    const child = spawn(process.execPath, ['--input-type=module', '-e', script], {
      stdio: 'inherit',
    });
    return { child, exit: once(child, 'exit') };
  }

  test('a killed download resumes, and its half-written block is removed', async () => {
    hub.fault = () => ({ stallAfter: 2.5 * MiB });
    const { child, exit } = startDownload();
    while (
      child.exitCode === null &&
      (await listCachedModels())[0]?.bytes !== 2 * MiB + CONFIG.length
    ) {
      await sleep(10);
    }
    child.kill('SIGKILL');
    await exit;
    const draft = `${blockPaths()[0]}.draft.tmp`;
    fs.writeFileSync(draft, 'half');
    hub.fault = undefined;
    assert.equal(await load(), WEIGHTS.length - 2 * MiB);
    assert.ok(!fs.existsSync(draft));
  });

  test('two may download one model at once', async () => {
    let release;
    let waiting = 0;
    const bothAsked = new Promise((resolve) => (release = resolve));
    hub.fault = ({ name, range }) => {
      if (name !== NAME || range.startsWith('bytes=0-')) return undefined;
      if (++waiting === 2) release();
      return bothAsked;
    };
    for (const { exit } of [startDownload(), startDownload()]) {
      assert.deepEqual(await exit, [0, null]);
    }
    assert.equal(await load(), 0);
    assert.equal((await listCachedModels())[0].bytes, WEIGHTS.length + CONFIG.length);
  });
});
