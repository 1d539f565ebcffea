// The ways in which models are saved, where a host's files make a difference.
import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { inspectModel } from '../dist/model/index.js';
import { alteredQwen3, readTensors, writeTensors, zeros } from './support/checkpoints.js';
import { refusal } from './support/expect.js';
import { load, serve } from './support/models.js';

const EMBEDDING = 'model.embed_tokens.weight';

function rewriteTensors(folder, change) {
  const path = join(folder, 'model.safetensors');
  writeTensors(path, change(readTensors(path)));
  return folder;
}

async function inspect(t, folder) {
  return inspectModel('someone/tiny', { endpoint: (await serve(t, folder)).url });
}

test("a fine-tune's own head is used, from a folder and from a hub", async (t) => {
  const folder = rewriteTensors(alteredQwen3(), (tensors) => {
    const embedding = tensors.find(({ name }) => name === EMBEDDING);
    const rows = Array.from({ length: 267 }, (_, i) =>
      embedding.data.subarray(96 * i, 96 * (i + 1)),
    );
    return [
      ...tensors,
      { ...embedding, name: 'lm_head.weight', data: Buffer.concat(rows.reverse()) },
    ];
  });
  const hub = await serve(t, folder);
  for (const model of [
    await load(t, folder),
    await load(t, 'someone/tiny', { endpoint: hub.url }),
  ]) {
    const chat = await model.chat({ kv: 'f32' });
    const { ids } = await chat.send('Hello there', { maxTokens: 4 }).result;
    assert.deepEqual([...ids], [170, 73, 191, 97]);
  }
});

test('a copy of the embedding is neither downloaded nor held', async (t) => {
  const rows = 2 ** 17;
  const tableBytes = rows * 48 * 2;
  const folder = rewriteTensors(
    alteredQwen3({ 'config.json': { vocab_size: rows } }),
    (tensors) => [
      zeros('lm_head.weight', rows, 48),
      zeros(EMBEDDING, rows, 48),
      ...tensors.filter(({ name }) => name !== EMBEDDING),
    ],
  );
  const { downloadBytes, weightBytes } = await inspect(t, folder);
  for (const bytes of [downloadBytes, weightBytes]) assert.equal(Math.round(bytes / tableBytes), 1);
});

test('the size check finds a missing template, tokenizer, weights or base model', async (t) => {
  const folder = alteredQwen3();
  rmSync(join(folder, 'tokenizer_config.json'));
  assert.equal((await inspect(t, folder)).canChat, false);
  rmSync(join(folder, 'model.safetensors'));
  await assert.rejects(inspect(t, folder), refusal(/pytorch_model.bin.*save_pretrained/));
  rmSync(join(folder, 'tokenizer.json'));
  await assert.rejects(inspect(t, folder), refusal(/has no tokenizer.json/));
  rmSync(join(folder, 'config.json'));
  writeFileSync(join(folder, 'adapter_config.json'), '{}');
  await assert.rejects(inspect(t, folder), refusal(/LoRA.*merge_and_unload/));
});
