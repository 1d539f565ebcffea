// The chat page: loading a model, and going on when that or the device fails.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { loadModel } from '../dist/model/index.js';
import { IN_CHROMIUM } from './support/browser.js';
import { wideQwen3, wordyQwen3 } from './support/checkpoints.js';
import { useBrowser } from './support/page.js';
import { REPLY_TOKENS, squeeze } from './support/visitor.js';

const models = {
  'test/words': wordyQwen3(),
  'test/other': wordyQwen3((id) => ` other${id} `),
  'test/wide': wideQwen3(),
};

/** What the package itself replies to each prompt in turn. */
async function repliesTo(prompts) {
  const model = await loadModel(models['test/words'], { device: 'cpu' });
  const chat = await model.chat();
  const replies = [];
  for (const prompt of prompts) {
    replies.push(squeeze((await chat.send(prompt, { maxTokens: REPLY_TOKENS }).result).text));
  }
  await model.dispose();
  return replies;
}

/** Runs in a worker. */
function refuseMemory() {
  WebAssembly.Memory = function () {
    throw new RangeError('could not allocate memory');
  };
}

/** Runs in a worker. Auto asks the adapter, and the kernels are tuned by what the device says. */
function passForHardware({ toKernels }) {
  const get = () => ({ vendor: 'nvidia', device: 'Stand-in', isFallbackAdapter: false });
  Object.defineProperty(GPUAdapter.prototype, 'info', { get });
  if (toKernels) Object.defineProperty(GPUDevice.prototype, 'adapterInfo', { get });
}

/** Holds back each request to load a model until its worker has run `prepare(argument)`. */
async function beforeEachLoad(page, prepare, argument) {
  await page.exposeFunction('prepareWorkers', async () => {
    await Promise.allSettled(page.workers().map((worker) => worker.evaluate(prepare, argument)));
  });
  await page.evaluate(() => {
    const { postMessage } = Worker.prototype;
    Worker.prototype.postMessage = async function (message) {
      if (message.method === 'load') await globalThis.prepareWorkers();
      postMessage.call(this, message);
    };
  });
}

describe('the page on wasm', IN_CHROMIUM, () => {
  const visit = useBrowser({ models });

  it('loads, replies, and goes on after a reload with no download', async (t) => {
    const expected = await repliesTo(['Hello', 'More']);
    const visitor = await visit(t, { isolated: true });
    const { page, hub } = visitor;
    await visitor.choose('test/words', 'CPU');
    await visitor.load();
    assert.match(await visitor.status.innerText(), /CPU: /);
    assert.equal(await visitor.ask('Hello'), expected[0]);
    assert.match(await visitor.lastTurn.innerText(), /6 tokens · [\d.,]+\stokens\/s/);

    hub.requests.length = 0;
    await page.reload();
    await visitor.see('Already saved');
    await visitor.load();
    assert.equal(await visitor.ask('More'), expected[1]);
    assert.deepEqual(await visitor.prompts(), ['Hello', 'More']);
    assert.deepEqual(hub.requests, []);
  });

  it('offers the CPU when there is no WebGPU', async (t) => {
    const visitor = await visit(t);
    await visitor.choose('test/words', 'GPU');
    await visitor.startLoading();
    await visitor.seeAlert('WebGPU is not available');
    await visitor.button('Use the CPU').click();
    await visitor.waitForModel();
    assert.deepEqual([await visitor.ask('Hello')], await repliesTo(['Hello']));

    await visitor.useDevice('Auto');
    await visitor.load();
    await visitor.seeAlert('Running on the CPU');
    assert.deepEqual(await visitor.prompts(), ['Hello']);
  });

  it('cancels a download, and goes on from one that failed', async (t) => {
    const visitor = await visit(t);
    const { page, hub } = visitor;
    await visitor.choose('test/words', 'CPU');
    await visitor.load();
    await visitor.ask('Hello');

    await visitor.choose('test/other', 'CPU');
    hub.fault = () => ({ stallAfter: 0 });
    await visitor.startLoading();
    await page.getByRole('progressbar').waitFor();
    hub.fault = undefined;
    await visitor.button('Cancel').click();
    await visitor.see(/kB to download/);

    hub.fault = () => ({ status: 400 });
    await visitor.startLoading();
    await visitor.seeAlert('The download failed');
    hub.fault = undefined;
    await visitor.button('Try again').click();
    await visitor.waitForModel();
    assert.deepEqual(await visitor.prompts(), ['Hello']);
  });

  it('runs a model, and keeps a conversation, that it has no room to save', async (t) => {
    const visitor = await visit(t);
    const { page } = visitor;
    const devTools = await page.context().newCDPSession(page);
    const { origin } = new URL(page.url());
    await devTools.send('Storage.overrideQuotaForOrigin', { origin, quotaSize: 1000 });
    await visitor.choose('test/words', 'CPU');
    await visitor.startLoading();
    await visitor.seeAlert('cannot be saved in this browser');
    await visitor.button('Load without saving').click();
    await visitor.waitForModel();
    assert.deepEqual([await visitor.ask('Hello')], await repliesTo(['Hello']));

    await page.evaluate(() => {
      Storage.prototype.setItem = () => {
        throw new DOMException('full', 'QuotaExceededError');
      };
    });
    await visitor.ask('More');
    await visitor.see('will not survive a reload');
    assert.deepEqual(await visitor.prompts(), ['Hello', 'More']);
  });

  it('tries again when there was too little memory', async (t) => {
    const visitor = await visit(t);
    await visitor.pickFolder('test/words', 'CPU');
    const mend = await visitor.breakWorkers(refuseMemory);
    await visitor.startLoading();
    await visitor.seeAlert('There is not enough memory');
    await mend();
    await visitor.button('Try again').click();
    await visitor.waitForModel();
  });

  it('shows what quantizing saves, and offers 4 bits when memory is short', async (t) => {
    const visitor = await visit(t);
    await visitor.pickFolder('test/wide', 'CPU');
    await visitor.see(/3\d\d kB in memory/, visitor.settings);
    await visitor.settings.getByRole('radio', { name: '8-bit' }).check();
    await visitor.see(/ 9\d kB in memory/, visitor.settings);
    const mend = await visitor.breakWorkers(refuseMemory);
    await visitor.startLoading();
    await visitor.seeAlert('There is not enough memory');
    await mend();
    await visitor.button('Load in 4 bits').click();
    await visitor.waitForModel();
    await visitor.see(', q4', visitor.status);
    await visitor.see(/ 6\d kB in memory/, visitor.settings);
    await visitor.ask('Hello');
  });

  it("saves a model from a server that hides its ranges' headers, and deletes it", async (t) => {
    const visitor = await visit(t);
    visitor.hub.exposeHeaders = false;
    await visitor.choose('test/words', 'CPU');
    await visitor.load();
    visitor.page.once('dialog', (dialog) => dialog.accept());
    await visitor.page.getByRole('button', { name: /^Delete .*test\/words/ }).click();
    await visitor.see('No models yet');
    await visitor.see(/kB to download/);
  });
});

