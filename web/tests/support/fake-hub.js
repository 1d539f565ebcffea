// A Hugging Face hub on loopback, which can also act as the static hosts that people use.
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, readFileSync, readdirSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';

const ROUTE = /^\/([^/]+\/[^/]+)\/resolve\/([^/]+)\/(.+)$/;
/** Where the hub sends a request for a small file. */
const RESOLVED = /^\/api\/resolve-cache\/models\/([^/]+\/[^/]+)\/([^/]+)\/(.+)$/;
const LISTING = /^\/api\/models\/([^/]+\/[^/]+)\/revision\/(.+)$/;
const LARGE = /\.(safetensors|gguf)$/;
/** All that the real hub lets pages see. Content-Encoding, RateLimit and Retry-After are not here. */
const EXPOSED =
  'X-Repo-Commit,X-Request-Id,X-Error-Code,X-Error-Message,X-Total-Count,ETag,Link,' +
  'Accept-Ranges,Content-Range,X-Linked-Size,X-Linked-ETag,X-Xet-Hash';
const DEFAULTS = { ranges: true, tags: true, exposeHeaders: true, missing: 404 };

/**
 * Serves each folder of `models` as `/<id>/resolve/<revision>/<file>`, with CORS and Range, and lists it. As on
 * the real hub, weights redirect to a signed address on a second origin and other files within the
 * first, and an unknown id gets 401, or 404 with a token.
 *
 * The result has `url`, `close()`, and `requests`, a list of
 * `{ url, id, revision, name, range, authorization, referer, viaCdn, status, bytes }`.
 * It also has the options, which may be changed at any time:
 *
 * - `fault(request)`: may return `{ status, headers, body }`, `{ cutAfter: bytes }`,
 *   `{ stallAfter: bytes }` or `{ garble: true }`, or a promise, which holds the answer back.
 *   Redirects are not faulted.
 * - `hashes`: a redirect tells the SHA-256 of weights, and Git's hash of another file.
 * - `branch`: another name for `main`.
 * - `token`: makes every model gated.
 * - `expiredToken`: gets 401, even for a public model.
 * - `plain`: acts as a static host, without the hub's headers and redirects.
 * - `missing`: a static host's answer for an absent file: 404, 403 or 'html'.
 * - `ranges`: false ignores Range.
 * - `tags`: false sends neither ETag nor Last-Modified.
 * - `gzip`: compresses, whatever was asked for. Ranges are then of the compressed file.
 * - `exposeHeaders`: false hides ETag, Content-Range and the like from pages.
 */
export async function startFakeHub(models, options = {}) {
  const hub = { ...DEFAULTS, ...options, requests: [] };
  const cdn = await listen((message, response) => answer(message, response, true));
  const front = await listen((message, response) => answer(message, response, false));
  return Object.assign(hub, {
    url: front.url,
    close: () => Promise.all([front.close(), cdn.close()]),
  });

  async function answer(message, response, viaCdn) {
    const { url, headers, method } = message;
    response.setHeaders(corsHeaders(headers, viaCdn, hub));
    // The real CDN has been known to fail preflights, so no download may need one.
    if (method === 'OPTIONS') return response.writeHead(viaCdn ? 403 : 204).end();

    const path = decodeURIComponent(url.split('?')[0]);
    const [, id, revision, name] =
      RESOLVED.exec(path) ?? ROUTE.exec(path) ?? LISTING.exec(path) ?? [];
    const { range, authorization, referer } = headers;
    const request = { url, id, revision, name, range, authorization, referer, viaCdn, bytes: 0 };
    hub.requests.push(request);

    let reply = route(request);
    const fault = reply.headers?.location ? undefined : await hub.fault?.(request);
    if (fault?.status) reply = fault;
    request.status = reply.status;
    await send(reply, fault ?? {}, request, response);
  }

  function route({ url, id, revision, name, range, authorization, viaCdn }) {
    const folder = Object.hasOwn(models, id) ? models[id] : undefined;
    const path = folder && readdirSync(folder).includes(name) ? join(folder, name) : undefined;
    if (hub.plain || viaCdn) return path ? fileReply(path, range, hub) : missingReply(hub.missing);

    const refusal = (status, code) => ({ status, headers: { 'x-error-code': code } });
    if (authorization === `Bearer ${hub.expiredToken}`) return { status: 401 };
    if (!folder) return authorization ? refusal(404, 'RepoNotFound') : { status: 401 };
    if (hub.token && authorization !== `Bearer ${hub.token}`) {
      return refusal(authorization ? 403 : 401, 'GatedRepo');
    }
    const commit = fingerprint(readdirSync(folder).map((each) => join(folder, each)));
    if (!['main', hub.branch, commit].includes(revision)) return refusal(404, 'RevisionNotFound');
    if (name === undefined) {
      const siblings = readdirSync(folder).map((rfilename) => ({ rfilename }));
      return {
        status: 200,
        headers: {},
        body: [Buffer.from(JSON.stringify({ sha: commit, siblings }))],
      };
    }

    const redirect = (status, location) => ({ status, headers: { location } });
    const signed = `${cdn.url}${url.split('?')[0]}?Signature=${randomUUID()}`;
    const resolved = `/api/resolve-cache/models/${id}/${commit}/${encodeURIComponent(name)}`;
    let reply;
    if (!path) reply = refusal(404, 'EntryNotFound');
    else if (LARGE.test(name)) reply = redirect(302, signed);
    else if (!RESOLVED.test(url)) reply = redirect(307, resolved);
    else reply = fileReply(path, range, hub);
    if (hub.hashes && reply.headers.location) reply.headers['x-linked-etag'] = `"${hashOf(path)}"`;
    reply.headers['x-repo-commit'] = commit;
    return reply;
  }
}

