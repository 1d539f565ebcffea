// Fetching a model's bytes from servers that are odd, busy, broken or wrong.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, test } from 'node:test';
import { listCachedModels } from '../dist/files/index.js';
import {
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
  safetensors,
  servedBytes,
  skipPauses,
  staticHost,
  useSmallRepository,
  write,
} from './support/small-repository.js';

useSmallRepository();

describe('downloading', () => {
  test('a look at a model downloads little and stores nothing', async () => {
    const files = await open();
    await (await files.open(NAME)).read(0, 8);
    assert.equal(await files.missingBytes([ALL]), WEIGHTS.length);
    assert.equal(servedBytes(), 65536);
    assert.deepEqual(cachedPaths(), []);
  });

  test('only the blocks that are needed come, by requests in parallel', async () => {
    let release;
    const bothAsked = new Promise((resolve) => (release = resolve));
    const asked = [];
    hub.fault = ({ range }) => {
      if (range.startsWith('bytes=0-')) return undefined;
      if (asked.push(range) === 2) release();
      return bothAsked;
    };
    const ranges = [1.5, 4.5].map((at) => ({ name: NAME, offset: at * MiB, bytes: 100 }));
    assert.equal(await load(ID, { ranges }), 2 * MiB + CONFIG.length);
    const blocks = [1, 4].map((at) => `bytes=${at * MiB}-${(at + 1) * MiB - 1}`);
    assert.deepEqual(asked.sort(), blocks);
  });

  test('a file that is read before the prefetch comes once, and is kept', async () => {
    const tokenizer = randomBytes(200_000);
    write('tokenizer.json', tokenizer);
    for (let round = 0; round < 2; round++) {
      const files = await open();
      const file = await files.open('tokenizer.json');
      const data = await file.read(0, file.size);
      assertBytes(data, tokenizer);
      data.fill(0);
      await files.prefetch([]);
      assert.equal(servedBytes('tokenizer.json'), tokenizer.length);
    }
  });

  test('without a cache, just the bytes that are read come, and nothing is stored', async () => {
    const ranges = [{ name: NAME, offset: 2 * MiB, bytes: 1000 }];
    assert.equal(await load(ID, { ranges, cache: false }), 1000);
    assert.equal(servedBytes(), 65536 + 1000);
    assert.deepEqual(cachedPaths(), []);
  });

  test('an empty file, and a name that needs escaping', async () => {
    write('a #1%.json', '');
    assert.equal((await (await open()).open('a #1%.json')).size, 0);
  });

  const hosts = {
    'is well behaved': {},
    'ignores Range': { ranges: false },
    'gives no ETag': { tags: false },
    'compresses whole files': { gzip: true, ranges: false },
    'gives ranges of a compressed copy': { gzip: true },
    'answers 403 for what it lacks': { missing: 403 },
    "answers with an app's page for what it lacks": { missing: 'html' },
  };
  for (const [title, options] of Object.entries(hosts)) {
    test(`from a host that ${title}`, async () => {
      const weights = safetensors(MiB + 123);
      write(NAME, weights);
      const url = staticHost(options);
      const ranges = [MiB, 70_000].map((offset) => ({ name: NAME, offset, bytes: 100 }));
      await load(url, { weights, ranges, cache: false });
      assert.equal(await load(url, { weights, ranges }), weights.length + CONFIG.length);
      await hub.close();
      assert.equal(await load(url, { weights, ranges }), 0);
    });
  }

  test('ranges are given up if they always fail, but not if they fail once', async () => {
    const url = staticHost();
    const ranges = [{ name: NAME, offset: MiB, bytes: 100 }];
    const unusable = { status: 302, headers: { location: 'about:blank' } };
    const faults = [unusable];
    hub.fault = ({ name }) => name === NAME && faults.pop();
    assert.equal(await load(url, { ranges, cache: false }), 100);
    hub.fault = ({ range }) => range && unusable;
    assert.equal(await load(url, { ranges, cache: false }), WEIGHTS.length);
  });

  test('a host that ignores Range is not asked again for each tensor', async () => {
    const url = staticHost({ ranges: false });
    const ranges = [4, 3, 2, 1].map((at) => ({ name: NAME, offset: at * MiB, bytes: 100 }));
    await load(url, { ranges, cache: false });
    assert.equal(hub.requests.filter(({ name }) => name === NAME).length, 2);
  });
});

