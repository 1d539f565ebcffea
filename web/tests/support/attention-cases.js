// Attention's cases, for any host and device. Each is given `attention` with the device chosen.
import { appendKv, attention, mergeAttention, referenceAttention } from '../../dist/index.js';
import { defineAttention } from './attention-definition.js';
import { randomProblem } from './attention-problems.js';
import { expectEqual, expectNear } from './expect.js';
import { counting, random, sizeOf, slice, tensor, transpose, valuesOf } from './tensors.js';

const LOWEST_F32 = -3.4028234663852886e38;

const column = (values, dtype) => tensor([1, 1, values.length, 1], values, dtype);

export const attendWith = (settings) => (q, k, v, options) =>
  attention(q, k, v, { returnLse: true, ...settings, ...options });

export async function checkRandomProblem(attend, seed) {
  const { q, k, v, out, hints, options } = randomProblem(seed);
  const expected = defineAttention(q, k, v, options);
  const result = await attend(q, k, v, { ...options, ...hints, out });
  expectEqual(result.data === out.data, true);
  expectNear(result, expected.out);
  expectNear(result.lse, expected.lse);
  const storage = valuesOf({ data: out.data, dtype: out.dtype, shape: [out.data.length] });
  expectEqual(storage.filter((value) => !Number.isNaN(value)).length, sizeOf(out.shape));
}

/** Each needs few shaders, so these suit a GPU in every host. */
export const essentialCases = {
  async 'causal and windows count from the bottom right'(attend) {
    const bounded = (options) =>
      attend(column([0, 0]), column(counting(5)), column(counting(5, 1)), options);
    expectNear(await bounded({ causal: true }), [2.5, 3]);
    expectNear(await bounded({ causal: true, windowLeft: 1, windowRight: 9 }), [3.5, 4.5]);
    expectNear(await bounded({ windowLeft: 0, windowRight: 1 }), [4.5, 5]);
  },

  async 'huge scores are still scores'(attend) {
    for (const size of [1000, 1e10, 1.8e19]) {
      for (const key of [-size, size]) {
        const result = await attend(column([size]), column([key, key]), column([1, 3]));
        expectNear(result, [2]);
        expectNear(result.lse, [size * key + Math.LN2]);
      }
    }
  },

  async 'f16 scores do not overflow'(attend) {
    const [q, k] = [1, 2].map((rows) => tensor([1, 1, rows, 64], 40, 'f16'));
    const result = await attend(q, k, column([1, 3], 'f16'), { scale: 1 });
    expectEqual([result.dtype, result.shape, [...result.data]], ['f16', [1, 1, 1, 1], [0x4000]]);
  },

  async 'equal scores average across lanes, with 65 rows in tiles of 64'(attend) {
    const [q, kv] = [tensor([1, 1, 65, 1]), column(counting(32))];
    expectNear(await attend(q, kv, kv, { blockRows: 64 }), Array(65).fill(15.5));
  },
};

