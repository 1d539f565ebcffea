// Drives the built chat page, in build/web, as a visitor would.
import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { loadModel } from '../dist/model/index.js';
import { IN_CHROMIUM, launchChromium, serveFolder } from './support/browser.js';
import { alteredQwen3, golden, inRepository, readJson, wideQwen3 } from './support/checkpoints.js';
import { startFakeHub } from './support/fake-hub.js';
import { REPLY_TOKENS, Visitor, squeeze } from './support/visitor.js';

/** A software GPU compiles shaders slowly, the more so on a busy machine. */
const PATIENCE_MS = 90_000;

const HTML_REPLY = `

<script>document.title = 'ran'</script>

<img src="/beacon" onerror="document.title = 'ran'"> <code><svg/onload="document.title = 'ran'">

<form action="/beacon"><input name="password"></form><style>body { display: none }</style>

<iframe src="/beacon"></iframe><meta http-equiv="refresh" content="0;url=/beacon">

**Bold**, ![a picture](/beacon), [a trap](javascript:alert(1)) and [a link](https://example.com/).

- [x] A task: 2*3*4 and x**2 + y**2

`;

const models = {
  'test/words': writeModel((id) => ` word${id} `),
  'test/html': writeModel((id) => `${HTML_REPLY}${id}`),
  'test/wide': wideQwen3(),
  'test/short': alteredQwen3({ 'config.json': { max_position_embeddings: 64 } }),
};

/**
 * A golden checkpoint with room for a very long reply, and no end token. Its weights are random, so
 * it is made to say something by giving new text to the tokens that prompts do not need.
 */
function writeModel(textOf) {
  const { model } = readJson(golden('qwen3'), 'tokenizer.json');
  const spell = (id) => textOf(id).replaceAll(' ', 'Ġ').replaceAll('\n', 'Ċ');
  const respell = ([token, id]) => [/[a-zA-Z\dĠĊ]/.test(token) ? token : spell(id), id];
  model.vocab = Object.fromEntries(Object.entries(model.vocab).map(respell));
  return alteredQwen3({
    'tokenizer.json': { model },
    'config.json': { eos_token_id: null, max_position_embeddings: 2 ** 17 },
    'generation_config.json': { eos_token_id: null },
  });
}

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

/** Gives the function with which a test opens the page, from a sub-path, in a new profile. */
function useBrowser({ webgpu }) {
  let browser;
  before(async () => (browser = await launchChromium({ webgpu })));
  after(() => browser.close());

  return async (t, { isolated = false, viewport } = {}) => {
    const hub = await startFakeHub(models);
    const site = await serveFolder(inRepository('build'), { isolated });
    const page = await browser.newPage({ viewport });
    page.setDefaultTimeout(PATIENCE_MS);
    // Otherwise the page would ask the real hub for the size of its default model.
    await page.addInitScript(() => {
      localStorage['flashmoon-model-v1'] ??= JSON.stringify({ source: '' });
    });
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => {
      if (message.text().includes('Content Security Policy')) faults.push(message.text());
    });
    t.after(async () => {
      await Promise.all([page.close(), hub.close(), site.close()]);
      assert.deepEqual(faults, []);
    });
    await page.goto(`${site.url}/web/`);
    return new Visitor(page, hub, models);
  };
}

