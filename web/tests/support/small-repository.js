// For the tests of web/src/files: each gets a new cache, and a new hub with a model of two files.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach } from 'node:test';
import { locate, openFiles } from '../../dist/files/index.js';
import { startFakeHub } from './fake-hub.js';

export const MiB = 2 ** 20;
export const ID = 'owner/model';
export const NAME = 'model.safetensors';
export const ABSENT = 'chat_template.jinja';
export const CONFIG = Buffer.from('{"model_type": "qwen3"}');
export const WEIGHTS = safetensors(5 * MiB + 123);
export const ALL = { name: NAME, offset: 0, bytes: WEIGHTS.length };
const PATIENCE = { stallMs: 20_000, firstPauseMs: 1, retries: 2 };

export let scratch, folder, hub;

async function setUp() {
  scratch = fs.mkdtempSync(join(tmpdir(), 'flashmoon-files-'));
  folder = join(scratch, 'model');
  fs.mkdirSync(folder);
  write('config.json', CONFIG);
  write(NAME, WEIGHTS);
  hub = await startFakeHub({ [ID]: folder });
  process.env.FLASHMOON_CACHE = join(scratch, 'cache');
  process.env.HF_ENDPOINT = hub.url;
  delete process.env.HF_TOKEN;
  delete process.env.HF_HUB_OFFLINE;
  delete process.env.HF_HUB_DISABLE_IMPLICIT_TOKEN;
}

async function tearDown() {
  await hub.close();
  fs.rmSync(scratch, { recursive: true });
}

export function useSmallRepository() {
  beforeEach(setUp);
  afterEach(tearDown);
}

export function safetensors(bytes) {
  const header = Buffer.from(JSON.stringify({ tensor: { data_offsets: [0, bytes] } }));
  const length = Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer);
  return Buffer.concat([length, header, randomBytes(bytes)]);
}

let edits = 0;

/** Each edit has a time of its own, and so a new ETag and commit. */
export function write(name, data) {
  fs.writeFileSync(join(folder, name), data);
  fs.utimesSync(join(folder, name), ++edits, edits);
}

/** Other weights, with the same size and the same first block. */
export function retrain() {
  const weights = Buffer.concat([WEIGHTS.subarray(0, MiB), randomBytes(WEIGHTS.length - MiB)]);
  write(NAME, weights);
  return weights;
}

/** Makes the hub a static host, and gives the model's URL. */
export function staticHost(options = {}) {
  Object.assign(hub, { plain: true }, options);
  return `${hub.url}/${ID}/resolve/main/`;
}

export async function open(source = ID, { patience, observer, ...options } = {}) {
  return openFiles(await locate(source, options), { ...PATIENCE, ...patience }, observer);
}

/** Does what the model loader does, and checks every byte. Gives the size of the download. */
export async function load(source = ID, { ranges = [ALL], weights = WEIGHTS, ...options } = {}) {
  const files = await open(source, options);
  let progress = 0;
  files.onDownload = (bytes) => (progress += bytes);
  const config = await files.open('config.json');
  assertBytes(await config.read(0, config.size), CONFIG);
  assert.equal(await files.open(ABSENT), undefined);
  const file = await files.open(NAME);
  assert.equal(file.size, weights.length);
  const missing = await files.missingBytes(ranges);
  await files.prefetch(ranges);
  for (const { offset, bytes } of ranges) {
    assertBytes(await file.read(offset, bytes), weights.subarray(offset, offset + bytes));
  }
  assert.equal(progress, missing);
  return missing;
}

/** Leaves the first two blocks of the weights in the cache. */
export async function loadPartly(source = ID) {
  hub.requests.length = 0;
  hub.fault = ({ range, name }) => {
    if (name !== NAME || range.startsWith('bytes=0-')) return undefined;
    return hub.requests.some(({ bytes }) => bytes > MiB)
      ? { status: 503 }
      : { cutAfter: 2.5 * MiB };
  };
  await assert.rejects(load(source), { code: 'download' });
  hub.fault = undefined;
}

/** Makes the pauses before retries take no time, and gives the list of how long they should have. */
export function skipPauses(t) {
  const { setTimeout } = globalThis;
  const pauses = [];
  t.mock.method(globalThis, 'setTimeout', (action, ms, ...rest) => {
    const isPause = new Error().stack.includes('pauseAfter');
    if (isPause) pauses.push(ms);
    return setTimeout(action, isPause ? 0 : ms, ...rest);
  });
  return pauses;
}

export function assertBytes(actual, expected) {
  assert.equal(Buffer.compare(actual, expected), 0, 'the bytes differ');
}

export function servedBytes(name = NAME) {
  return hub.requests.reduce((sum, each) => sum + (each.name === name ? each.bytes : 0), 0);
}

export function cachedPaths() {
  const root = process.env.FLASHMOON_CACHE;
  const names = fs.existsSync(root) ? fs.readdirSync(root, { recursive: true }) : [];
  return names.map((name) => join(root, name)).filter((path) => fs.statSync(path).isFile());
}

export function blockPaths() {
  return cachedPaths().filter((path) => fs.statSync(path).size === MiB);
}
