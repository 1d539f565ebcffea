// What the chat page of release 0.1.0 stored opens whole. The two texts are as it wrote them: never
// edit them.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { IN_CHROMIUM } from './support/browser.js';
import { wordyQwen3 } from './support/checkpoints.js';
import { useBrowser } from './support/page.js';
import { squeeze } from './support/visitor.js';

const CONVERSATION = String.raw`[{"prompt":"What is 2 + 2?\nSay \"why\", in café 🌙","model":"thinker","thought":"Two and two.\n","answer":"It is **four**.","ending":"stop","tokens":8,"tokensPerSecond":522.3880597014925,"droppedMessages":0},{"prompt":"Briefly","model":"thinker","thought":"","answer":"It is","ending":"length","tokens":2,"tokensPerSecond":1666.6666666666672,"droppedMessages":0},{"prompt":"Recite as much of the alphabet as you can","model":"short","thought":"","answer":" aa bb cc","ending":"context","tokens":3,"tokensPerSecond":294.11764705882354,"droppedMessages":4},{"prompt":"HelloHelloHelloHelloHelloHelloHelloHelloHelloHelloHelloHelloHelloHello","model":"short","thought":"","answer":"","ending":"interrupted","tokens":0,"tokensPerSecond":0,"droppedMessages":4},{"prompt":"Never mind","model":"words","thought":"","answer":" word90 ","ending":"cancelled","tokens":1,"tokensPerSecond":0,"droppedMessages":0}]`;
const REPLIES =
  '{"max-tokens":"256","temperature":"1e-7","top-k":"40","top-p":"0.9","thinking":false}';

const stored = { 'flashmoon-conversation-v1': CONVERSATION, 'flashmoon-replies-v1': REPLIES };
const TURNS = JSON.parse(CONVERSATION);

describe("the release's stored page", IN_CHROMIUM, () => {
  const visit = useBrowser({ models: { 'test/words': wordyQwen3() } });

  it('shows every turn and every setting', async (t) => {
    const visitor = await visit(t, { stored });
    const { page } = visitor;
    const texts = async (selector) => (await page.locator(selector).allTextContents()).map(squeeze);
    assert.deepEqual(
      await visitor.prompts(),
      TURNS.map(({ prompt }) => prompt),
    );
    assert.deepEqual(
      await texts('.author'),
      TURNS.map(({ model }) => model),
    );
    assert.deepEqual(await texts('.thought .markdown'), ['Two and two.', '', '', '', '']);
    assert.deepEqual(await texts('.answer'), ['It is four.', 'It is', 'aa bb cc', '', 'word90']);
    assert.deepEqual(await texts('.facts'), [
      '8 tokens · 522 tokens/s',
      'Reached max tokens · 2 tokens · 1,670 tokens/s',
      'Too long for this model to go on · 3 tokens · 294 tokens/s · 4 old messages did not fit',
      'Interrupted · 4 old messages did not fit',
      'Stopped · 1 token',
    ]);
    const fields = await page.getByRole('spinbutton').all();
    const values = await Promise.all(fields.map((field) => field.inputValue()));
    assert.deepEqual(values, ['256', '1e-7', '40', '0.9']);
    assert.equal(await page.locator('[aria-invalid=true]').count(), 0);
    assert.equal(await page.getByLabel('Think before answering').isChecked(), false);
  });

  it('goes on under those settings, and stores all that it found', async (t) => {
    const visitor = await visit(t, { stored });
    await visitor.pickFolder('test/words', 'CPU');
    await visitor.load();
    await visitor.message.fill('More');
    await visitor.message.press('Enter');
    await visitor.see('Reached max tokens · 256 tokens', visitor.lastTurn);
    await visitor.field('Top-k').press('ArrowUp');

    const kept = await visitor.page.evaluate(() => ({ ...localStorage }));
    const turns = JSON.parse(kept['flashmoon-conversation-v1']);
    assert.equal(turns.length, TURNS.length + 1);
    TURNS.forEach((turn, index) => assert.deepEqual({ ...turns[index], ...turn }, turns[index]));
    const replies = JSON.parse(kept['flashmoon-replies-v1']);
    assert.deepEqual(replies, { ...JSON.parse(REPLIES), 'top-k': '41' });
  });
});
