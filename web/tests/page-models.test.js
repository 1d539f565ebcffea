// Choosing, downloading and deleting models on the built page, by their ids on a hub.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { IN_CHROMIUM } from './support/browser.js';
import { alteredQwen3, golden, temporaryFolder } from './support/checkpoints.js';
import { standInForDefaultHub } from './support/default-hub.js';
import { spreadQwen3 } from './support/padded-models.js';
import { useBrowser } from './support/page.js';

const MiB = 2 ** 20;

function without(name) {
  const folder = alteredQwen3();
  fs.rmSync(join(folder, name));
  return folder;
}

const models = {
  'test/tiny': golden('qwen3'),
  'test/spread': spreadQwen3(),
  'test/base': without('tokenizer_config.json'),
  'test/mute': without('tokenizer.json'),
};

/** A request for the weights themselves, after the look at their start. */
const isPiece = ({ viaCdn, range }) => viaCdn && !range.startsWith('bytes=0-');

async function enter(visitor, text) {
  await visitor.source.fill(text);
  await visitor.source.press('Enter');
}

async function offer(visitor, text) {
  await enter(visitor, text);
  await visitor.see(/B to download/, visitor.settings);
}

const cacheNames = ({ page }) => page.evaluate(() => caches.keys());

describe('models on the page', IN_CHROMIUM, () => {
  const open = useBrowser({ models });

  async function visit(t, options) {
    const visitor = await open(t, options);
    await standInForDefaultHub(visitor);
    await visitor.useDevice('CPU');
    return visitor;
  }

  it("downloads through the hub's redirects and CORS, with a token for the hub alone", async (t) => {
    const visitor = await visit(t, { isolated: true });
    const { page, hub } = visitor;
    await enter(visitor, 'test/tinny');
    await visitor.seeAlert('No such model');

    hub.token = 'hf_secret';
    await visitor.source.fill('https://huggingface.co/test/tiny/tree/main');
    assert.equal(await page.getByText('No such model').count(), 0);
    await visitor.source.press('Enter');
    await visitor.seeAlert('This model needs an access token');
    await visitor.button('Enter a token').click();
    await page.keyboard.insertText('hf_secret');
    await visitor.see(/kB to download/, page.locator('#offer'));

    const refusals = [{ status: 403 }];
    hub.fault = (request) => isPiece(request) && refusals.pop();
    await visitor.load();
    await visitor.ask('Hello');
    assert.deepEqual(refusals, []);
    assert.deepEqual(await cacheNames(visitor), ['flashmoon-models-v1 test/tiny']);

    const atCdn = hub.requests.filter(({ viaCdn }) => viaCdn);
    assert.ok(atCdn.length > 0 && atCdn.every(({ authorization }) => !authorization));
    assert.ok(hub.requests.some(({ url }) => url.startsWith('/api/resolve-cache/')));
    assert.ok(hub.requests.every(({ referer }) => referer === undefined));
    assert.doesNotMatch(await page.evaluate(() => JSON.stringify(localStorage)), /hf_secret/);
  });

  it('refuses a model that cannot chat before its download, and keeps the one in use', async (t) => {
    const visitor = await visit(t);
    const { hub, status } = visitor;
    await offer(visitor, 'test/tiny');
    await visitor.load();
    for (const [id, lack] of [
      ['test/base', 'no chat template'],
      ['test/mute', 'no tokenizer'],
    ]) {
      await enter(visitor, id);
      await visitor.seeAlert(lack);
      assert.ok(!hub.requests.some((request) => request.id === id && isPiece(request)));
    }
    assert.equal(await status.locator('.lit').innerText(), 'test/tiny');
    await visitor.ask('Hello');

    hub.fault = (request) => isPiece(request) && { stallAfter: 0 };
    await offer(visitor, 'test/spread');
    await visitor.startLoading();
    await visitor.see('Downloading test/spread');
    assert.equal(await status.innerText(), 'No model is loaded yet');
    assert.equal(await status.locator('.lit').count(), 0);
  });

  it('says what it waits for, and resumes a download that was cancelled or cut', async (t) => {
    const visitor = await visit(t);
    const { page, hub } = visitor;
    const card = page.locator('#loading');
    await offer(visitor, 'test/spread');
    hub.fault = (request) => isPiece(request) && { stallAfter: 2.5 * MiB };
    // Cancel appears under the pointer.
    await visitor.button('Download and load', page.locator('#offer')).dblclick();
    await visitor.see(/^2\.69 of 6\.42 MB$/, card);
    await visitor.see('Waiting: the server is silent', card);
    await visitor.button('Cancel').click();
    await visitor.see(/^2\.1 of 6\.42 MB$/, page.locator('#saved'));
    await visitor.see(/^2\.1 of 6\.42 MB saved/, page.locator('#offer'));

    // The hub's RateLimit header is not among those that a page may read.
    const limited = { status: 429, headers: { ratelimit: '"resolvers";r=0;t=1' } };
    hub.fault = (request) => !request.viaCdn && limited;
    await visitor.button('Resume', page.locator('#offer')).click();
    await visitor.see(/too many requests.*access token.*again in \d+0 s/, card);
    await visitor.button('Cancel').click();

    const faults = [{ status: 400 }, { cutAfter: 1.5 * MiB }];
    hub.fault = (request) => isPiece(request) && faults.pop();
    await visitor.button('Resume test/spread').click();
    await visitor.seeAlert(/Saved: [\d.]+ of 6\.42 MB/);
    hub.requests.length = 0;
    await visitor.button('Resume', page.getByRole('alert')).click();
    await visitor.waitForModel();
    assert.ok(Number(/\d+/.exec(hub.requests.find(isPiece).range)) >= 2 * MiB);
    await visitor.see(/^6\.42 MB$/, page.locator('#saved'));
  });

  it('stops the download of a model that is deleted', async (t) => {
    const visitor = await visit(t);
    const { page, hub } = visitor;
    await offer(visitor, 'test/spread');
    hub.fault = (request) => isPiece(request) && { stallAfter: 1.5 * MiB };
    await visitor.startLoading();
    await visitor.see(/^1\.64 of/, page.locator('#loading'));
    const worker = page.workers().at(-1);
    const ended = worker.waitForEvent('close');
    page.once('dialog', (dialog) => dialog.accept());
    await visitor.button('Delete test/spread').click();
    await ended;
    await visitor.see('No models yet');
    await visitor.see(/B to download/, page.locator('#offer'));
    assert.deepEqual(await cacheNames(visitor), []);
  });

  it('keeps the buttons of a saved model while the list changes, and lists no empty cache', async (t) => {
    const visitor = await visit(t);
    const { page } = visitor;
    await offer(visitor, 'test/tiny');
    await visitor.load();
    const button = await visitor.button('Delete test/tiny').elementHandle();
    await page.evaluate(() => caches.open('flashmoon-models-v1 test/empty'));
    await offer(visitor, 'test/spread');
    await visitor.load();
    await visitor.see(/^6\.42 MB$/, page.locator('#saved'));
    page.once('dialog', (dialog) => dialog.accept());
    await button.click();
    await visitor.button('Delete test/tiny').waitFor({ state: 'detached' });
    assert.deepEqual(await page.locator('#saved-models .name').allInnerTexts(), ['test/spread']);
  });

  it('loads without saving once, and always reads what is saved', async (t) => {
    const visitor = await visit(t);
    const { page, hub } = visitor;
    const keep = page.getByLabel('Save it in this browser');
    await offer(visitor, 'test/tiny');
    await visitor.load();
    const devTools = await page.context().newCDPSession(page);
    const { origin } = new URL(page.url());
    await devTools.send('Storage.overrideQuotaForOrigin', { origin, quotaSize: MiB });
    await offer(visitor, 'test/spread');
    await visitor.startLoading();
    await visitor.button('Load without saving').click();
    await visitor.waitForModel();

    await page.reload();
    assert.equal(await keep.isChecked(), true);
    await keep.uncheck();
    await visitor.source.fill('test/tiny');
    await visitor.see('Already saved', visitor.settings);
    await visitor.load();
    const pieces = hub.requests.filter((request) => request.id === 'test/tiny' && isPiece(request));
    assert.equal(pieces.length, 1);
  });

  it('asks which model of a folder is meant', async (t) => {
    const run = join(temporaryFolder(), 'run');
    fs.cpSync(models['test/base'], join(run, 'step-9'), { recursive: true });
    fs.cpSync(models['test/tiny'], join(run, 'step-10'), { recursive: true });
    fs.renameSync(join(run, 'step-10/tokenizer.json'), join(run, 'tokenizer.json'));
    const visitor = await visit(t);
    const dialog = visitor.page.getByRole('dialog', { name: 'Which model?' });
    const pick = async (name) => {
      const chooser = visitor.page.waitForEvent('filechooser');
      await visitor.button('Open a local folder').click();
      await (await chooser).setFiles(run);
      await visitor.button(name, dialog).click();
    };
    // It must not borrow its neighbour's template.
    await pick('run/step-9');
    await visitor.see('no chat template', visitor.settings);
    await pick('run/step-10');
    await visitor.load();
    await visitor.see('run/step-10', visitor.status);
  });
});