describe('the page on wasm', IN_CHROMIUM, () => {
  const visit = useBrowser({ webgpu: false });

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

  it('streams, stops, and shows HTML as text', async (t) => {
    const visitor = await visit(t, { isolated: true });
    const { page, lastTurn } = visitor;
    const requested = [];
    page.on('request', (request) => requested.push(request.url()));
    await visitor.choose('test/html', 'CPU');
    await visitor.load();
    await visitor.send('Hello', { maxTokens: '' });
    await visitor.see('Bold', lastTurn);
    await visitor.button('Stop').click();
    await visitor.see(/^Stopped/, lastTurn);

    const answer = lastTurn.locator('.answer');
    assert.match(await answer.innerText(), /<script>document\.title = 'ran'<\/script>/);
    assert.match(await answer.innerText(), /2\*3\*4 and x\*\*2 \+ y\*\*2/);
    const made = await answer.evaluate((root) => ({
      tags: [...new Set([...root.querySelectorAll('*')].map((each) => each.localName))].sort(),
      links: [...new Set([...root.querySelectorAll('[href]')].map((link) => link.href))],
    }));
    assert.deepEqual(made, {
      tags: ['a', 'li', 'p', 'strong', 'ul'],
      links: ['https://example.com/'],
    });
    assert.equal(await page.title(), 'flashmoon');
    assert.ok(!requested.some((url) => url.includes('beacon')));
  });

  it('samples as the controls say', async (t) => {
    const visitor = await visit(t);
    await visitor.choose('test/words', 'CPU');
    await visitor.load();
    const replyWith = async (settings) => {
      await visitor.button('New chat').click();
      for (const [name, value] of Object.entries(settings)) {
        await visitor.settings.getByRole('spinbutton', { name }).fill(`${value}`);
      }
      return visitor.ask('Hello', { maxTokens: 50 });
    };
    const greedy = await replyWith({ Temperature: 0 });
    assert.notEqual(await replyWith({ Temperature: 2 }), greedy);
    assert.equal(await replyWith({ 'Top-k': 1 }), greedy);
    assert.equal(await replyWith({ 'Top-k': 0, 'Top-p': 0.01, Temperature: 1 }), greedy);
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

    await visitor.choose('test/html', 'CPU');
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

  it('hands back a message that is too long for the model, and counts those it drops', async (t) => {
    const visitor = await visit(t);
    await visitor.choose('test/short', 'CPU');
    await visitor.load();
    const message = 'Hello'.repeat(20);
    await visitor.send(message);
    await visitor.seeAlert('The model could not reply');
    await visitor.button('Edit the message').click();
    assert.equal(await visitor.message.inputValue(), message);
    assert.deepEqual(await visitor.prompts(), []);

    for (const letter of 'abc') await visitor.ask(letter.repeat(25), { maxTokens: 1 });
    await visitor.see(/4\sold messages did not fit/, visitor.lastTurn);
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

  it('opens a folder, folds thoughts away, and can undo New chat', async (t) => {
    const visitor = await visit(t);
    const { lastTurn } = visitor;
    await visitor.pickFolder('test/words', 'Auto');
    await visitor.load();
    const thought = lastTurn.getByRole('group').getByRole('paragraph');
    await visitor.send('Hello', { maxTokens: '', thinking: true });
    await visitor.see('Thinking…', lastTurn);
    await thought.waitFor();
    await visitor.button('Stop').click();
    await thought.waitFor({ state: 'hidden' });
    await lastTurn.getByText('Thoughts').press('Enter');
    await thought.waitFor();

    await visitor.button('New chat').click();
    assert.deepEqual(await visitor.prompts(), []);
    await visitor.button('Undo').click();
    assert.deepEqual(await visitor.prompts(), ['Hello']);
  });

  it('works from the keyboard at phone width', async (t) => {
    const visitor = await visit(t, { viewport: { width: 320, height: 640 } });
    const { page, lastTurn } = visitor;
    await visitor.button('Settings').press('Enter');
    await visitor.choose('test/words', 'CPU');
    await visitor.source.press('Enter');
    await visitor.see(/CPU: /, visitor.status);
    await page.keyboard.type('Hello'.repeat(20));
    await page.keyboard.press('Enter');
    await visitor.see(/word\d/, lastTurn);
    await page.keyboard.press('Escape');
    await visitor.see(/^Stopped/, lastTurn);
    for (const box of [page.locator('html'), page.getByRole('region', { name: 'Conversation' })]) {
      assert.equal(await box.evaluate((each) => each.scrollWidth), 320);
    }
  });

  it('checks the kernels on the CPU instead', async (t) => {
    const visitor = await visit(t);
    await visitor.page.getByRole('link', { name: 'Kernels' }).click();
    const card = visitor.page.getByRole('region', { name: 'Kernel checks' });
    await visitor.button('Run', card).click();
    await visitor.seeAlert('WebGPU is not available');
    await visitor.button('Use the CPU').click();
    await visitor.see('Pass', card);
    await visitor.button('Stop', card).click();
    await visitor.see(/Stopped on CPU/, card);
  });
});

describe('the page on WebGPU', IN_CHROMIUM, () => {
  const visit = useBrowser({ webgpu: true });

  // One story, since each load compiles every shader anew, which a software GPU does slowly.
  it('replies, stops, and keeps the conversation when the device is lost in mid-reply', async (t) => {
    const expected = await repliesTo(['Hello', 'More']);
    const visitor = await visit(t);
    const { page, hub, lastTurn } = visitor;
    await visitor.choose('test/words', 'GPU');
    await visitor.load();
    await visitor.see('Already saved');
    assert.match(await visitor.status.innerText(), /GPU: .*MATCH agrees with the CPU/s);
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

    hub.requests.length = 0;
    await visitor.button('Load the model again').click();
    await visitor.waitForModel();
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
    await visitor.button('Use the CPU').click();
    await visitor.see(/CPU: /, visitor.status);
    await mend();
  });

  it('plots naive against flash attention', async (t) => {
    const visitor = await visit(t);
    await visitor.page.getByRole('link', { name: 'Kernels' }).click();
    const card = visitor.page.getByRole('region', { name: 'Naive against flash attention' });
    await visitor.button('Run', card).click();
    await card.getByRole('rowheader', { name: '128' }).waitFor();
    await visitor.button('Stop', card).click();
    await visitor.see(/Stopped on GPU/, card);
    const plotted = await card.getByRole('img').textContent();
    assert.match(plotted, /naive at 128: [\d.]+ .?s.*flash at 128: [\d.]+ .?s/);
  });
});
