// Node and Deno, as processes that run a script in the way that a user would.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** A process that hangs is killed, so that its test fails and the others go on. */
const LIFETIME = { timeout: 480_000, killSignal: 'SIGKILL' };

/** Node cannot open a pseudo-terminal, but Python can. */
const ON_TERMINAL = [
  'python3',
  '-c',
  'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))',
];

function start([program, ...args], env) {
  return spawn(program, args, { ...LIFETIME, env: { ...process.env, ...env } });
}

class Host {
  constructor(name, command) {
    this.name = name;
    this.command = command;
  }

  /** Runs a script until it ends by itself. */
  async run(args, { input = '', env } = {}) {
    const child = start([...this.command, ...args], env);
    child.stdin.end(input);
    const [stdout, stderr, [code, signal]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, 'close'),
    ]);
    return { status: code ?? signal, stdout, stderr };
  }

  /**
   * Calls `action(exports of flashmoon/model, argument)` in a new process, which must then end by
   * itself. The function travels as source, and its argument and result as JSON.
   */
  async evaluate(action, argument = null, options = {}) {
    const input = `(${action})`;
    const args = [pathOf('evaluate.js'), JSON.stringify(argument)];
    const { status, stdout, stderr } = await this.run(args, { ...options, input });
    assert.equal(status, 0, stderr);
    return JSON.parse(stdout);
  }

  /** Starts a script on a terminal, which is closed with the test. */
  openTerminal(test, args, env = { FLASHMOON_NO_HISTORY: '1' }) {
    const child = start([...ON_TERMINAL, ...this.command, ...args], { TERM: 'xterm', ...env });
    test.after(() => child.kill());
    return new Terminal(child);
  }
}

class Terminal {
  #keyboard;
  #screen;
  #unread = '';

  constructor(child) {
    this.#keyboard = child.stdin;
    this.#screen = child.stdout.setEncoding('utf8')[Symbol.asyncIterator]();
    this.status = once(child, 'exit').then(([status]) => status);
  }

  type(keys) {
    this.#keyboard.write(keys);
  }

  /** What was printed since the last call, up to the end of `wanted`. */
  async readUntil(wanted) {
    while (!this.#unread.includes(wanted)) {
      const { done, value } = await this.#screen.next();
      assert.ok(!done, `'${wanted}' never came after: ${JSON.stringify(this.#unread)}`);
      this.#unread += value;
    }
    const read = this.#unread.slice(0, this.#unread.indexOf(wanted) + wanted.length);
    this.#unread = this.#unread.slice(read.length);
    return read;
  }
}

export const node = new Host('Node', [process.execPath]);
export const deno = new Host('Deno', [pathOf('../../../.env/deno/bin/deno'), 'run', '-A']);
export const hosts = [node, deno];
