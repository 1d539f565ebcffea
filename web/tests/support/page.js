// Opens the built chat page, in build/web, beside a hub that serves tiny models.
import assert from 'node:assert/strict';
import { after, before } from 'node:test';
import { launchChromium, serveFolder } from './browser.js';
import { inRepository } from './checkpoints.js';
import { startFakeHub } from './fake-hub.js';
import { Visitor } from './visitor.js';

/** A software GPU compiles shaders slowly, the more so on a busy machine. */
const PATIENCE_MS = 90_000;

/** Otherwise the page would ask the real hub for the size of its default model. */
const NO_MODEL = { 'flashmoon-model-v1': JSON.stringify({ source: '' }) };

/**
 * Gives the function with which a test opens the page, from a sub-path, in a new profile. `models`
 * has the folder of each id that the hub serves, and `stored` is what `localStorage` starts with.
 * An uncaught error in any tab fails the test, and so does a breach of the page's CSP.
 */
export function useBrowser({ webgpu = false, models = {} } = {}) {
  let browser;
  before(async () => (browser = await launchChromium({ webgpu })));
  after(() => browser.close());

  return async (t, { isolated = false, stored = {}, ...contextOptions } = {}) => {
    const hub = await startFakeHub(models);
    const site = await serveFolder(inRepository('build'), { isolated });
    const context = await browser.newContext(contextOptions);
    context.setDefaultTimeout(PATIENCE_MS);
    await context.addInitScript(storeIfAbsent, { ...NO_MODEL, ...stored });
    const faults = [];
    context.on('weberror', (fault) => faults.push(fault.error().message));
    context.on('console', (message) => {
      if (message.text().includes('Content Security Policy')) faults.push(message.text());
    });
    t.after(async () => {
      await Promise.all([context.close(), hub.close(), site.close()]);
      assert.deepEqual(faults, []);
    });
    const page = await context.newPage();
    await page.goto(`${site.url}/web/`);
    return new Visitor(page, hub, models);
  };
}

/** Runs in each document. A new tab's first one is blank, and has no storage. */
function storeIfAbsent(entries) {
  if (location.protocol !== 'http:') return;
  for (const [key, text] of Object.entries(entries)) localStorage[key] ??= text;
}

/** For `stored`: a conversation with these answers. */
export function storedReplies(answers, { prompt = 'Hello' } = {}) {
  const facts = { ending: 'stop', tokens: 1, tokensPerSecond: 0, droppedMessages: 0 };
  const turns = answers.map((answer) => ({ prompt, model: 'test', thought: '', answer, ...facts }));
  return { 'flashmoon-conversation-v1': JSON.stringify(turns) };
}
