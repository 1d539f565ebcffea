// The package's bin, run as users run it.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, openSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import {
  alteredQwen3,
  endlessQwen3,
  golden,
  inRepository,
  readJson,
  temporaryFolder,
} from './support/checkpoints.js';
import { startFakeHub } from './support/fake-hub.js';
import { hosts, node } from './support/hosts.js';

const manifest = readJson(inRepository('web/package.json'));
const BIN = inRepository(`web/${manifest.bin.flashmoon}`);
const MODEL = ['--model', endlessQwen3()];
const CHAT = ['chat', ...MODEL, '--device=cpu'];
const CONTROL = /[^\P{Cc}\t\n\r]/u;
const [CTRL_C, CTRL_D] = ['\x03', '\x04'];

const [MARKS_ON, MARKS_OFF] = ['\x1b[?2004h', '\x1b[?2004l'];
const noFullDevice = !existsSync('/dev/full') && 'there is no /dev/full';
const marked = (text) => `\x1b[200~${text}\x1b[201~`;

const call = (args, options, host = node) => host.run([BIN, ...args], options);

async function succeed(...how) {
  const result = await call(...how);
  assert.equal(result.status, 0, result.stderr);
  return result;
}

async function fail(args, cause, options) {
  const { status, stderr } = await call(args, options);
  assert.equal(status, 1);
  assert.match(stderr, /^flashmoon: /m);
  assert.match(stderr, cause);
}

const report = async (args, host) =>
  JSON.parse((await succeed([...args, '--json'], {}, host)).stdout);

/** The prompt tokens that each reply had to read. */
const tokensRead = (notes) => [...notes.matchAll(/; (\d+) read/g)].map(([, count]) => +count);

