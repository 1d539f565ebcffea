// The chat page loses nothing that was written: not to a button, a reload or another tab.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { IN_CHROMIUM } from './support/browser.js';
import { wordyQwen3 } from './support/checkpoints.js';
import { storedReplies, useBrowser } from './support/page.js';

const models = { 'test/words': wordyQwen3() };

async function loadWords(visitor) {
  await visitor.pickFolder('test/words', 'CPU');
  await visitor.load();
}

describe("the page's conversation", IN_CHROMIUM, () => {
  const visit = useBrowser({ models });

  it('keeps the old reply when a new one is written, and goes on from the chosen one', async (t) => {
    const visitor = await visit(t, { stored: storedReplies(['Old']) });
    const { page, lastTurn } = visitor;
    const answer = lastTurn.locator('.answer');
    await loadWords(visitor);
    const afterOld = await visitor.ask('More');
    await page.evaluate(() => localStorage.removeItem('flashmoon-conversation-v1'));
    await page.reload();
    await loadWords(visitor);

    await visitor.field('Max tokens').fill('');
    await visitor.button('Write the reply again').click();
    await visitor.see(/word\d/, lastTurn);
    await visitor.button('Stop').click();
    await visitor.see('2 of 2', lastTurn);
    await visitor.button('Earlier reply').click();
    assert.equal(await answer.innerText(), 'Old');
    assert.equal(await visitor.ask('More'), afterOld);

    await page.reload();
    await visitor.button('Later reply').click();
    await visitor.see(/^Stopped/, page.getByRole('article').first());
  });

  it('brings the old reply back when the new one is stopped before it starts', async (t) => {
    const prompt = 'A long paste '.repeat(7000);
    const visitor = await visit(t, { stored: storedReplies(['Old'], { prompt }) });
    await loadWords(visitor);
    await visitor.button('Write the reply again').click();
    const label = await visitor.button('Stop').evaluate((stop) => (stop.click(), stop.innerText));
    assert.equal(label, 'Stopping…');
    await visitor.see('Old', visitor.lastTurn);
    assert.equal(await visitor.button('Earlier reply').count(), 0);
    assert.equal(await visitor.message.inputValue(), '');
  });

  it('can undo New chat after a reload, after loading a model, and in mid-reply', async (t) => {
    const visitor = await visit(t, { stored: storedReplies(['Old']) });
    await visitor.button('New chat').click();
    await visitor.page.reload();
    await loadWords(visitor);
    assert.deepEqual(await visitor.prompts(), []);
    await visitor.button('Undo').click();
    assert.deepEqual(await visitor.prompts(), ['Hello']);

    await visitor.send('More', { maxTokens: '' });
    await visitor.see(/word\d/, visitor.lastTurn);
    await visitor.button('New chat').click();
    await visitor.button('Send').waitFor();
    assert.deepEqual(await visitor.prompts(), []);
    await visitor.button('Undo').click();
    assert.deepEqual(await visitor.prompts(), ['Hello', 'More']);
    await visitor.see(/^Stopped/, visitor.lastTurn);
    await visitor.page.reload();
    assert.equal(await visitor.button('Undo').count(), 0);
  });

  it('keeps a draft over a reload, until it is sent', async (t) => {
    const visitor = await visit(t);
    const { page, message } = visitor;
    await message.fill('  Half a\nthought');
    await page.reload();
    assert.equal(await message.inputValue(), '  Half a\nthought');
    await loadWords(visitor);
    await visitor.ask('Hello');
    await page.reload();
    assert.equal(await message.inputValue(), '');
  });

  it('keeps both replies when two tabs write one turn at once', async (t) => {
    const first = await visit(t);
    await loadWords(first);
    const second = await first.openTab();
    await loadWords(second);
    await first.field('Temperature').fill('2');
    await first.send('One', { maxTokens: '' });
    await second.field('Temperature').fill('2');
    await second.field('Max tokens').fill('20');
    await second.button('Write the reply again').click();
    await second.see('Reached max tokens');
    await first.see(/word\d/, first.lastTurn);
    await first.button('Stop').click();
    await second.see(/^Stopped/);
    await second.button('Later reply').click();
    await second.see('Reached max tokens');
  });

  it('keeps the turns of two tabs that reply at once', async (t) => {
    const first = await visit(t, { stored: storedReplies(['Old']) });
    await loadWords(first);
    const second = await first.openTab();
    await loadWords(second);
    await first.send('One', { maxTokens: '' });
    await second.see('One');
    const answer = await second.ask('Two');
    await first.button('Stop').click();
    for (const tab of [first, second]) {
      await tab.see(/^Stopped/);
      await tab.see('Reached max tokens');
      assert.deepEqual(await tab.prompts(), ['Hello', 'One', 'Two']);
    }
    await first.page.reload();
    assert.equal(await first.answerAtMaxTokens(), answer);

    await first.button('New chat').click();
    await second.lastTurn.waitFor({ state: 'detached' });
    await second.ask('Three');
    await first.see('Reached max tokens');
    await first.button('Undo').click();
    assert.deepEqual(await first.prompts(), ['Hello', 'One', 'Two', 'Three']);
  });
});
