// A program written against release 0.1.0. If it fails, mend the package: see tests/release.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import * as flashmoon from 'flashmoon';
import { GpuKernels, rotationTable, runOp, runReferenceOp } from 'flashmoon/kernels';
import { deleteCachedModel, inspectModel, listCachedModels, loadModel } from 'flashmoon/model';
import { Tokenizer } from 'flashmoon/tokenizer';
import { golden, inRepository, readJson } from './support/checkpoints.js';
import { download, openDevice, submit, upload } from './support/dawn.js';
import { node } from './support/hosts.js';
import { piecesOf, serve, textOf } from './support/models.js';

const { FlashmoonError, GpuAttention, attention, mergeAttention, referenceAttention } = flashmoon;
const TINY = golden('qwen3');
const HELLO = [96, 43, 193, 193];

const floats = (shape, ...values) => ({ data: Float32Array.from(values), shape });
const integers = (...all) => ({ data: Int32Array.from(all), shape: [all.length], dtype: 'i32' });
const rounded = (values) => [...values].map((value) => Number(value.toFixed(3)));
const assertHolds = ({ data }, ...values) => assert.deepEqual(rounded(data), rounded(values));
const assertHas = (object, keys) => keys.split(' ').forEach((key) => assert.ok(key in object, key));

// Two queries that weigh alike all the values that they see.
const q = floats([1, 1, 2, 1], 0, 0);
const k = floats([1, 1, 3, 1], 1, 1, 1);
const v = floats([1, 1, 3, 1], 2, 4, 9);

test('attention on typed arrays', async () => {
  assertHolds(await attention(q, k, v, { causal: true }), 3, 5);
  const backwards = { ...v, dtype: 'f32', strides: [0, 0, -1, 1], byteOffset: 8 };
  assertHolds(await referenceAttention(q, k, backwards, { windowLeft: 0 }), 3, 2);

  const out = floats(q.shape, 0, 0);
  const part = await attention(q, k, v, {
    ...{ causal: false, scale: 0.5, softcap: 30, windowLeft: 1, windowRight: 0, kvLengths: [3] },
    ...{ mask: { data: Uint8Array.of(1, 0, 1), shape: [3] }, sinks: floats([1], 0) },
    ...{ blockRows: 16, blockCols: 16, device: 'cpu', threads: 1, out, returnLse: true },
  });
  assertHolds(out, 1, 4.5);
  const whole = await mergeAttention([part, part]);
  assertHolds(whole.lse, Math.log(4), Math.log(4));
  assert.deepEqual(whole.shape, q.shape);
  const isInvalid = (error) => error instanceof FlashmoonError && error.code === 'invalid';
  await assert.rejects(attention(q, k, q), isInvalid);
});

test("attention and a kernel on the program's own device", async (t) => {
  const device = await openDevice();
  t.after(() => device.destroy());
  const [flash, kernels] = [await GpuAttention.create(device), await GpuKernels.create(device)];
  const [Q, K, V, out] = [q, k, v, q].map((tensor) => upload(device, tensor));
  const lse = upload(device, floats([1, 1, 2], 0, 0));
  const kvLengths = upload(device, integers(2));
  const best = upload(device, integers(0));
  const work = [
    flash.prepare(Q, K, V, { out, lse, kvLengths, causal: true }),
    kernels.prepare({ op: 'argmax', out: best, x: { ...V, shape: [3] } }),
  ];
  flash.dispose();
  kernels.dispose();
  submit(device, (encoder) => work.forEach((each) => each.record(encoder)));
  assertHolds(await download(device, out, floats(q.shape, 0, 0)), 2, 3);
  assertHolds(await download(device, best, integers(0)), 2);
  assertHolds(await attention(q, k, v, { device }), 5, 5);
});

test('the kernels', async () => {
  const [out, x] = [floats([1, 2], 0, 0), floats([1, 2], 3, 4)];
  const [table, ones] = [floats([2, 2], 1, 0, 1, 1), floats([2], 1, 1)];
  const [tokens, length] = [integers(1, 0), integers(1)];
  const norm = { weight: ones, epsilon: 12.5 }; // It divides x by 5.
  for (const [op, ...expected] of [
    [{ op: 'embed', table: [table], tokens, length }, 1, 1],
    [{ op: 'add', x }, 4, 5],
    [{ op: 'linear', x, weight: table, bias: ones, norm, accumulate: true }, 5.6, 7.4],
    [{ op: 'linear', x, weight: table, gate: table }, 8.573, 48.955],
    [{ op: 'rmsNorm', x, norm, residual: floats([1, 2], 0, 0) }, 0.6, 0.8],
    [{ op: 'siluMultiply', gate: x, up: x }, 8.573, 15.712],
  ]) {
    await runOp({ ...op, out }, { threads: 1 });
    assertHolds(out, ...expected);
  }

  const [rotated, keys, values] = [0, 1, 2].map(() => floats([1, 1, 2], 0, 0));
  const rope = { op: 'rope', x: floats([1, 3, 2], 3, 4, 3, 4, 5, 6), out: rotated, length, norm };
  const rotations = await rotationTable([1], 1, 2);
  await runReferenceOp({ ...rope, rotations, cache: { keys, values, keyNorm: norm } });
  assertHolds(keys, 1.2, 1.6);

  const [logits, logprob] = [floats([3], 0, 0, Math.LN2), floats([1], 0)];
  const sampling = { temperature: 0.7, topK: 1, topP: 0.9, repetitionPenalty: 1.1, seed: 42 };
  await runOp({ op: 'sample', tokens, logits, length, logprob, ...sampling });
  assertHolds(tokens, 1, 2);
  assertHolds(logprob, -Math.LN2);
});

