// A headless Chromium, and a static host on loopback for it to visit.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { extname, join } from 'node:path';
import { chromium } from 'playwright-core';

const MIME_TYPES = {
  '.css': 'text/css',
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript',
  '.json': 'application/json',
  '.mjs': 'text/javascript',
  '.png': 'image/png',
  '.svg': 'image/svg+xml',
  '.wasm': 'application/wasm',
};

export const ISOLATION_HEADERS = {
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-embedder-policy': 'require-corp',
};

/** No test reaches a real host, not even by a page's defaults. */
const LOOPBACK_ONLY = [
  '--no-proxy-server',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost',
];

const executablePath =
  process.env.CHROMIUM ?? spawnSync('which', ['chromium'], { encoding: 'utf8' }).stdout.trim();

/** The options of a test or a suite that launches it. */
export const IN_CHROMIUM = { skip: !executablePath && 'chromium is not on PATH' };

/** With `webgpu` its pages get a software adapter, and without it none. */
export function launchChromium({ webgpu = false } = {}) {
  const gpu = webgpu
    ? ['--enable-unsafe-webgpu', '--use-webgpu-adapter=swiftshader']
    : ['--disable-gpu'];
  return chromium.launch({ executablePath, args: [...LOOPBACK_ONLY, ...gpu] });
}

/**
 * Gives `{ url, paths, close() }`: `url` has no final slash, and `paths` are those asked for so far.
 * `isolated` allows shared memory.
 */
export async function serveFolder(folder, { isolated = false, csp } = {}) {
  const paths = [];
  const server = createServer(async (request, response) => {
    paths.push(request.url);
    const headers = {
      ...(isolated && ISOLATION_HEADERS),
      ...(csp && { 'content-security-policy': csp }),
    };
    try {
      const path = join(folder, filePathOf(request.url));
      const body = await readFile(path);
      const type = MIME_TYPES[extname(path)] ?? 'application/octet-stream';
      response.writeHead(200, { ...headers, 'content-type': type, 'content-length': body.length });
      response.end(body);
    } catch {
      response.writeHead(404, headers).end();
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    paths,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}

/** Joining to the root first keeps `..` from leaving the folder. */
function filePathOf(url) {
  const path = join('/', decodeURIComponent(url.split('?')[0]));
  return path.endsWith('/') ? `${path}index.html` : path;
}