export const cases = {
  ...essentialCases,

  async 'a row with no visible key is zeros'(attend) {
    for (const mask of [tensor([2], 0, 'bool'), tensor([2], -Infinity)]) {
      const result = await attend(column([1]), column([1, 2]), column([3, NaN]), { mask });
      expectNear(result, [0], 0);
      expectNear(result.lse, [-Infinity]);
    }
    expectNear(await attend(column([1, 2]), column([]), column([])), [0, 0], 0);
    expectEqual((await attend(column([]), column([1]), column([1]))).shape, [1, 1, 0, 1]);
  },

  async 'packed and padded sequences see only their own keys'(attend) {
    const v = column([1, 3, 8, 10, 20, NaN]);
    const packed = { causal: true, qOffsets: [0, 2, 2, 5], kvOffsets: Int32Array.of(0, 3, 3, 5) };
    const [q, k] = [column(Array(6).fill(0)), column(Array(6).fill(1))];
    expectNear(await attend(q, k, v, packed), [2, 4, 0, 10, 15, 0]);
    expectNear(await attend(q, k, v, { ...packed, qLengths: [1, 0, 1] }), [4, 0, 15, 0, 0, 0]);
  },

  async 'ALiBi counts from the position'(attend) {
    const options = { alibiSlopes: tensor([1], Math.LN2) };
    expectNear(
      await attend(column([0, 0]), column([1, 1, 1]), column([28, 0, 56]), options),
      [21, 36],
    );
  },

  async 'rows appended to pages of 8 bits are attended to'(attend) {
    const [q, k, v] = [4, 2, 2].map((heads, seed) => random([1, heads, 7, 32], seed));
    const packed = { qOffsets: [0, 5, 7], causal: true };
    const expected = await referenceAttention(q, k, v, { ...packed, kvOffsets: [0, 5, 7] });
    // The pages of V are interleaved in memory, and those of K are not.
    const kCache = tensor([4, 2, 3, 32], 9, 'i8');
    const vCache = transpose(tensor([2, 4, 3, 32], NaN), 0, 1);
    const step = {
      qOffsets: packed.qOffsets,
      kvLengths: [5, 2],
      pageTable: tensor([2, 2], [3, 0, 2, -1], 'i32'),
      kScales: tensor([4, 2, 3, 2], NaN, 'f16'),
    };
    await appendKv(kCache, vCache, k, v, step);
    expectEqual(new Set(valuesOf(slice(kCache, 0, 1, 2))).size, 1);
    expectNear(
      await attend(q, kCache, vCache, { ...step, causal: true }),
      valuesOf(expected),
      0.02,
    );
  },

  async 'only -Infinity hides a key'(attend) {
    const masked = (...mask) =>
      attend(column([1]), column([0, 0, 0]), column([1, 2, 6]), { mask: tensor([3], mask) });
    expectNear(await masked(0, LOWEST_F32, 0), [3.5]);
    expectNear(await masked(LOWEST_F32, LOWEST_F32, -Infinity), [1.5]);
    const result = await masked(LOWEST_F32, LOWEST_F32, LOWEST_F32);
    expectNear(result, [3]);
    expectNear(result.lse, [LOWEST_F32]);
  },

  // So many keys for one query are split among threads or workgroups.
  async 'empty tiles and splits carry no weight'(attend) {
    const keys = 70_000;
    const [k, v] = [tensor([1, 1, keys, 1], 1), column(counting(keys, 7))];
    expectNear(await attend(column([1]), k, v, { kvLengths: [1] }), [7]);
    const mask = tensor([keys], (j) => j === keys - 1, 'bool');
    expectNear(await attend(column([1]), k, v, { mask }), [keys + 6]);
  },

  async 'the unused slots of a cache have no effect, even after a rewind'(attend) {
    for (const used of [3, 40, 3]) {
      const cache = column(counting(64).map((j) => (j < used ? j : NaN)));
      const result = await attend(column([0, 0]), cache, cache, {
        causal: true,
        kvLengths: [used],
      });
      expectNear(result, [(used - 2) / 2, (used - 1) / 2]);
    }
  },

  async 'query heads read their own KV head'(attend) {
    const [q, v] = [tensor([1, 6, 1, 1], 1), tensor([1, 2, 1, 1], [10, 20])];
    expectNear(await attend(q, tensor(v.shape, 1), v), [10, 10, 10, 20, 20, 20]);
  },

  async 'softcap saturates'(attend) {
    const q = column([45, -45, 1000, -1000]);
    expectNear((await attend(q, column([1]), column([1]), { softcap: 1 })).lse, [1, -1, 1, -1]);
  },

  async 'a sink is neither scaled nor capped'(attend) {
    const options = { scale: 5, softcap: 0.1, sinks: tensor([3], [Math.log(3), -Infinity, 200]) };
    const result = await attend(tensor([1, 3, 1, 1]), column([1]), column([8]), options);
    expectNear(result, [2, 8, 0]);
    expectNear(result.lse, [Math.log(4), 0, 200]);
  },

  async 'a stride may be zero, or 2³¹ on an axis of one entry'(attend) {
    const k = { ...column([1]), shape: [1, 1, 2, 1], strides: [0, 0, 0, 0] };
    const v = { ...column([5, 9]), strides: [2 ** 31, 1, 1, 1] };
    expectNear(await attend(column([1]), k, v), [7]);
  },

  async 'data may be part of a buffer, or plain bytes, and out may be an input'(attend) {
    const data = Float32Array.of(NaN, 0, 0, 1, 3, NaN);
    const q = { data: data.subarray(1, 3), shape: [1, 1, 2, 1] };
    const v = { data: new Uint8Array(data.buffer, 12, 8), shape: q.shape, dtype: 'f32' };
    await attend(q, v, v, { causal: true, out: q });
    expectEqual([...data].map(String), ['NaN', '1', '2', '1', '3', 'NaN']);
  },

  async 'parts over disjoint keys merge into the whole'(attend) {
    const [q, k, v] = [1, 90, 90].map((rows, seed) => random([2, 2, rows, 8], seed));
    const sinks = random([2], 3);
    const over = (begin, end, options) =>
      attend(q, slice(k, 2, begin, end), slice(v, 2, begin, end), options);
    const parts = await Promise.all([over(0, 1, { sinks }), over(1, 1), over(1, 60), over(60, 90)]);
    const [merged, expected] = [await mergeAttention(parts), defineAttention(q, k, v, { sinks })];
    expectNear(merged, expected.out);
    expectNear(merged.lse, expected.lse);
    const empty = await mergeAttention([parts[1], parts[1]]);
    expectNear(empty, tensor(q.shape), 0);
    expectNear(empty.lse, Array(4).fill(-Infinity));
  },

  // Inputs under 256 KiB would stay on one thread.
  async 'concurrent large calls keep their own results and errors'(attend) {
    const [k, v] = [1, 2].map((seed) => random([1, 2, 700, 32], seed));
    const call = async (rows) => {
      const q = random([1, 4, rows, 32], rows);
      const result = await attend(q, k, v, { causal: true });
      expectNear(result, await referenceAttention(q, k, v, { causal: true }));
    };
    const outcomes = await Promise.allSettled([1, 70, 701, 1, 71].map(call));
    const codes = outcomes.map(({ reason }) => reason?.code ?? reason?.message ?? 'right');
    expectEqual(codes, ['right', 'right', 'invalid', 'right', 'right']);
  },
};

/** Node 20 lacks the type, so only other hosts run this. */
async function takesFloat16Arrays(attend) {
  const half = (...values) => ({ data: Float16Array.from(values), shape: [1, 1, 2, 1] });
  const { data } = await attend(half(0, 0), half(1, 2), half(1, 4), { causal: true });
  expectEqual([data.constructor.name, ...data], ['Float16Array', 1, 2.5]);
}

/** For another host. Gives each case's name, with 'passed' or its error. */
export async function runCases(settings) {
  const selection = { ...(settings.device === 'cpu' ? cases : essentialCases), takesFloat16Arrays };
  for (const seed of counting(settings.device === 'cpu' ? 10 : 1)) {
    selection[`random problem ${seed}`] = (attend) => checkRandomProblem(attend, seed);
  }
  const outcomes = {};
  for (const [name, run] of Object.entries(selection)) {
    outcomes[name] = await run(attendWith(settings)).then(() => 'passed', String);
  }
  return outcomes;
}