describe('the page on WebGPU', IN_CHROMIUM, () => {
  const visit = useBrowser({ webgpu: true, models });

  // One story, since each load compiles every shader anew, which a software GPU does slowly.
  it('takes a hardware GPU on Auto, replies, stops, and goes on when it is lost in mid-reply', async (t) => {
    const expected = await repliesTo(['Hello', 'More']);
    const visitor = await visit(t);
    const { page, hub, lastTurn } = visitor;
    await visitor.choose('test/words', 'Auto');
    await visitor.load();
    await visitor.seeAlert('the only GPU is emulated in software');

    await page.reload();
    const disguise = { toKernels: true };
    await beforeEachLoad(page, passForHardware, disguise);
    await visitor.load();
    await visitor.see('Already saved');
    const status = await visitor.status.innerText();
    assert.match(status, /GPU: Stand-in, discrete\s+Checked against the CPU/);
    assert.equal(await page.getByText('Running on the CPU').count(), 0);
    assert.equal(await visitor.ask('Hello'), expected[0]);

    await visitor.send('More', { maxTokens: '' });
    await visitor.see(expected[1], lastTurn);
    await visitor.button('Stop').click();
    await visitor.see(/^Stopped/, lastTurn);

    await visitor.button('Write the reply again', lastTurn).click();
    await visitor.button('Stop').waitFor();
    await visitor.see(/word\d/, lastTurn);
    await page.workers()[0].evaluate(() => {
      const { createCommandEncoder } = GPUDevice.prototype;
      GPUDevice.prototype.createCommandEncoder = function (descriptor) {
        this.destroy();
        return createCommandEncoder.call(this, descriptor);
      };
    });
    await visitor.seeAlert('The GPU was lost');
    assert.match(await lastTurn.innerText(), /word\d.*Interrupted/s);

    // A software GPU compiles the kernels for hardware slowly, so once is enough.
    disguise.toKernels = false;
    hub.requests.length = 0;
    await visitor.button('Load the model again').click();
    await visitor.waitForModel();
    await visitor.see('Checked against the CPU', visitor.status);
    await visitor.ask('Last');
    assert.deepEqual(await visitor.prompts(), ['Hello', 'More', 'Last']);
    assert.deepEqual(hub.requests, []);
  });

  it('offers the CPU when the GPU fails the MATCH gate', async (t) => {
    const visitor = await visit(t);
    await visitor.pickFolder('test/words', 'GPU');
    // A GPU that compiles nothing and runs nothing.
    const mend = await visitor.breakWorkers(() => {
      const idle = () => new Proxy({}, { get: () => () => {} });
      GPUDevice.prototype.createComputePipeline = idle;
      GPUDevice.prototype.createBindGroup = idle;
      GPUCommandEncoder.prototype.beginComputePass = idle;
    });
    await visitor.startLoading();
    await visitor.seeAlert('The GPU gave wrong answers');
    assert.doesNotMatch(await visitor.page.locator('.dock').innerText(), /MATCH/);
    await visitor.button('Use the CPU').click();
    await visitor.see(/CPU: /, visitor.status);
    await mend();
  });
});
