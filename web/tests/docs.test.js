// The documents' JavaScript and commands, run on the installed tarball. A tiny model on a hub on
// loopback stands in for the real one.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { after, test } from 'node:test';
import { golden, inRepository, temporaryFolder } from './support/checkpoints.js';
import { startFakeHub } from './support/fake-hub.js';
import { deno, node } from './support/hosts.js';
import { install } from './support/install.js';
import { CPU, load } from './support/models.js';

const hub = await startFakeHub({ 'Qwen/Qwen3-0.6B': golden('qwen3') });
after(() => hub.close());
const { folder, run } = await install();
symlinkSync(inRepository('web/node_modules/webgpu'), join(folder, 'node_modules/webgpu'));
Object.assign(process.env, {
  HF_ENDPOINT: hub.url,
  PATH: `${process.env.PATH}:${dirname(deno.command[0])}`,
  npm_config_offline: 'true',
  npm_config_cache: temporaryFolder(),
});

const read = (path) => readFileSync(inRepository(path), 'utf8');

async function assertHasReply(t, printed, messages = []) {
  const chat = Object.assign(await (await load(t, golden('qwen3'), CPU)).chat(), { messages });
  const { text } = await chat.send('Hello!', { maxTokens: 30 }).result;
  const [got, wanted] = [printed, text].map((each) => each.replace(/[\n\uFFFD]/g, ''));
  assert.ok(wanted.length > 0 && got.includes(wanted), printed);
}

const prints = (expected) => (_, printed) => assert.equal(printed, expected);

const TENSORS = `
  const column = (...values) => ({ data: Float32Array.from(values), shape: [1, 1, values.length, 1] });
  Object.assign(globalThis, { q: column(0, 0), k: column(1, 1, 1), v: column(2, 4, 9) });`;

const ON_BUFFERS = {
  host: deno,
  before: `${TENSORS}
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    for (const [name, { data, shape }] of Object.entries({ q, k, v, out: q })) {
      const buffer = device.createBuffer({ size: data.byteLength, usage: STORAGE | COPY_SRC | COPY_DST });
      device.queue.writeBuffer(buffer, 0, data);
      globalThis[name] = { data: buffer, shape };
    }`,
  after: `
    const [copy, readable] = [device.createCommandEncoder(), device.createBuffer({ size: 8, usage: MAP_READ | COPY_DST })];
    copy.copyBufferToBuffer(out.data, 0, readable, 0, 8);
    device.queue.submit([copy.finish()]);
    await readable.mapAsync(GPUMapMode.READ);
    console.log(...new Float32Array(readable.getMappedRange()));`,
  check: prints('3 5\n'),
};

const DEVICE_IN_NODE = {
  after: `${TENSORS}
    const { attention } = await import('flashmoon');
    console.log(...(await attention(q, k, v, { causal: true, device })).data, GPUBufferUsage.STORAGE);
    device.destroy();`,
  check: prints('3 5 128\n'),
};

const WITH_SYSTEM_PROMPT = {
  async check(t, printed) {
    await assertHasReply(t, printed, [{ role: 'system', content: 'Answer briefly.' }]);
    assert.match(printed, /\n(stop|context) after \d+ tokens\n$/);
  },
};

/** For each block of each document, in order: the code around it, and the check of its output. */
const EXAMPLES = {
  'README.md': [{ before: TENSORS, after: 'console.log(...out.data);', check: prints('3 5\n') }],
  'docs/web.md': [
    { check: prints('3 5\n') },
    ON_BUFFERS,
    DEVICE_IN_NODE,
    { before: TENSORS, check: prints('0.5 0.5 0\n') },
    WITH_SYSTEM_PROMPT,
    {
      check: (_, printed) => assert.match(printed, /^(yes|no)\n{ role: 'assistant'.*\n{ content: /),
    },
  ],
  'web/README.md': [
    { check: prints('3 5\n') },
    { check: assertHasReply },
    { check: assertHasReply },
  ],
};

const blocksOf = (path) =>
  [...read(path).matchAll(/^```(?:js|ts|javascript|typescript)\n(.*?)^```/gms)].map(
    ([, code]) => code,
  );

test('every block of JavaScript is listed here', () => {
  const pages = readdirSync(inRepository('docs')).map((name) => `docs/${name}`);
  const paths = [...readdirSync(inRepository('')), 'web/README.md', ...pages];
  for (const path of paths.filter((each) => each.endsWith('.md'))) {
    assert.equal(blocksOf(path).length, EXAMPLES[path]?.length ?? 0, path);
  }
});

for (const [path, examples] of Object.entries(EXAMPLES)) {
  examples.forEach(({ host = node, before = '', after = '', check }, index) => {
    test(`${path}: block ${index + 1} runs`, async (t) => {
      writeFileSync(join(folder, 'example.js'), [before, blocksOf(path)[index], after].join('\n'));
      await check(t, await run(...host.command, 'example.js'));
    });
  });
}

test("docs/web.md: the command's lines run", async (t) => {
  const [, section] = read('docs/web.md').split('## The command\n');
  const [chat, bench, ...others] = section.match(/(?<=^ {4})\S.*/gm);
  assert.deepEqual(others, []);
  await assertHasReply(t, await run('sh', '-c', `echo 'Hello!' | ${chat}`));
  assert.match(await run('sh', '-c', bench), /flash ms.*\n.*1 x 8\/8 x 256\/256/);
});
