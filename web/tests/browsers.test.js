// The wasm fallback in Firefox; and in Chromium, a vast model and a Content-Security-Policy.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { IN_CHROMIUM, launchChromium, serveFolder } from './support/browser.js';
import { golden, inRepository, readJson, vastQwen3 } from './support/checkpoints.js';
import { expectAllPassed } from './support/expect.js';
import { firefoxVersion, reportFromFirefox } from './support/firefox.js';

const CHECKPOINT = 'qwen3';
const [RECORD] = readJson(golden(CHECKPOINT), 'expected.json');
const UNLESS_HUNG = { timeout: 120_000 };

/** Gives the URL of the support folder. */
async function serve(t, options) {
  const host = await serveFolder(inRepository(''), options);
  t.after(() => host.close());
  return `${host.url}/web/tests/support`;
}

describe('in Firefox', { skip: !firefoxVersion && 'firefox-esr is not installed' }, () => {
  for (const [name, isolated, device] of [
    ['without COOP and COEP', false, /^CPU: .* 1 thread/],
    ['with COOP and COEP', true, /^CPU: .* 2 threads/],
  ]) {
    test(`attention and a model are right ${name}`, UNLESS_HUNG, async (t) => {
      const url = `${await serve(t, { isolated })}/firefox.html`;
      const report = await reportFromFirefox(t, url, { checkpoint: CHECKPOINT, record: RECORD });
      t.diagnostic(firefoxVersion);
      assert.ifError(report.error);
      expectAllPassed(report.outcomes);
      assert.deepEqual(report.ids, RECORD.ids);
      assert.match(report.device, device);
    });
  }
});

test('a weights file of 3 GB streams into the heap, past address 2³¹', IN_CHROMIUM, async (t) => {
  const browser = await launchChromium();
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`${await serve(t, { isolated: true })}/blank.html`);
  await page.setContent('<input type="file" webkitdirectory>');
  await page.setInputFiles('input', vastQwen3());
  const { ids, heapBytes, progress } = await page.evaluate(async (prompt) => {
    const { loadModel } = await import('/web/dist/model/index.js');
    let progress;
    const options = { device: 'cpu', onProgress: (latest) => (progress = latest) };
    const model = await loadModel(document.querySelector('input').files, options);
    const sequence = await model.sequence({ kv: 'f32' });
    const { ids } = await sequence.generate(prompt, { maxTokens: 3, temperature: 0 }).result;
    return { ids, progress, ...(await model.memory()) };
  }, RECORD.prompt_ids);
  assert.deepEqual(ids, RECORD.ids.slice(0, 3));
  assert.ok(heapBytes > 3e9 && heapBytes < 3.6e9, `the heap has ${heapBytes} bytes`);
  assert.ok(progress.bytes > 3e9 && progress.bytes === progress.totalBytes);
});

describe('under a Content-Security-Policy', IN_CHROMIUM, () => {
  const LEAST = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self'";
  let browser;
  before(async () => (browser = await launchChromium()));
  after(() => browser.close());

  async function runUnder(t, csp) {
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(`${await serve(t, { isolated: true, csp })}/blank.html`);
    return page.evaluate(
      async (args) => {
        const { continuePrompt, runCases } = await import('./in-page.js');
        const outcomes = await runCases({ device: 'cpu', threads: 3 });
        return { outcomes, model: await continuePrompt(...args).catch(String) };
      },
      [CHECKPOINT, RECORD],
    );
  }

  test('the least policy allows everything', UNLESS_HUNG, async (t) => {
    const { outcomes, model } = await runUnder(t, LEAST);
    expectAllPassed(outcomes);
    assert.deepEqual(model.ids, RECORD.ids);
  });

  for (const [lack, message] of [
    ["'wasm-unsafe-eval'", /cannot load .*\.wasm: .*'wasm-unsafe-eval'/],
    ["connect-src 'self'", /cannot load .*\.wasm: /],
  ]) {
    test(`without ${lack} every call is an error`, UNLESS_HUNG, async (t) => {
      const { outcomes, model } = await runUnder(t, LEAST.replace(lack, ''));
      assert.match(outcomes['softcap saturates'], message);
      assert.match(model, message);
    });
  }

  for (const ban of ["worker-src 'none'", "require-trusted-types-for 'script'"]) {
    test(
      `with ${ban} attention takes one thread, and a model is an error`,
      UNLESS_HUNG,
      async (t) => {
        const { outcomes, model } = await runUnder(t, `${LEAST}; ${ban}`);
        expectAllPassed(outcomes);
        assert.match(model, /worker/i);
      },
    );
  }
});
