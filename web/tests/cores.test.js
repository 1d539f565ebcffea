// A container's CPU quota, in the layouts that the C++ tests read too.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { quotaInCores } from '../dist/core/cores.js';
import { inRepository, readJson, temporaryFolder } from './support/checkpoints.js';

for (const { name, files, cores = Infinity } of readJson(inRepository('tests/core/cgroups.json'))) {
  test(`the CPU quota of ${name}`, async () => {
    const root = temporaryFolder();
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), text);
    }
    assert.equal(await quotaInCores(root), cores);
  });
}
