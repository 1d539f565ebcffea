// Models give the right tokens: in Node and Deno, on both devices, and at real sizes.
import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, test } from 'node:test';
import { inspectModel, loadModel } from '../dist/model/index.js';
import {
  alteredQwen3,
  dataFile,
  endlessQwen3,
  fullSizeQwen3,
  golden,
  paddedQwen3,
  readJson,
  temporaryFolder,
  wideQwen3,
} from './support/checkpoints.js';
import { refusal } from './support/expect.js';
import { deno, hosts, node } from './support/hosts.js';
import { CPU, load, serve } from './support/models.js';

const CHECKPOINTS = ['qwen3', 'qwen2-sharded', 'qwen2-yarn', 'llama3'];
const FAMILIES = ['mistral', 'smollm3', 'phi3', 'gemma3', 'gemma4', 'qwen3.5'];

/** Runs in a host. The jobs share a process, since Deno takes a second to leave a GPU. */
async function continuePrompts({ loadModel }, jobs) {
  const runs = [];
  for (const { source, options, records } of jobs) {
    const model = await loadModel(source, options);
    const sequence = await model.sequence({ kv: 'f32' });
    const results = [];
    for (const { prompt_ids, repetition_penalty: repetitionPenalty, ids } of records) {
      const greedy = { temperature: 0, repetitionPenalty, maxTokens: ids.length, logprobs: true };
      results.push(await sequence.generate(prompt_ids, greedy).result);
    }
    await model.dispose();
    runs.push({ device: model.device, agreement: model.agreement, results });
  }
  return runs;
}

function assertRun(run, device, expected, tolerance) {
  assert.equal(run.device.kind, device);
  if (device === 'gpu') assert.ok(run.agreement.error < run.agreement.tolerance);
  else assert.equal(run.agreement, undefined);
  expected.forEach(({ ids, logprobs }, index) => {
    const result = run.results[index];
    assert.deepEqual(result.ids, ids);
    const error = Math.max(...logprobs.map((value, i) => Math.abs(value - result.logprobs[i])));
    assert.ok(error < tolerance, `the log-probabilities differ by ${error}`);
  });
}

async function assertGolden(host, source, options, records, tolerance = 2e-4) {
  const [run] = await host.evaluate(continuePrompts, [{ source, options, records }]);
  assertRun(run, options.device, records, tolerance);
}

const recordsOf = (name) => readJson(golden(name), 'expected.json');

for (const host of hosts) {
  describe(`in ${host.name}`, () => {
    for (const device of ['cpu', 'gpu']) {
      test(`the tiny checkpoints give the tokens of transformers on the ${device}`, async (t) => {
        // Each compiles shaders of its own, which the native tests run on Deno's wgpu too.
        const names = host === deno && device === 'gpu' ? ['qwen3'] : CHECKPOINTS;
        const jobs = names.map((name) => ({
          source: golden(name),
          options: { device },
          records: recordsOf(name),
        }));
        const runs = await host.evaluate(continuePrompts, jobs);
        for (const [i, name] of names.entries()) {
          await t.test(name, () => assertRun(runs[i], device, jobs[i].records, 2e-4));
        }
      });
    }

    test('so do the other families in wasm, and GGUF files', async (t) => {
      const job = (path, name, tolerance = 2e-4) => ({
        source: golden(path),
        options: CPU,
        records: recordsOf(name),
        tolerance,
      });
      const jobs = [
        ...FAMILIES.map((name) => job(name, name)),
        ...['qwen3', ...FAMILIES.slice(1)].map((name) => job(`gguf/${name}.gguf`, name)),
        job('quantized/llama-Q4_K_M.gguf', 'quantized', 2e-3),
      ];
      const runs = await host.evaluate(continuePrompts, jobs);
      for (const [i, { source, records, tolerance }] of jobs.entries()) {
        await t.test(basename(source), () => assertRun(runs[i], 'cpu', records, tolerance));
      }
    });

    test('q8 and q4 stay near the stored weights, and are the same on both devices', async () => {
      const source = wideQwen3();
      const prompts = [[5], [7, 200], Array.from({ length: 29 }, (_, i) => 9 * i)];
      const records = prompts.map((ids) => ({ prompt_ids: ids, ids: [0] }));
      const quantized = ['cpu', 'gpu'].flatMap((device) =>
        ['q8', 'q4'].map((weights) => ({ device, weights })),
      );
      const jobs = [CPU, ...quantized].map((options) => ({ source, options, records }));
      const [stored, q8, q4, gpuQ8, gpuQ4] = await host.evaluate(continuePrompts, jobs);
      for (const [{ results }, onGpu, least, most] of [
        [q8, gpuQ8, 1e-4, 0.05],
        [q4, gpuQ4, 0.01, 1],
      ]) {
        const change = Math.max(
          ...stored.results.map(({ logprobs }, i) =>
            Math.abs(logprobs[0] - results[i].logprobs[0]),
          ),
        );
        assert.ok(change > least && change < most, `the log-probabilities moved by ${change}`);
        assertRun(onGpu, 'gpu', results, 1e-3);
      }
    });

    test('tensors are found beyond offsets 2³¹ and 2³²', async () => {
      const folder = paddedQwen3();
      assert.ok(statSync(join(folder, 'model.safetensors')).size > 2 ** 32);
      await assertGolden(host, folder, CPU, recordsOf('qwen3'));
    });

    for (const device of ['cpu', 'gpu']) {
      test(`a stopped chat on the ${device} goes on, and needs no dispose to exit`, async () => {
        const reasons = await host.evaluate(
          async ({ loadModel }, { folder, device }) => {
            const chat = await (await loadModel(folder, { device })).chat();
            const stop = new AbortController();
            const stream = chat.send('One', { signal: stop.signal });
            for await (const { tokens } of stream) if (tokens > 3) stop.abort();
            const replies = [await stream.result, await chat.send('Two', { maxTokens: 3 }).result];
            return replies.map(({ finishReason }) => finishReason);
          },
          { folder: endlessQwen3(), device },
        );
        assert.deepEqual(reasons, ['cancelled', 'length']);
      });
    }

    test('a download is cached, listed and deleted', async (t) => {
      const hub = await serve(t, golden('qwen3'));
      const env = { HF_ENDPOINT: hub.url, FLASHMOON_CACHE: temporaryFolder() };
      const [empty, loaded, deleted] = await host.evaluate(
        async ({ loadModel, inspectModel, listCachedModels, deleteCachedModel }, id) => {
          const look = async () => ({
            cached: await listCachedModels(),
            ...(await inspectModel(id)),
          });
          const empty = await look();
          await (await loadModel(id, { device: 'cpu' })).dispose();
          const loaded = await look();
          await deleteCachedModel(id);
          return [empty, loaded, await look()];
        },
        'someone/tiny',
        { env },
      );
      assert.deepEqual(empty.cached, []);
      assert.ok(empty.downloadBytes > 0);
      assert.deepEqual(
        loaded.cached.map(({ source }) => source),
        ['someone/tiny'],
      );
      assert.ok(loaded.cached[0].bytes >= empty.downloadBytes);
      assert.equal(loaded.downloadBytes, 0);
      assert.deepEqual(deleted, empty);
    });
  });
}

