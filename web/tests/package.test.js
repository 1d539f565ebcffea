// The tarball as a user gets it: installed in an empty folder, with examples/web as the programs.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { gzipSync } from 'node:zlib';
import ts from 'typescript';
import * as vite from 'vite';
import { loadModel } from '../dist/model/index.js';
import { IN_CHROMIUM, ISOLATION_HEADERS, launchChromium, serveFolder } from './support/browser.js';
import { golden, inRepository, readJson } from './support/checkpoints.js';
import { FOLLOWED } from './support/completion-cases.js';
import { startFakeHub } from './support/fake-hub.js';
import { deno } from './support/hosts.js';
import { install } from './support/install.js';

const MODEL = golden('qwen3');
const QUESTION = 'Hello';

const ON_GPU = `
  import { attention } from 'flashmoon';
  const x = { data: Float32Array.of(7), shape: [1, 1, 1, 1] };
  const report = ({ data, code, message }) => console.log(data?.[0] ?? code + ': ' + message);
  await attention(x, x, x, { device: 'gpu' }).then(report, report);`;

const GRAMMARS_PAGE = `<script type="module">
  import { loadModel } from 'flashmoon/model';
  import { followGrammars } from './cases.js';
  globalThis.follow = async (source) => followGrammars(await loadModel(source, { device: 'cpu' }));
</script>`;

const TYPED_CONSUMER = `
  import { FlashmoonError, GpuAttention, attention, mergeAttention, type Tensor } from 'flashmoon';
  import { runOp } from 'flashmoon/kernels';
  import { loadModel } from 'flashmoon/model';
  export * from 'flashmoon/tokenizer';

  declare const x: Tensor<Float32Array>, half: Tensor<Uint16Array>;
  declare const device: Parameters<typeof GpuAttention.create>[0];
  const likeQ: Float32Array = (await attention(x, half, half, { device })).data;
  const likeOut: Uint16Array = (await attention(x, x, x, { out: half })).data;
  await mergeAttention([await attention(x, x, x, { returnLse: true, kvLengths: [1] })]);
  await runOp({ op: 'add', out: x, x });
  const ids: number[] = await (await loadModel('folder')).tokenizer.encode('text');
  const isLost = (error: unknown) => error instanceof FlashmoonError && error.code === 'device-lost';
  // @ts-expect-error
  await attention(x, x, x, { device: 'cuda' });
  // @ts-expect-error
  await runOp({ op: 'add', out: x });`;

/** Requests of OpenAI's types are ours too, and our responses go back into either's. */
const OPENAI_CONSUMER = `
  import { loadModel, type ChatCompletionRequest, type CompletionMessage } from 'flashmoon/model';
  import type * as Chat from 'openai/resources/chat/completions';
  import type * as Text from 'openai/resources/completions';

  declare const whole: Chat.ChatCompletionCreateParamsNonStreaming, either: Chat.ChatCompletionCreateParams;
  declare const streamed: Chat.ChatCompletionCreateParamsStreaming, text: Text.CompletionCreateParamsNonStreaming;
  const model = await loadModel('folder');
  const { message } = (await model.chatCompletion(whole, { kv: 'q8' })).choices[0];
  const messages: CompletionMessage[] = [message, ...whole.messages, ...(await model.chat()).messages];
  whole.messages.push(message);
  for await (const chunk of await model.chatCompletion(streamed)) chunk satisfies Chat.ChatCompletionChunk;
  (await model.textCompletion(text)) satisfies Text.Completion;
  for await (const { choices } of await model.textCompletion({ prompt: [1], stream: true })) choices[0].text.trim();
  const request: ChatCompletionRequest = either;
  // @ts-expect-error
  (await model.chatCompletion(request)).choices;
  // @ts-expect-error
  await model.chatCompletion({ messages, maxTokens: 1 });`;

/** For a program that has WebGPU's types. */
const GPU_CONSUMER = `
  import { GpuAttention, type GpuTensor } from 'flashmoon';

  declare const device: GPUDevice, x: GpuTensor;
  const buffer: GPUBuffer = x.data;
  (await GpuAttention.create(device)).prepare(x, x, x, { out: x }).record(device.createCommandEncoder());
  // @ts-expect-error
  await GpuAttention.create(buffer);`;

/** What the examples should print, from the modules that the other tests have checked. */
async function replyOfModel(thinking) {
  const model = await loadModel(MODEL, { device: 'cpu' });
  const chat = Object.assign(await model.chat(), { thinking });
  const { text } = await chat.send(QUESTION, { maxTokens: 200 }).result;
  await model.dispose();
  assert.notEqual(text, '');
  return text;
}

