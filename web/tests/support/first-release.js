// The caches of models, as release 0.1.0 wrote them. Users still have these, so this file uses
// nothing of the package, and must not follow a change in it.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';

const MiB = 2 ** 20;
/** All that it asked for besides the weights, in order. */
const TEXTS = [
  'config.json',
  'generation_config.json',
  'tokenizer.json',
  'tokenizer_config.json',
  'chat_template.jinja',
  'model.safetensors.index.json',
];

function fnv1a(...parts) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.concat(parts.map((part) => Buffer.from(part)))) {
    hash = ((hash ^ BigInt(byte)) * 0x100000001b3n) % 2n ** 64n;
  }
  return hash.toString(16);
}

/**
 * What a download of the hub's `id`, from `folder`, left: `{ source, bytes, entries }`.
 *
 * - `byUrl`: it was loaded by its folder's URL.
 * - `blocks`: only so many blocks of each file were needed, or had come.
 * - `finished`: false if it was cut short.
 */
export async function firstReleaseCache(hub, id, folder, options = {}) {
  const { byUrl = false, blocks = Infinity, finished = true } = options;
  const headersOf = async (name) => {
    const response = await fetch(`${hub.url}/${id}/resolve/main/${name}`);
    await response.arrayBuffer();
    return response.headers;
  };
  const commit = byUrl ? undefined : (await headersOf('config.json')).get('x-repo-commit');
  const base = `${hub.url}/${id}/resolve/${commit ?? 'main'}/`;
  const present = fs.readdirSync(folder).sort();
  const weights = present.filter((name) => name.endsWith('.safetensors'));

  const [files, entries] = [[], {}];
  for (const name of [...TEXTS.filter((each) => present.includes(each)), ...weights]) {
    const data = fs.readFileSync(join(folder, name));
    const tag = byUrl ? (await headersOf(name)).get('etag') : undefined;
    const identity = { url: base + name, size: data.length, tag };
    const version = fnv1a(JSON.stringify(identity), data.subarray(0, 65536));
    files.push({ name, ...identity, version, hasRanges: true });
    for (let start = 0; start < Math.min(data.length, blocks * MiB); start += MiB) {
      const block = data.subarray(start, start + MiB);
      entries[`${fnv1a(name)}-${version}-${start}-${start + block.length}`] = block;
    }
  }
  const bytes = Object.values(entries).reduce((sum, { length }) => sum + length, 0);
  const home = byUrl ? base : `${hub.url}/${id}`;
  const absent = TEXTS.filter((name) => !present.includes(name));
  if (finished) {
    entries['manifest.json'] = Buffer.from(JSON.stringify({ home, commit, files, absent }));
  }
  hub.requests.length = 0;
  return { source: byUrl ? base : id, bytes, entries };
}

/** For Node and Deno, with `root` as FLASHMOON_CACHE. */
export function storeOnDisk(root, { source, entries }) {
  const folder = join(root, 'models-v1', createHash('sha256').update(source).digest('hex'));
  fs.mkdirSync(folder, { recursive: true });
  for (const [key, data] of Object.entries({ ...entries, 'source.txt': source })) {
    fs.writeFileSync(join(folder, key), data);
  }
}

export function storeInBrowser(page, { source, entries }) {
  const pairs = Object.entries(entries).map(([key, data]) => [key, data.toString('base64')]);
  return page.evaluate(
    async ({ source, pairs }) => {
      const cache = await caches.open(`flashmoon-models-v1 ${source}`);
      for (const [key, text] of pairs) {
        const body = new Response(Uint8Array.fromBase64(text));
        await cache.put(`https://flashmoon.invalid/${key}`, body);
      }
    },
    { source, pairs },
  );
}

/** The page's `flashmoon-model-v1`. */
export function firstReleaseSettings({ source, keep, device, weights }) {
  const radios = (group, values, chosen) =>
    Object.fromEntries(values.map((value) => [`${group}-${value}`, value === chosen]));
  return JSON.stringify({
    source,
    keep,
    ...radios('device', ['auto', 'gpu', 'cpu'], device),
    ...radios('weights', ['stored', 'q8', 'q4'], weights),
  });
}
