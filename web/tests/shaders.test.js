// Dawn refuses shaders that wgpu accepts, so it gets every variant that the native tests compiled.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { create } from 'webgpu';
import { requestDevice } from '../dist/gpu/adapter.js';
import { DAWN_FLAGS } from '../dist/gpu/matrix-units.js';
import { Resources } from '../dist/gpu/resources.js';
import { inRepository } from './support/checkpoints.js';

const RECORDED = inRepository('build/shaders');
const skip = !existsSync(RECORDED) && '`make test-native` has not recorded its shaders';

// The software GPU has matrix units only at its own width.
delete process.env.LP_NATIVE_VECTOR_WIDTH;
const device = await requestDevice('gpu');

/** It checks a shader as fully, in a quarter of the time, but has low limits and no driver. */
globalThis.driverless = create([...DAWN_FLAGS, 'backend=null']);
const requiredFeatures = ['subgroups', 'shader-f16'];
const checker = await (
  await globalThis.driverless.requestAdapter()
).requestDevice({ requiredFeatures });
after(() => [device, checker].forEach((each) => each.destroy()));

/** A shader on matrix units opens with their spelling, which is all that the two compilers differ in. */
function asDawnSpellsIt(wgsl) {
  const side = /coop_mat(\d+)/.exec(wgsl)?.[1];
  if (!side) return wgsl;
  const spelling = readFileSync(inRepository('src/gpu/wgsl/matrices_dawn.wgsl'), 'utf8');
  return spelling.replaceAll('EDGE', side) + wgsl.slice(wgsl.search(/^const /m));
}

async function complaintOf(device, wgsl, label) {
  device.pushErrorScope('validation');
  new Resources(device).createPipeline(wgsl, label);
  return (await device.popErrorScope())?.message;
}

test(
  'Dawn accepts every variant, and compiles a tenth of them for the driver',
  { skip },
  async (t) => {
    const names = readdirSync(RECORDED);
    t.diagnostic(`${names.length} shaders`);
    assert.ok(names.length > 300, `only ${names.length} shaders were recorded`);
    for (const [index, name] of names.entries()) {
      const wgsl = asDawnSpellsIt(readFileSync(join(RECORDED, name), 'utf8'));
      // Dawn has no barrier for a subgroup, and is never given the kernels that hardware gets natively.
      if (wgsl.includes('subgroupBarrier')) continue;
      if (index % 10 !== 0 && !(await complaintOf(checker, wgsl, name))) continue;
      assert.equal(await complaintOf(device, wgsl, name), undefined);
    }
  },
);

test('and would refuse a barrier that some threads miss', async () => {
  const wgsl = `@compute @workgroup_size(64)
    fn main(@builtin(local_invocation_index) i: u32) { if (i > 0) { workgroupBarrier(); } }`;
  for (const each of [checker, device]) {
    assert.match(await complaintOf(each, wgsl, 'uneven'), /uniform control flow/);
  }
});