function corsHeaders({ origin, ...asked }, viaCdn, { plain, exposeHeaders }) {
  const headers = new Headers({ 'access-control-allow-origin': '*' });
  if (exposeHeaders) headers.set('access-control-expose-headers', viaCdn ? '*' : EXPOSED);
  if (viaCdn || plain) return headers;
  headers.set('access-control-allow-origin', origin ?? 'https://huggingface.co');
  headers.set('access-control-allow-headers', asked['access-control-request-headers'] ?? '');
  headers.set('referrer-policy', 'strict-origin-when-cross-origin');
  headers.set('vary', 'Origin');
  return headers;
}

async function listen(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}

/** Changes when any of the files does. */
function fingerprint(paths) {
  const states = paths.map((path) => [path, statSync(path).size, statSync(path).mtimeMs]);
  return createHash('sha1').update(states.join()).digest('hex');
}

function hashOf(path) {
  const data = readFileSync(path);
  const hash = LARGE.test(path)
    ? createHash('sha256')
    : createHash('sha1').update(`blob ${data.length}\0`);
  return hash.update(data).digest('hex');
}

function missingReply(missing) {
  if (missing !== 'html') return { status: missing };
  const body = [Buffer.from('<!doctype html><title>An app</title>')];
  return { status: 200, headers: { 'content-type': 'text/html' }, body };
}

function fileReply(path, range, { ranges, gzip, tags }) {
  const packed = gzip ? gzipSync(readFileSync(path), { level: 1 }) : undefined;
  const size = packed?.length ?? statSync(path).size;
  const asked = ranges ? /^bytes=(\d+)-(\d+)$/.exec(range) : null;
  const start = asked ? Number(asked[1]) : 0;
  const end = asked ? Math.min(Number(asked[2]) + 1, size) : size;
  if (asked && start >= size) {
    return { status: 416, headers: { 'content-range': `bytes */${size}` } };
  }
  const headers = {
    ...(tags && { etag: `"${fingerprint([path])}"` }),
    ...(tags && { 'last-modified': statSync(path).mtime.toUTCString() }),
    'content-length': end - start,
    ...(asked && { 'content-range': `bytes ${start}-${end - 1}/${size}` }),
    ...(packed && { 'content-encoding': 'gzip' }),
  };
  const body = packed ? [packed.subarray(start, end)] : readSpan(path, start, end);
  return { status: asked ? 206 : 200, headers, body };
}

async function* readSpan(path, start, end) {
  if (end > start) yield* createReadStream(path, { start, end: end - 1 });
}

async function send({ status, headers, body = [] }, fault, request, response) {
  const { cutAfter, stallAfter, garble } = fault;
  const limit = cutAfter ?? stallAfter ?? Infinity;
  const closed = once(response, 'close');
  response.writeHead(status, headers).flushHeaders();
  for await (const chunk of body) {
    if (response.destroyed) return;
    const part = chunk.subarray(0, limit - request.bytes);
    if (garble) part[part.length >> 1] ^= 0xff;
    request.bytes += part.length;
    await Promise.race([new Promise((resolve) => response.write(part, resolve)), closed]);
    if (part.length < chunk.length) return cutAfter === undefined || response.socket?.end();
  }
  response.end();
}
