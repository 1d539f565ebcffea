// Chat templates in wasm, where changes of case are the host's and numbers are another C library's.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { loadModel } from '../dist/model/index.js';
import { alteredQwen3, inRepository, readJson } from './support/checkpoints.js';
import { CPU } from './support/models.js';

const { constructs } = readJson(inRepository('tests/template/golden.json'));
const NAMES = ['lower and upper', 'title and capitalize', 'floats', 'format', 'round and abs'];

test('a template changes case and writes floats as in transformers', async (t) => {
  const cases = NAMES.map((name) => constructs.find((each) => each.name === name));
  // A prompt is not public, so the template compares what it wrote with the message.
  const template = `{% set text %}${cases.map((each) => each.template).join('')}{% endset %}
    {{ 'Same' if text == messages[0].content else raise_exception('wrote ' ~ text) }}`;
  const folder = alteredQwen3({ 'tokenizer_config.json': { chat_template: template } });
  const model = await loadModel(folder, CPU);
  t.after(() => model.dispose());
  const send = async (text) => (await model.chat()).send(text, { maxTokens: 1 }).result;
  await send(cases.map((each) => each.text).join(''));
  await assert.rejects(send('Something else'), /wrote True/);
});
