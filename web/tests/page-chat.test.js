// The chat page: sending a message, the settings for its reply, and stopping.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { IN_CHROMIUM } from './support/browser.js';
import { alteredQwen3, scriptedQwen3, wordyQwen3 } from './support/checkpoints.js';
import { useBrowser } from './support/page.js';

const models = {
  'test/words': wordyQwen3(),
  'test/short': alteredQwen3({ 'config.json': { max_position_embeddings: 64 } }),
  'test/thinker': scriptedQwen3(['\nTwo and', ' two.\n'], ['\n\n', 'It is', ' **four**.']),
};

const REFUSED = {
  'Max tokens': { kept: '3', range: 'from 1 to 1000000', texts: ['0', '-1', 'abc', '1.000'] },
  Temperature: { kept: '0', range: 'from 0 to 2', texts: ['99', '0,7', '1,5'] },
  'Top-k': { kept: '5', range: 'from 0 to 1000000', texts: ['2.5'] },
  'Top-p': { kept: '0.5', range: 'from 0.01 to 1', texts: ['90', '0'] },
};

describe('chatting on the page', IN_CHROMIUM, () => {
  const visit = useBrowser({ models });

  async function visitWith(t, id, options) {
    const visitor = await visit(t, options);
    await visitor.pickFolder(id, 'CPU');
    await visitor.load();
    return visitor;
  }

  it('samples as the controls say', async (t) => {
    const visitor = await visitWith(t, 'test/words');
    const replyWith = async (settings) => {
      await visitor.button('New chat').click();
      for (const [name, value] of Object.entries(settings))
        await visitor.field(name).fill(`${value}`);
      return visitor.ask('Hello', { maxTokens: 50 });
    };
    const greedy = await replyWith({ Temperature: 0 });
    assert.notEqual(await replyWith({ Temperature: 2 }), greedy);
    assert.equal(await replyWith({ 'Top-k': 1 }), greedy);
    assert.equal(await replyWith({ 'Top-k': 0, 'Top-p': 0.01, Temperature: 1 }), greedy);
  });

  it('marks a number that is not allowed, and keeps the old one in force', async (t) => {
    const visitor = await visitWith(t, 'test/words');
    const { page, settings } = visitor;
    const marked = settings.locator('[aria-invalid=true]');
    const greedy = await visitor.ask('Hello', { maxTokens: 3 });
    await visitor.button('New chat').click();
    for (const [name, { kept, range, texts }] of Object.entries(REFUSED)) {
      for (const text of [kept, ...texts]) {
        await visitor.field(name).selectText();
        await page.keyboard.type(text);
        await page.keyboard.press('Tab');
        if (text === kept) continue;
        assert.equal(await visitor.field(name).getAttribute('aria-invalid'), 'true');
        assert.equal(await visitor.field(name).inputValue(), text);
        await visitor.see(new RegExp(`${range}.*Still using ${kept}\\.`), settings);
      }
    }
    await visitor.see('without a comma', settings);
    await visitor.message.fill('Hello');
    await visitor.message.press('Enter');
    assert.equal(await visitor.answerAtMaxTokens(), greedy);

    await visitor.field('Top-p').press('ArrowUp');
    assert.equal(await marked.count(), 3);
    await page.reload();
    const values = () =>
      Promise.all(Object.keys(REFUSED).map((name) => visitor.field(name).inputValue()));
    assert.deepEqual(await values(), ['3', '0', '5', '0.51']);
    await visitor.field('Top-k').fill('x');
    await visitor.button('Use the model’s defaults').click();
    assert.deepEqual(await values(), ['', '', '', '']);
    assert.equal(await marked.count(), 0);
  });

  it('shows a thought apart from the answer that follows it', async (t) => {
    const visitor = await visitWith(t, 'test/thinker');
    const { page, lastTurn } = visitor;
    const [thought, answer] = [lastTurn.locator('.thought .markdown'), lastTurn.locator('.answer')];
    const reply = async (prompt, options, facts) => {
      await visitor.send(prompt, { maxTokens: '', ...options });
      await visitor.see(facts, lastTurn);
      await visitor.button('Send').waitFor();
      return [await thought.textContent(), await answer.textContent()];
    };
    const whole = ['Two and two.', 'It is four.'];
    assert.deepEqual(await reply('Cut', { thinking: true, maxTokens: 2 }, /^Reached/), [
      'Two and',
      '',
    ]);
    assert.deepEqual(await reply('At once', { thinking: false }, /^4 tokens/), ['', whole[1]]);
    assert.equal(await lastTurn.getByText('Thoughts').isVisible(), false);
    assert.deepEqual(await reply('Think', { thinking: true }, /^8 tokens/), whole);
    assert.equal(await thought.isVisible(), false);

    await page.reload();
    await lastTurn.getByText('Thoughts').click();
    assert.deepEqual([await thought.innerText(), await answer.innerText()], whole);
  });

  it('keeps a thought open while it is written', async (t) => {
    const visitor = await visitWith(t, 'test/words');
    const { lastTurn } = visitor;
    const thought = lastTurn.getByRole('group').getByRole('paragraph');
    await visitor.send('Hello', { maxTokens: '', thinking: true });
    await visitor.see('Thinking…', lastTurn);
    await thought.waitFor();
    await visitor.button('Stop').click();
    await thought.waitFor({ state: 'hidden' });
    await lastTurn.getByText('Thoughts').press('Enter');
    await thought.waitFor();
  });

  it('shows how much of a paste is read, and hands it back at Stop', async (t) => {
    const visitor = await visitWith(t, 'test/words');
    const { lastTurn } = visitor;
    const usual = await visitor.ask('Hello');
    await visitor.button('New chat').click();
    const paste = 'A long paste '.repeat(7000).trim();
    await visitor.send(paste);
    await visitor.see(/Reading… [1-9][\d,]* of 91,0\d\d tokens/, lastTurn);
    assert.ok(await lastTurn.getByRole('progressbar').evaluate((bar) => bar.value > 0));
    await visitor.button('Stop').dblclick();
    await visitor.button('Send').waitFor();
    assert.equal(await visitor.message.inputValue(), paste);
    assert.deepEqual(await visitor.prompts(), []);
    assert.equal(await visitor.ask('Hello'), usual);
  });

  it("sends once at a double click, with the first line's indent", async (t) => {
    const visitor = await visitWith(t, 'test/words');
    const { lastTurn } = visitor;
    await visitor.field('Max tokens').fill('');
    await visitor.page.getByLabel('Think before answering').uncheck();
    await visitor.message.fill('\n    if x\n        y\n');
    await visitor.button('Send').dblclick();
    await visitor.see(/^\d{3,} tokens|^\d,\d{3} tokens/, lastTurn);
    assert.equal(await visitor.button('Stop').isVisible(), true);
    assert.deepEqual(await visitor.prompts(), ['    if x\n        y']);
  });

  it('hands back a message that is too long for the model, and counts those it drops', async (t) => {
    const visitor = await visitWith(t, 'test/short');
    const message = 'Hello'.repeat(20);
    await visitor.send(message);
    await visitor.seeAlert('The message is too long');
    assert.doesNotMatch(await visitor.page.locator('body').innerText(), /context/i);
    await visitor.button('Edit the message').click();
    assert.equal(await visitor.message.inputValue(), message);
    assert.deepEqual(await visitor.prompts(), []);

    for (const letter of 'abc') await visitor.ask(letter.repeat(25), { maxTokens: 1 });
    await visitor.see(/4\sold messages did not fit/, visitor.lastTurn);
    await visitor.send('d'.repeat(40), { maxTokens: '' });
    await visitor.see('Too long for this model to go on', visitor.lastTurn);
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
});
