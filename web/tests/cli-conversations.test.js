// The files of the command's chat: saved conversations and the history.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { endlessQwen3, inRepository, readJson, temporaryFolder } from './support/checkpoints.js';
import { hosts, node } from './support/hosts.js';

const BIN = inRepository('web/dist/cli/main.js');
const CHAT = [BIN, 'chat', endlessQwen3(), '--device=cpu', '--threads=1'];
const [UP, CTRL_C] = ['\x1b[A', '\x03'];
const EXCHANGE = [
  { role: 'user', content: 'Zoë' },
  { role: 'assistant', reasoning_content: 'Hmm.', content: 'Hello' },
];

const modeOf = (path) => fs.statSync(path).mode & 0o777;

/** Gives a home folder with `files` in it, and a function that pipes lines to a chat there. */
function homeWith(files, host = node) {
  const home = temporaryFolder();
  for (const [name, text] of Object.entries(files)) {
    fs.writeFileSync(join(home, name), text, { mode: 0o640 });
  }
  const chat = (lines, ...flags) =>
    host.run([...CHAT, ...flags], { input: lines.join('\n'), env: { HOME: home } });
  return { home, chat };
}

for (const host of hosts) {
  test(`in ${host.name}, a conversation is loaded, undone, and saved through a link`, async () => {
    const { home, chat } = homeWith({ old: JSON.stringify(EXCHANGE), target: '[]' }, host);
    fs.symlinkSync('target', join(home, 'link'));
    const lines = ['/load ~/old', 'More', '/save ~/new', '/undo', '/save ~/link'];
    const { status, stderr } = await chat(lines, '--max-tokens=3', '--logit-bias', '64=100');
    assert.equal(status, 0, stderr);
    assert.deepEqual(readJson(home, 'new').slice(2), [
      { role: 'user', content: 'More' },
      { role: 'assistant', content: 'aaa' },
    ]);
    assert.deepEqual(readJson(home, 'target'), EXCHANGE);
    assert.equal(modeOf(join(home, 'target')), 0o640);
    assert.deepEqual(
      fs.readdirSync(home).filter((name) => name.startsWith('.flashmoon')),
      [],
    );
  });

  test(`in ${host.name}, the history lasts, and a stopped retry loses nothing`, async (t) => {
    const { home } = homeWith({ old: JSON.stringify(EXCHANGE) });
    const history = join(home, 'flashmoon/history');
    const env = { HOME: home, XDG_STATE_HOME: home, FLASHMOON_NO_HISTORY: '' };
    const first = host.openTerminal(t, CHAT, env);
    await first.readUntil('> ');
    first.type('/load ~/old\r/retry\r');
    await first.readUntil('\uFFFD');
    first.type(CTRL_C);
    await first.readUntil('as it was before /retry; stopped]');
    first.type('/max 1\r\x1b[200~Zoë\rtwo\x1b[201~\r');
    await first.readUntil('(/max)]');
    first.type('/save ~/first\r/quit\r');
    assert.equal(await first.status, 0);
    assert.deepEqual(readJson(home, 'first').slice(0, 2), EXCHANGE);
    assert.match(fs.readFileSync(history, 'utf8'), /^"\/load ~\/old"\n.*\n.*\n"Zoë\\ntwo"\n/);
    assert.equal(modeOf(history), 0o600);

    const long = `"${'x'.repeat(1000)}"\n`.repeat(1100);
    fs.writeFileSync(history, `${long}${fs.readFileSync(history)}"\\u001b[2J"\n"torn\n`);
    const second = host.openTerminal(t, [...CHAT, '--max-tokens=1'], env);
    for (const keys of [UP.repeat(4), UP.repeat(2)]) {
      await second.readUntil('> ');
      second.type(`${keys}\r`);
      await second.readUntil('(/max)]');
    }
    second.type('/save ~/second\r/quit\r');
    assert.equal(await second.status, 0);
    const [pasted, , escaped] = readJson(home, 'second');
    assert.deepEqual([pasted.content, escaped.content], ['Zoë\ntwo', '\uFFFD[2J']);
    assert.ok(fs.statSync(history).size < 600_000);
  });
}

test('a retry draws anew under a seed, and one that fails loses nothing', async () => {
  const tooLong = [{ role: 'user', content: '0123456789'.repeat(20) }, EXCHANGE[1]];
  const { home, chat } = homeWith({ long: JSON.stringify(tooLong) });
  const lines = ['Hi', '/save ~/a', '/retry', '/save ~/b', '/load ~/long', '/retry', '/save ~/c'];
  const flags = ['--temperature=5', '--seed=1', '--max-tokens=20', '--context=64'];
  assert.match((await chat(lines, ...flags)).stderr, /a context of 64/);
  const [a, b, c] = ['a', 'b', 'c'].map((name) => readJson(home, name));
  assert.deepEqual([b.length, b[0]], [2, a[0]]);
  assert.notEqual(b[1].content, a[1].content);
  assert.deepEqual(c, tooLong);
});

test('a file that cannot be used is named, and left alone', async () => {
  const { home, chat } = homeWith({
    notes: 'My notes',
    latin1: Buffer.from('["\xe9"]', 'latin1'),
    huge: '',
  });
  fs.truncateSync(join(home, 'huge'), 2 ** 25);
  const refusals = {
    '/load ~/absent': /no file .*absent/,
    '/load ~': /not a regular file/,
    '/load ~/huge': /huge: it has 33554432 bytes/,
    '/load ~/latin1': /latin1.*UTF-8/,
    '/save ~/notes': /replaces only a saved conversation/,
    '/save ~/absent/file': /cannot write .*absent\/file: ENOENT/,
  };
  const { status, stderr } = await chat(Object.keys(refusals), '--system=Be kind.');
  assert.equal(status, 1);
  const complaints = stderr.match(/^flashmoon: .*/gm);
  Object.values(refusals).forEach((cause, index) => assert.match(complaints[index], cause));
  assert.equal(fs.readFileSync(join(home, 'notes'), 'utf8'), 'My notes');
  assert.ok(!fs.existsSync(join(home, '.local')), 'piped lines were kept');
});