const { folder, run } = await install();
fs.cpSync(inRepository('examples/web'), folder, { recursive: true });
const runDeno = (...args) => run(deno.command[0], 'run', '--no-prompt', ...args);

describe('in Node', () => {
  test('it brings no other package, and works without webgpu', async () => {
    const installed = fs.readdirSync(join(folder, 'node_modules'));
    assert.deepEqual(
      installed.filter((name) => !name.startsWith('.')),
      ['flashmoon'],
    );
    assert.equal(await run(process.execPath, 'node.mjs'), '2.5 3\n');
    const refused = await run(process.execPath, '--input-type=module', '-e', ON_GPU);
    assert.match(refused, /^no-gpu: .*npm package webgpu.*is not installed/);
  });

  test('it finds webgpu beside it', async (t) => {
    const link = join(folder, 'node_modules/webgpu');
    fs.symlinkSync(inRepository('web/node_modules/webgpu'), link);
    t.after(() => fs.unlinkSync(link));
    assert.equal(await run(process.execPath, 'node.mjs'), '2.5 3\n');
    assert.equal(await run(process.execPath, '--input-type=module', '-e', ON_GPU), '7\n');
  });

  test('a model replies', async () => {
    const printed = await run(process.execPath, 'chat.mjs', MODEL, QUESTION);
    assert.equal(printed, `${await replyOfModel(false)}\n`);
  });

  test('the bin runs', async () => {
    assert.match(await run('node_modules/.bin/flashmoon', '--help'), /chat/);
  });
});

describe('in Deno', () => {
  test('attention needs no more than to read its own files', async () => {
    assert.equal(await runDeno('--allow-read', 'node.mjs'), '2.5 3\n');
    assert.equal(await runDeno('--allow-read', 'deno.js'), '2 2 20 20\n');
    assert.equal(await runDeno('--allow-read', 'own-device.js'), '2.5 3\n');
  });

  test('a model replies', async () => {
    const printed = await runDeno('--allow-read', '--allow-env', 'chat.mjs', MODEL, QUESTION);
    assert.equal(printed, `${await replyOfModel(false)}\n`);
  });
});

test('the public names are these, and no others', () => {
  const { exports } = readJson(folder, 'node_modules/flashmoon/package.json');
  const entries = Object.entries(exports).filter(([, path]) => path.endsWith('.js'));
  const typesOf = (path) => join(folder, 'node_modules/flashmoon', path.replace(/js$/, 'd.ts'));
  const options = { module: ts.ModuleKind.NodeNext, noLib: true, types: [] };
  const program = ts.createProgram(
    entries.map(([, path]) => typesOf(path)),
    options,
  );
  const checker = program.getTypeChecker();
  const lines = entries.flatMap(([entry, path]) => {
    const module = checker.getSymbolAtLocation(program.getSourceFile(typesOf(path)));
    const names = checker.getExportsOfModule(module).map(({ name }) => name);
    return `flashmoon${entry.slice(1)}: ${names.sort().join(' ')}\n`;
  });
  assert.equal(lines.join(''), fs.readFileSync(inRepository('web/tests/public-names.txt'), 'utf8'));
});

describe("the types serve a strict consumer that lacks Node's, and fit the manual's examples", () => {
  function check(compiler, ...files) {
    const manual = fs.readFileSync(inRepository('docs/web.md'), 'utf8');
    const [chat, completions] = manual.match(/(?<=^```js\n)import { loadModel }.*?(?=^```)/gms);
    const programs = {
      'consumer.ts': TYPED_CONSUMER,
      'gpu.ts': GPU_CONSUMER,
      'chat.ts': chat,
      'completions.ts': completions,
    };
    for (const [name, text] of Object.entries(programs)) fs.writeFileSync(join(folder, name), text);
    const flags = '--noEmit --strict --checkJs --module nodenext --target esnext'.split(' ');
    const tsc = inRepository(`web/node_modules/${compiler}/bin/tsc`);
    const everywhere = ['consumer.ts', 'chat.ts', 'completions.ts', 'node.mjs'];
    return run(process.execPath, tsc, ...flags, ...everywhere, ...files);
  }

  test('in TypeScript 6', () => check('typescript', 'gpu.ts', 'deno.js', 'vite/main.js'));
  test('in TypeScript 5.9, which has no WebGPU', () => check('typescript-5.9'));
});

