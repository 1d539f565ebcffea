// What a model's source may be, and what all kinds of source have in common.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { locate, openFiles } from '../dist/files/index.js';
import {
  ABSENT,
  CONFIG,
  ID,
  MiB,
  NAME,
  WEIGHTS,
  assertBytes,
  folder,
  hub,
  load,
  open,
  servedBytes,
  useSmallRepository,
  write,
} from './support/small-repository.js';

useSmallRepository();

describe('locating', () => {
  test('ids, URLs and folders are told apart', async () => {
    const onHub = { kind: 'hub', id: ID, endpoint: `${hub.url}/`, token: undefined, cache: true };
    assert.deepEqual(await locate(ID), onHub);
    const atUrl = { kind: 'url', url: `${hub.url}/a/?key=1`, cache: false };
    assert.deepEqual(await locate(new URL(`${hub.url}/a?key=1#b`), { cache: false }), atUrl);
    assert.deepEqual(await locate(folder), { kind: 'folder', path: folder });
    assert.deepEqual(await locate(pathToFileURL(folder)), { kind: 'folder', path: folder });
  });

  test('options come before the environment', async () => {
    process.env.HF_TOKEN = 'from-environment';
    assert.equal((await locate(ID)).token, 'from-environment');
    const { token, endpoint } = await locate(ID, { token: 'given', endpoint: `${hub.url}/mirror` });
    assert.deepEqual([token, endpoint], ['given', `${hub.url}/mirror/`]);
  });

  test('what is no source is refused', async () => {
    const texts = ['', 'model', 'a/b/c', 'a/..', 'a/b?c', 'ftp://host/a', 'http://me:secret@host/'];
    for (const source of [...texts, join(folder, NAME), [], ['a'], null, 7]) {
      await assert.rejects(locate(source), { code: 'invalid' }, String(source));
    }
    await assert.rejects(locate(ID, { token: 'a\nb' }), { code: 'invalid' });
  });
});

describe('every source', () => {
  const picked = () => [new File([CONFIG], 'config.json'), new File([WEIGHTS], NAME)];
  const sources = {
    'a folder': () => [folder],
    'picked files': () => [picked()],
    'the hub': () => [ID],
    'the hub without a cache': () => [ID, { cache: false }],
  };
  for (const [title, source] of Object.entries(sources)) {
    test(`${title}: exact bytes, and no name or range outside the model`, async () => {
      const ranges = [
        { name: NAME, offset: MiB - 1, bytes: 2 },
        { name: NAME, offset: WEIGHTS.length - 7, bytes: 7 },
        { name: NAME, offset: WEIGHTS.length, bytes: 0 },
      ];
      await load(source()[0], { ...source()[1], ranges });

      const files = await open(...source());
      for (const name of ['../model/config.json', '/config.json', 'a\\b', 'a\0b', '']) {
        await assert.rejects(files.open(name), { code: 'invalid' }, name);
      }
      const file = await files.open(NAME);
      for (const offset of [-1, 0.5, NaN, file.size]) {
        await assert.rejects(file.read(offset, 1), { code: 'invalid' }, String(offset));
      }
    });
  }

  test("picked files are of the shallowest model and of no other's, even in a worker", async () => {
    const at = (path) => Object.assign(new File([path], 'any'), { webkitRelativePath: path });
    const pathOf = async (name, ...paths) => {
      const file = await (await openFiles(structuredClone(await locate(paths.map(at))))).open(name);
      return file && Buffer.from(await file.read(0, file.size)).toString();
    };
    const nested = ['top/old/config.json', 'top/old/a', 'top/config.json'];
    assert.equal(await pathOf('config.json', ...nested), 'top/config.json');
    assert.equal(await pathOf('a', ...nested), undefined);
    const run = ['top/a', 'top/step/config.json'];
    assert.equal(await pathOf('a', ...run), 'top/a');
    assert.equal(await pathOf('a', ...run, 'top/adapter_config.json'), undefined);
    const tidy = ['top/config.json', 'top/text/a', 'top/big/b.safetensors'];
    assert.equal(await pathOf('a', ...tidy), 'top/text/a');
    assert.equal(await pathOf('b.safetensors', ...tidy), 'top/big/b.safetensors');
    assert.equal(await pathOf('b.safetensors', ...tidy, 'top/c.safetensors'), undefined);
    assert.equal(await pathOf('a', ...nested.with(1, 'top/old/text/a')), undefined);
    await assert.rejects(pathOf('a', 'top/1/config.json', 'top/2/config.json'), {
      code: 'invalid',
      message: /2 models.*top\/1.*top\/2/,
    });
  });

  test('a local file that has shrunk, or a broken link, is an error', async () => {
    const files = await open(folder);
    const file = await files.open(NAME);
    write(NAME, 'short');
    await assert.rejects(file.read(0, 100), { code: 'invalid', message: /ends before byte 100/ });
    fs.symlinkSync('nowhere', join(folder, ABSENT));
    await assert.rejects(files.open(ABSENT), { code: 'invalid', message: /chat_template/ });
  });

  test('a file of 3 GB is read beyond 2^31', async () => {
    const [size, offset, mark] = [3e9, 2 ** 31 - 3, randomBytes(9)];
    fs.truncateSync(join(folder, NAME), size);
    const descriptor = fs.openSync(join(folder, NAME), 'r+');
    const ranges = [offset, size - 9].map((at) => ({ name: NAME, offset: at, bytes: 9 }));
    for (const range of ranges) fs.writeSync(descriptor, mark, 0, 9, range.offset);
    fs.closeSync(descriptor);

    for (const source of [[folder], [ID], [ID, { cache: false }]]) {
      const files = await open(...source);
      const file = await files.open(NAME);
      assert.equal(file.size, size);
      await files.prefetch(ranges);
      for (const range of ranges) assertBytes(await file.read(range.offset, 9), mark);
    }
    assert.ok(servedBytes() < 4 * MiB);
  });
});