describe('real sizes', () => {
  const smollm2 = dataFile('smollm2');
  test('SmolLM2 answers as in transformers', { skip: smollm2.skip }, () =>
    assertGolden(node, smollm2.path, CPU, [readJson(golden('smollm2.json'))], 2e-3),
  );

  const tokenizer = dataFile('qwen3');
  test(
    'Qwen3-0.6B streams to the GPU through a small heap',
    { skip: tokenizer.skip },
    async (t) => {
      const { heapBytes, gpuBytes } = await node.evaluate(async ({ loadModel }, folder) => {
        const model = await loadModel(folder, { device: 'gpu' });
        await model.chat();
        return model.memory();
      }, fullSizeQwen3(tokenizer.path));
      t.diagnostic(`${heapBytes} bytes of heap, ${gpuBytes} on the GPU`);
      assert.ok(heapBytes < 300e6);
      // The weights take 1.19 GB, and a second copy of the head would add 0.31.
      assert.ok(gpuBytes > 1.19e9 && gpuBytes < 1.5e9);
    },
  );

  test(
    'in q4 it takes a third of the memory, which is known beforehand',
    { skip: tokenizer.skip },
    async (t) => {
      const folder = fullSizeQwen3(tokenizer.path);
      const { weightBytes } = await inspectModel(folder, { weights: 'q4' });
      assert.equal(Math.ceil(weightBytes / 1e6), 428);
      const { heapBytes } = await (await load(t, folder, { weights: 'q4' })).memory();
      assert.ok(heapBytes > weightBytes && heapBytes < weightBytes + 300e6, `${heapBytes} bytes`);
    },
  );

  test('a model too large for the heap is refused, with the option that would fit', async () => {
    const larger = alteredQwen3({
      'config.json': { hidden_size: 2048, intermediate_size: 2 ** 18 },
    });
    await assert.rejects(
      loadModel(larger, CPU),
      refusal(
        /needs 7\.0 GB, but this process can have 4\.3 GB; it would fit with `weights` set to q8 .* or q4/,
        'memory',
      ),
    );
    await assert.rejects(
      loadModel(larger, { ...CPU, weights: 'q5' }),
      refusal(/weights.*'q8' or 'q4'/),
    );
  });

  test('of a 4 GB file, only the tensors that are needed are downloaded', async (t) => {
    const hub = await serve(t, paddedQwen3());
    await assertGolden(node, 'someone/tiny', { ...CPU, endpoint: hub.url }, recordsOf('qwen3'));
    const sent = hub.requests.reduce((sum, { bytes }) => sum + bytes, 0);
    assert.ok(sent < 50e6, `${sent} bytes were sent`);
  });
});