for (const host of hosts) {
  describe(`in ${host.name}`, () => {
    for (const device of ['cpu', 'gpu']) {
      test(`piped messages and commands on the ${device}`, async () => {
        const lines = ['\uFEFF/max 3', '/greedy', '/think on', '/system Be kind.', 'one\\', 'two'];
        const input = [...lines, 'three', '/reset', '/help', '/quit', 'never read'].join('\r\n');
        const { stderr } = await succeed(['chat', ...MODEL, '--device', device], { input }, host);
        assert.equal(stderr.match(/^\[3 tokens.*cut short by the token limit/gm).length, 2);
        assert.match(stderr, /forgotten[^]*\/topk K/);
        assert.equal(/^MATCH: the GPU agrees/m.test(stderr), device === 'gpu');
      });
    }

    test('on a terminal, a paste is one message, and Ctrl-C keeps the conversation', async (t) => {
      const terminal = host.openTerminal(t, [BIN, ...CHAT]);
      const enter = async (keys) => {
        await terminal.readUntil('> ');
        terminal.type(keys);
      };
      await enter('/max 1\r');
      await enter(`never sent${CTRL_C}`);
      await terminal.readUntil('^C');
      await enter('Zoë\r\nand\r\n');
      await terminal.readUntil('and');
      await terminal.readUntil('  ');
      terminal.type(`${marked('\tmore\r')}\r`);
      const pasted = await terminal.readUntil('(/max)]');
      const piped = await succeed([...CHAT, '--max-tokens=1'], { input: 'Zoë\\\nand\\\n\tmore' });
      assert.deepEqual(tokensRead(pasted), tokensRead(piped.stderr));

      await enter('/max 0\r');
      await terminal.readUntil('\n');
      await enter('Go on.\r');
      await terminal.readUntil('\uFFFD');
      terminal.type(CTRL_C);
      const [read] = tokensRead(await terminal.readUntil('; stopped]'));
      assert.ok(read < tokensRead(pasted)[0] + 5, `${read} tokens were read`);
      await enter(CTRL_D);
      assert.equal(await terminal.status, 0);
    });

    test('a paste during a reply is whole, and one stopped while it is read is forgotten', async (t) => {
      const terminal = host.openTerminal(t, [BIN, ...CHAT, '--threads=1']);
      await terminal.readUntil(MARKS_ON);
      terminal.type('Hi\r');
      await terminal.readUntil('\uFFFD');
      const text = `é${'0123456789'.repeat(10_000)}`;
      terminal.type(`/reset\r/max 1\r${marked(text)}\r${CTRL_C}`);
      await terminal.readUntil('; stopped]');
      await terminal.readUntil('Reading: ');
      const { stderr } = await call([...CHAT, '--context=2'], { input: text });
      const [, total] = /has (\d+ tokens)/.exec(stderr);
      assert.match(await terminal.readUntil(' tokens'), new RegExp(`^\\d+ of ${total}`));

      terminal.type(CTRL_C);
      await terminal.readUntil('the message is forgotten; stopped]');
      terminal.type('hi\r');
      assert.ok(tokensRead(await terminal.readUntil('(/max)]'))[0] < 40);
      terminal.type('/exit\r');
      await terminal.readUntil(MARKS_OFF);
      assert.equal(await terminal.status, 0);
    });

    test('the benchmarks print JSON', async () => {
      const shape = ['--shape=1,4,2,33,65,16,16', '--causal', '--dtype=f16', '--device=cpu'];
      const [attention] = await report(['bench', 'attention', ...shape], host);
      assert.deepEqual([attention.shape, attention.causal], [[1, 4, 2, 33, 65, 16, 16], true]);
      assert.ok(attention.gflops > 0 && attention.error < 1e-2);

      const [kernel] = await report(['bench', 'kernels', '--only=argmax', '--device=gpu'], host);
      assert.ok(kernel.ms > 0 && kernel.error === 0);

      const quantized = await report(
        ['bench', 'kernels', '--only=gemv 4096 x 1024 q', '--device=cpu'],
        host,
      );
      assert.deepEqual(
        quantized.map(({ error }) => error < 4e-4),
        [true, true, true, true],
      );

      const folder = temporaryFolder();
      copyFileSync(join(golden('qwen3'), 'config.json'), join(folder, 'config.json'));
      const model = ['--model', folder, '--random-weights', '--weights=q4', '--device=cpu'];
      const sizes = ['--prefill=8', '--decode=4', '--depths=0,30', '--repeats=1'];
      const { depths } = await report(['bench', 'model', ...model, ...sizes], host);
      assert.deepEqual([depths[0].depth, depths[1].depth], [0, 30]);
      assert.ok(depths[1].decode_tokens_per_second > 0);
    });
  });
}

test("a model's control characters reach a pipe, but never a terminal", async (t) => {
  const noisy = [...CHAT, '--temperature=100', '--seed=1', '--max-tokens=900'];
  const { stdout } = await succeed(noisy, { input: 'Hi' });
  assert.ok(stdout.includes('\x1b') && stdout.includes('\x07'));

  const terminal = node.openTerminal(t, [BIN, ...noisy]);
  await terminal.readUntil('> ');
  terminal.type('Hi\r');
  await terminal.readUntil('\n');
  const reply = (await terminal.readUntil('[900 tokens'))
    .replaceAll('\x1b[2m', '')
    .replaceAll('\x1b[0m', '');
  assert.ok(reply.length > 500);
  assert.doesNotMatch(reply, CONTROL);
});

test("control characters in a model's files and name do not reach the notes or the errors", async () => {
  const noise = '\x1b[2J\x9b2J\x07';
  const folder = join(temporaryFolder(), noise);
  renameSync(alteredQwen3({ 'generation_config.json': { [noise]: 1 } }), folder);
  const loaded = await succeed(['chat', '--device=cpu', '--model', folder]);
  const refused = await call([
    'chat',
    '--model',
    alteredQwen3({ 'config.json': { model_type: noise } }),
  ]);
  for (const { stderr } of [loaded, refused]) {
    assert.match(stderr, /\[2J/);
    assert.doesNotMatch(stderr, CONTROL);
  }
});

test('a bad command is reported, and the chat goes on', async () => {
  const input = '/temp x\n/topp 2\n/nope\x1b[2J\n/topk 5\n//Hi\n';
  const { status, stderr } = await call([...CHAT, '--max-tokens=2'], { input });
  assert.equal(status, 1);
  assert.match(stderr, /needs a number.*\n.*topP is 2.*\n.*no command \/nope/);
  assert.match(stderr, /Temperature 1, top-k 5, top-p 1\n\[2 tokens/);
  assert.doesNotMatch(stderr, CONTROL);
});

test('/reset keeps the system message, and a bare /system removes it', async () => {
  const ask = async (flags, input) =>
    (await succeed([...CHAT, '--max-tokens=8', '--kv=f32', ...flags], { input })).stdout;
  const [plain, kind] = [await ask([], 'Hi'), await ask(['--system=Be kind.'], 'Hi')];
  assert.notEqual(plain, kind);
  const replies = await ask([], '/system Be kind.\nHi\n/reset\nHi\n/reset\n/system\nHi');
  assert.equal(replies, kind + kind + plain);
});

test('numbers are read as the native command reads them', async () => {
  const { whole, real } = readJson(inRepository('tests/cli/numbers.json'));
  const cases = [
    ...Object.entries(whole).map(([text, right]) => [`/topk ${text}`, right, `top-k ${right},`]),
    ...Object.entries(real).map(([text, right]) => [`/temp ${text}`, right, `ture ${right},`]),
  ];
  const input = cases.map(([line]) => line).join('\n');
  const notes = (await call(CHAT, { input })).stderr.trim().split('\n').slice(-cases.length);
  for (const [index, [line, right, note]] of cases.entries()) {
    assert.match(notes[index], new RegExp(typeof right === 'string' ? right : note), line);
  }
});

test('a bare model, /clear and /exit are accepted, in lines that end in CR', async () => {
  const args = ['chat', MODEL[1], '--device=cpu', '--max-tokens=010'];
  const { stdout, stderr } = await succeed(args, { input: 'Hi\r/clear\rHi\r/exit\rHi\r' });
  assert.equal(stderr.match(/^\[10 tokens/gm).length, 2);
  assert.equal(stdout, stdout.slice(0, stdout.length / 2).repeat(2));
});

test('a Latin-1 line is skipped, and UTF-16 or an endless line ends the chat', async () => {
  const answer = async (input) => {
    const { status, stderr } = await call([...CHAT, '--max-tokens=1'], { input });
    assert.equal(status, 1);
    return stderr;
  };
  const latin1 = await answer(Buffer.from('/greedy\ncaf\xe9\nHi\n', 'latin1'));
  assert.match(latin1, /line 2 of standard input is not valid UTF-8 at byte 3.*\n\[1 tokens.*\n$/);
  assert.match(await answer(Buffer.from('\uFEFFHi\nHi\n', 'utf16le')), /is UTF-16.*\n$/);
  assert.match(await answer(Buffer.alloc(2 ** 26 + 1, 'x')), /line 1 .* more than the limit.*\n$/);
});

test('output that cannot be written ends an endless reply', { skip: noFullDevice }, () => {
  const stdio = ['pipe', openSync('/dev/full', 'w'), 'pipe'];
  const options = { input: 'Hi', stdio, encoding: 'utf8', timeout: 120_000 };
  const { status, stderr } = spawnSync(process.execPath, [BIN, ...CHAT], options);
  assert.equal(status, 1);
  assert.match(stderr, /cannot write to standard output: ENOSPC/);
});

test('a full context is reported', async () => {
  const input = 'Hello there\n'.repeat(4);
  const { stderr } = await succeed([...CHAT, '--context=80', '--max-tokens=9'], { input });
  assert.match(stderr, /messages were dropped/);
});

test('a model is downloaded once, and then needs no network', async (t) => {
  const hub = await startFakeHub({ 'someone/tiny': golden('qwen3') });
  t.after(() => hub.close());
  const env = { HF_ENDPOINT: hub.url, FLASHMOON_CACHE: temporaryFolder() };
  const args = ['chat', '--model=someone/tiny', '--device=cpu', '--max-tokens=4'];
  const first = await succeed(args, { input: 'Hi', env });
  assert.match(first.stderr, /Downloading someone\/tiny \(0.1 MB\)/);

  hub.requests.length = 0;
  const second = await succeed(args, { input: 'Hi', env: { ...env, HF_HUB_OFFLINE: '1' } });
  assert.doesNotMatch(second.stderr, /Downloading/);
  assert.equal(second.stdout, first.stdout);
  assert.deepEqual(hub.requests, []);
});

test('the benchmarks print tables', async () => {
  const table = async (...args) => (await succeed(['bench', ...args, '--device=cpu'])).stdout;
  assert.match(await table('attention', '--shape=1,2,1,8,8,4,4'), /flash ms.*\n.*1 x 2\/1 x 8\/8/);
  assert.match(await table('kernels', '--only=argmax'), /^CPU[^]*argmax.* GB\/s/);
  assert.match(await table('model', ...MODEL, '--prefill=8', '--decode=4'), /tokens\/s\n +0 +\d/);
});

test('help and the version need no model', async () => {
  assert.equal((await succeed(['--version'])).stdout, `${manifest.version}\n`);
  assert.match((await succeed(['--help'])).stdout, /chat .*\n +bench /);
  assert.match((await succeed(['chat', '-h'])).stdout, /--repetition-penalty F/);
});

test('mistakes are explained', async () => {
  await fail([], /a command is needed; try chat or bench/);
  await fail(['bench', 'nothing'], /no command 'nothing'/);
  await fail([...CHAT, '--top-p=0,9'], /--top-p needs a number.*comma/);
  await fail([...CHAT, 'other'], /give one model/);
  await fail([...CHAT, '--colour'], /--colour/);
  await fail([...CHAT, '--temperature=-1'], /--temperature is -1/);
  await fail([...CHAT, '--context=9999999'], /2 to 1048576/);
  await fail(['chat', '--model=./nowhere'], /not a folder/);
  await fail(['bench', 'attention', '--shape=1,2'], /7 sizes, not 2/);
  await fail(['bench', 'kernels', '--only=nothing', '--device=cpu'], /contains 'nothing'/);
});