test("the types of completions agree with those of OpenAI's client", async (t) => {
  const link = join(folder, 'node_modules/openai');
  fs.symlinkSync(inRepository('web/node_modules/openai'), link);
  t.after(() => fs.unlinkSync(link));
  fs.writeFileSync(join(folder, 'client.ts'), OPENAI_CONSUMER);
  const flags = '--noEmit --strict --skipLibCheck --module nodenext --target esnext'.split(' ');
  const tsc = inRepository('web/node_modules/typescript/bin/tsc');
  await run(process.execPath, tsc, ...flags, 'client.ts');
});

test('the manual is where the README says', () => {
  const readme = fs.readFileSync(join(folder, 'node_modules/flashmoon/README.md'), 'utf8');
  const [, path] = /`(node_modules\/.*?)`/.exec(readme);
  assert.match(fs.readFileSync(join(folder, path), 'utf8'), /^# JavaScript/);
});

describe('in a Vite app with no config', IN_CHROMIUM, () => {
  let browser, hub;
  before(async () => {
    browser = await launchChromium();
    hub = await startFakeHub({ 'someone/tiny': MODEL, 'someone/tools': golden('tools') });
  });
  after(() => Promise.all([browser.close(), hub.close()]));

  const settingsFor = (app) => ({ root: join(folder, app), logLevel: 'warn' });

  async function build(app) {
    const warnings = [];
    const customLogger = { ...vite.createLogger('warn'), warn: (text) => warnings.push(text) };
    await vite.build({ ...settingsFor(app), customLogger });
    assert.deepEqual(warnings, []);
    return join(folder, app, 'dist');
  }

  // The headers only allow threads, whose worker is one more thing for a bundler to lose.
  const SERVERS = {
    built: async (app) => serveFolder(await build(app), { isolated: true }),
    async 'on the dev server'(app) {
      const server = { host: '127.0.0.1', port: 0, headers: ISOLATION_HEADERS };
      const dev = await (await vite.createServer({ ...settingsFor(app), server })).listen();
      return { url: dev.resolvedUrls.local[0], close: () => dev.close() };
    },
  };

  fs.cpSync(
    inRepository('web/tests/support/completion-cases.js'),
    join(folder, 'grammars/cases.js'),
  );
  fs.writeFileSync(join(folder, 'grammars/index.html'), GRAMMARS_PAGE);

  for (const [how, serve] of Object.entries(SERVERS)) {
    async function visit(t, app) {
      const server = await serve(app);
      const page = await browser.newPage();
      t.after(() => page.close().then(server.close));
      page.on('pageerror', (error) => t.diagnostic(error.message));
      await page.addInitScript(() =>
        Object.defineProperty(navigator, 'hardwareConcurrency', { value: 2 }),
      );
      await page.goto(server.url);
      return page;
    }

    test(`attention works on threads, ${how}`, async (t) => {
      const page = await visit(t, 'vite');
      assert.equal(await page.getByText('last row').textContent(), 'The last row holds 255.5');
      assert.equal(page.workers().length, 1);
    });

    test(`a model replies, ${how}`, async (t) => {
      const page = await visit(t, 'vite-chat');
      await page.getByLabel('Model').fill(`${hub.url}/someone/tiny/resolve/main/`);
      await page.getByLabel('Question').fill(QUESTION);
      await page.getByRole('button').click();
      await page.locator('button:enabled').waitFor();
      assert.equal(await page.locator('output').textContent(), await replyOfModel());
    });

    test(`a model follows grammars, ${how}`, async (t) => {
      const page = await visit(t, 'grammars');
      const source = `${hub.url}/someone/tools/resolve/main/`;
      assert.deepEqual(await page.evaluate((url) => globalThis.follow(url), source), FOLLOWED);
    });
  }

  test('attention alone has no backward pass or model code, and a visitor downloads under 200 kB of it', async (t) => {
    const dist = await build('vite');
    const paths = fs.readdirSync(dist, { recursive: true }).map((name) => join(dist, name));
    const filePaths = paths.filter((path) => fs.statSync(path).isFile());
    const files = filePaths.map((path) => fs.readFileSync(path));
    const sizes = files.map((file) => gzipSync(file).length);
    // A browser fetches one of the two wasm modules.
    const twins = sizes.filter((_, index) => filePaths[index].endsWith('.wasm'));
    assert.equal(twins.length, 2);
    const bytes = sizes.reduce((total, size) => total + size) - Math.min(...twins);
    t.diagnostic(`${bytes} bytes in ${files.length} files`);
    assert.ok(bytes < 200_000);
    const text = Buffer.concat(files).toString('latin1');
    assert.equal(
      /attention_backward|dscores|safetensors|tokenizer|huggingface|rope_theta/i.exec(text)?.[0],
      undefined,
    );
  });
});