describe('failures', () => {
  test('busy servers and broken connections are retried from where they stopped', async () => {
    const faults = [{ status: 503 }, { status: 429 }];
    hub.fault = () => faults.shift() ?? { cutAfter: MiB / 2 };
    await load();
    assert.ok(servedBytes() < 1.5 * WEIGHTS.length);
  });

  test('a server that keeps failing, or is gone, is an error', async () => {
    hub.fault = () => ({ status: 500 });
    await assert.rejects(load(), { code: 'download', message: /config\.json in 3 tries.* 500/ });
    await hub.close();
    await assert.rejects(load(), { code: 'download', message: /Check the address/ });
  });

  test('silence is an error, before the headers or after them', async () => {
    for (const fault of [new Promise(() => {}), { stallAfter: 5 }]) {
      hub.fault = () => fault;
      const loading = load(ID, { patience: { stallMs: 50 } });
      await assert.rejects(loading, { code: 'download', message: /nothing came for 0.05 s/ });
    }
  });

  test('a redirect without end is an error', async () => {
    hub.fault = ({ url }) => ({ status: 302, headers: { location: url } });
    await assert.rejects(load(), { code: 'download', message: /redirects more than/ });
  });

  test('a wrong id or URL is explained, and leaves nothing in the cache', async () => {
    await assert.rejects(load('owner/typo'), { code: 'download', message: /401.*spelling/ });
    const url = `${staticHost({ missing: 'html' })}elsewhere?signature=secret`;
    await assert.rejects(load(url), { message: /config\.json: the server answered with a web/ });
    assert.deepEqual(await listCachedModels(), []);
  });

  test('weights that are refused are not taken to be absent', async () => {
    hub.fault = ({ viaCdn }) => viaCdn && { status: 403 };
    await assert.rejects(load(), { code: 'download', message: /model\.safetensors.* 403/ });
  });

  test('a gated model needs a token, which goes to the hub alone', async () => {
    hub.token = 'secret';
    await assert.rejects(load(), { code: 'download', message: /terms.*set HF_TOKEN/ });
    await assert.rejects(load(ID, { token: 'wrong' }), { message: /token is valid/ });
    process.env.HF_TOKEN = 'secret';
    await load();
    const viaCdn = hub.requests.splice(0).filter((request) => request.viaCdn);
    await load(staticHost());
    assert.ok(viaCdn.length > 0);
    for (const request of [...viaCdn, ...hub.requests]) assert.ok(!request.authorization);
    for (const path of cachedPaths()) assert.ok(!fs.readFileSync(path).includes('secret'));
  });

  test('Retry-After is obeyed, in seconds or as a date, unless it is out of reach', async (t) => {
    const pauses = skipPauses(t);
    t.mock.method(Date, 'now', () => Date.UTC(2030, 0, 1));
    const waits = ['7', 'Tue, 01 Jan 2030 00:00:12 GMT', '86400', 'soon'];
    const faults = waits.map((wait) => ({ status: 429, headers: { 'retry-after': wait } }));
    hub.fault = () => faults.shift();
    await load(ID, { patience: { retries: 4 } });
    assert.deepEqual(pauses, [7000, 12_000, 30_000, 8]);
  });
});

describe('wrong bytes', () => {
  const isPiece = ({ name, range }) => name === NAME && !range.startsWith('bytes=0-');
  const ranges = [{ name: NAME, offset: MiB, bytes: 100 }];
  const part = (start, end, length = end - start) => ({
    status: 206,
    headers: {
      'content-length': length,
      ...(end && { 'content-range': `bytes ${start}-${end - 1}/${WEIGHTS.length}` }),
    },
    body: [Buffer.alloc(length)],
  });

  for (const [title, fault] of Object.entries({
    'a later range': part(MiB + 1, 2 * MiB),
    'an earlier range': part(0, MiB),
    'the whole file under the name of the range': part(MiB, 2 * MiB, WEIGHTS.length),
    'a part of another length, with no Content-Range': part(0, 0, MiB + 1),
  })) {
    test(`${title} is refused, and asked for again`, async () => {
      hub.fault = (request) => isPiece(request) && fault;
      await assert.rejects(load(ID, { ranges }), { code: 'download', message: /other bytes/ });
      const faults = [fault];
      hub.fault = (request) => isPiece(request) && faults.pop();
      await load(ID, { ranges });
    });
  }

  test("a network's sign-in page is not taken for the weights", async () => {
    const body = [Buffer.from('<!doctype html>'.padEnd(2 * MiB))];
    const page = { status: 200, headers: { 'content-type': 'text/html' }, body };
    hub.fault = (request) => isPiece(request) && page;
    await assert.rejects(load(ID, { ranges }), { code: 'download', message: /with a web page/ });
    hub.fault = undefined;
    await load(ID, { ranges });
  });

  test("a small file that lacks Git's hash is not kept", async () => {
    hub.hashes = true;
    hub.fault = () => ({ garble: true });
    const files = await open();
    await (await files.open('config.json')).read(0, 1);
    // From `git hash-object`.
    const message = /config\.json: .* instead of 01d1baad7ad1414d39ddd117d88dcdb499ffaf34/;
    await assert.rejects(files.prefetch([]), { code: 'download', message });
    assert.deepEqual(await listCachedModels(), [{ source: ID, bytes: 0 }]);
  });

  test("a whole file that lacks the hub's SHA-256 is not kept", async () => {
    hub.hashes = true;
    const refused = { code: 'download', message: /hash [\da-f]{64} instead of [\da-f]{64}/ };
    hub.fault = (request) => isPiece(request) && { garble: true };
    await assert.rejects(load(), refused);
    assert.deepEqual(blockPaths(), []);

    // Wrong bytes are found even if they came in an earlier process, or to replace a lost block.
    hub.fault = undefined;
    await loadPartly();
    fs.writeFileSync(blockPaths()[0], Buffer.alloc(MiB));
    await assert.rejects(load(), refused);
    assert.equal(await load(), WEIGHTS.length);
    fs.rmSync(blockPaths()[0]);
    hub.fault = () => ({ garble: true });
    await assert.rejects(load(), refused);
  });
});
