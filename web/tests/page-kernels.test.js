// The chat page's second view, which checks and times the kernels.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { IN_CHROMIUM } from './support/browser.js';
import { useBrowser } from './support/page.js';

const PHONE = { width: 375, height: 667 };
const CHECKS = 'Kernel checks';
const ATTENTION = 'Naive against flash attention';

/** Runs in the page. All the kernels would take minutes, so its requests ask for those so named. */
function narrowTo(only) {
  const { postMessage } = Worker.prototype;
  Worker.prototype.postMessage = function (message) {
    if (message.request?.name === 'bench_kernels') message.request.options.only = only;
    postMessage.call(this, message);
  };
}

/** Runs in a worker: a GPU that compiles nothing and runs nothing. */
function idleGpu() {
  const idle = () => new Proxy({}, { get: () => () => {} });
  GPUDevice.prototype.createComputePipeline = idle;
  GPUDevice.prototype.createBindGroup = idle;
  GPUCommandEncoder.prototype.beginComputePass = idle;
}

async function run(visitor, name) {
  await visitor.page.getByRole('link', { name: 'Kernels' }).click();
  const card = visitor.page.getByRole('region', { name });
  await visitor.button('Run', card).dblclick();
  return card;
}

async function assertAllColumnsShow(card) {
  const table = card.getByRole('group');
  assert.equal(await table.getByRole('columnheader').count(), 6);
  assert.equal(await table.evaluate((box) => box.scrollWidth - box.clientWidth), 0);
}

describe('the kernels view without WebGPU', IN_CHROMIUM, () => {
  const visit = useBrowser();

  it('checks the kernels on the CPU instead, and shows all of the results on a phone', async (t) => {
    const visitor = await visit(t, { viewport: PHONE });
    await visitor.page.evaluate(narrowTo, 'rms norm');
    const card = await run(visitor, CHECKS);
    await visitor.seeAlert('WebGPU is not available');
    await visitor.button('Use the CPU').click();
    await visitor.see(/^2 of 2 passed · Finished on CPU/, card);
    await assertAllColumnsShow(card);
  });
});

describe('the kernels view on WebGPU', IN_CHROMIUM, () => {
  const visit = useBrowser({ webgpu: true });

  it('plots naive against flash attention', async (t) => {
    const visitor = await visit(t, { viewport: PHONE });
    const card = await run(visitor, ATTENTION);
    await card.getByRole('rowheader', { name: '128' }).waitFor();
    await visitor.button('Stop', card).click();
    await visitor.see(/Stopped on GPU/, card);
    const plotted = await card.getByRole('img').textContent();
    assert.match(plotted, /naive at 128: [\d.]+ .?s.*flash at 128: [\d.]+ .?s/);
    await assertAllColumnsShow(card);
  });

  it('offers the CPU after a wrong result from the GPU', async (t) => {
    const visitor = await visit(t);
    await visitor.page.evaluate(narrowTo, 'gemv 2048 x 1024 f32');
    const mend = await visitor.breakWorkers(idleGpu);
    const checks = await run(visitor, CHECKS);
    await visitor.see(/^0 of 1 passed/, checks);
    await visitor.see('The GPU gave wrong answers', checks);

    const attention = await run(visitor, ATTENTION);
    await visitor.see('The GPU gave wrong answers', attention);
    await visitor.button('Use the CPU', checks).waitFor();
    await visitor.button('Use the CPU', attention).click();
    await visitor.see(/(Running|Finished) on CPU/, attention);
    await mend();
  });
});
