// The tarball as a user gets it.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { inRepository, readJson, temporaryFolder } from './checkpoints.js';

const { version } = readJson(inRepository('web/package.json'));
const TARBALL = inRepository(`build/dist/flashmoon-${version}.tgz`);

/** Gives a new folder, and a function that runs a program there and gives what it printed. */
export async function install() {
  const folder = temporaryFolder();
  const run = async (program, ...args) => {
    const running = promisify(execFile)(program, args, { cwd: folder, timeout: 120_000 });
    running.child.stdin.end();
    return (await running.catch((error) => assert.fail(error.message + error.stdout))).stdout;
  };
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  await run('npm', 'install', '--offline', '--no-audit', '--cache', temporaryFolder(), TARBALL);
  return { folder, run };
}