test('the tokenizer', async () => {
  const tokenizer = await Tokenizer.create(readFileSync(join(TINY, 'tokenizer.json'), 'utf8'));
  const ids = tokenizer.encode('é<|end|>', { addSpecialTokens: false });
  assert.equal(ids[2], tokenizer.find('<|end|>'));
  assert.equal(tokenizer.decode(ids, { skipSpecialTokens: false }), 'é<|end|>');
  const decoder = tokenizer.streamDecoder({ skipSpecialTokens: true });
  assert.deepEqual([...ids.map(decoder.push), decoder.finish()], ['', 'é', '', '']);
  tokenizer.dispose();
});

test('a model from a hub: generating, chatting and the cache', async (t) => {
  const hub = await serve(t, TINY);
  const phases = new Set();
  const options = {
    ...{ device: 'cpu', threads: 1, cache: true, endpoint: hub.url, token: 'mine' },
    ...{ signal: new AbortController().signal, onWarning: assert.fail },
    onProgress: ({ phase, bytes, totalBytes }) => bytes <= totalBytes && phases.add(phase),
  };
  const size = await inspectModel('someone/tiny', { ...options, weights: 'q8' });
  assert.ok(size.downloadBytes > 0 && size.weightBytes > 0);
  const model = await loadModel('someone/tiny', options);
  t.after(() => model.dispose());
  assert.deepEqual([...phases], ['download', 'load']);
  assert.deepEqual(
    [model.device.kind, model.agreement, model.maxContext],
    ['cpu', undefined, 1024],
  );
  assertHas(model.defaultSampling, 'temperature topK topP repetitionPenalty');
  assertHas(await model.memory(), 'heapBytes gpuBytes');
  const ids = await model.tokenizer.encode('a', { addSpecialTokens: false });
  assert.deepEqual([await model.tokenizer.find('a')], ids);
  assert.equal(await model.tokenizer.decode(ids), 'a');

  const sequence = await model.sequence({ kv: 'f32', context: 64 });
  const stream = sequence.generate([25, 203, 150, 82, 176, 104, 124, 54, 146], {
    ...{ temperature: 0.7, topK: 1, topP: 0.9, repetitionPenalty: 1, seed: 7 },
    ...{ maxTokens: 5, stop: ['never'], logprobs: true, signal: options.signal },
  });
  const pieces = await piecesOf(stream);
  const result = await stream.result;
  assertHas(pieces[0], 'text thinking tokens');
  assert.deepEqual([result.ids, result.text], [[108, 235, 209, 77, 93], textOf(pieces)]);
  assert.deepEqual([result.finishReason, result.logprobs.length], ['length', 5]);
  assertHas(result, 'promptTokens reusedTokens prefillSeconds decodeSeconds');
  await sequence.dispose();

  const chat = await model.chat({ kv: 'f32' });
  assert.deepEqual([chat.canSwitchThinking, chat.thinking, chat.context], [true, undefined, 1024]);
  const reply = await chat.send('Hello there', { maxTokens: 4 }).result;
  assert.deepEqual([reply.ids, reply.droppedMessages], [HELLO, 0]);
  assert.deepEqual(chat.messages, [
    { role: 'user', content: 'Hello there' },
    { role: 'assistant', content: reply.text },
  ]);
  const none = await chat.send('Go on', { signal: AbortSignal.abort() }).result;
  assert.deepEqual([none.finishReason, chat.messages.length], ['cancelled', 4]);
  await chat.dispose();

  const [{ source, bytes }] = await listCachedModels();
  assert.ok(source === 'someone/tiny' && bytes > 0);
  await deleteCachedModel(source);
  assert.deepEqual(await listCachedModels(), []);
});

test('a model from picked files', async () => {
  const files = readdirSync(TINY).map((name) => new File([readFileSync(join(TINY, name))], name));
  const model = await loadModel(files, { device: 'cpu' });
  await model.dispose();
  await assert.rejects(model.chat(), { name: 'FlashmoonError', code: 'disposed' });
});

test('the command', async () => {
  const bin = inRepository(`web/${readJson(inRepository('web/package.json')).bin.flashmoon}`);
  const output = async (words, more = [], input) => {
    const args = [bin, ...words.split(' '), '--device', 'cpu', '--threads=1', ...more];
    const { status, stdout, stderr } = await node.run(args, { input });
    assert.equal(status, 0, stderr);
    return stdout;
  };
  const chat =
    'chat --kv f32 --context 64 --think off --max-tokens 2 --stop no --temperature .7 ' +
    '--top-k 1 --top-p 9e-1 --repetition-penalty 1.0 --seed 7 --system Hm';
  const script = '/max 4|/temp 0.5|/topk 3|/topp 0.9|/greedy|/think off|/system|/reset|Hello there';
  const tokenizer = await Tokenizer.create(readFileSync(join(TINY, 'tokenizer.json'), 'utf8'));
  const reply = await output(chat, ['--model', TINY], `${script.replaceAll('|', '\n')}\n/quit`);
  assert.equal(reply, `${tokenizer.decode(HELLO)}\n`);

  const report = async (words, more) => JSON.parse(await output(`bench ${words} --json`, more));
  const [row] = await report('attention --shape 1,2,1,4,8,16,16 --causal --dtype f16 --flash-only');
  assertHas(row, 'name ms error gflops shape causal dtype device');
  assertHas((await report('kernels --only argmax'))[0], 'name ms error gb_per_second');
  const sizes = '--prefill 8 --decode 2 --depths 4 --repeats 1';
  const model = await report(`model --random-weights --weights q8 ${sizes}`, ['--model', TINY]);
  assertHas(model, 'device load_seconds gate_seconds weight_bytes gpu_bytes heap_bytes');
  assertHas(model.depths[0], 'depth prefill_tokens_per_second decode_tokens_per_second');
});
