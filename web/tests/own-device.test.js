// Attention on a caller's own GPUDevice, GPUBuffers and encoders.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { GpuAttention, attention } from '../dist/index.js';
import { defineAttention } from './support/attention-definition.js';
import { GPUBufferUsage, download, openDevice, submit, upload } from './support/dawn.js';
import { expectNear, refusal } from './support/expect.js';
import { counting, placesOf, random, reverse } from './support/tensors.js';
import { slice, tensor, transpose, valuesOf } from './support/tensors.js';

/** q = 0, so each row is the mean of what it sees. */
const [Q, KV] = [tensor([1, 1, 2, 1]), tensor([1, 1, 5, 1], counting(5, 1))];

async function deviceFor(t, features) {
  const device = await openDevice(features);
  t.after(() => device.destroy());
  return device;
}

/** Gives a function that lists which of the methods have been called. */
function spyOn(t, object, ...names) {
  const spies = names.map((name) => t.mock.method(object, name).mock);
  return () => names.filter((_, index) => spies[index].callCount() > 0);
}

describe('GpuAttention', () => {
  let device, flash;
  const resident = (...tensors) => tensors.map((each) => upload(device, each));
  const read = (out) => download(device, out, tensor(out.shape));
  const run = (work) => submit(device, (encoder) => work.record(encoder));
  before(async () => (flash = await GpuAttention.create((device = await openDevice()))));
  after(() => device.destroy());

  for (const [dtype, queries, first] of [
    ['f32', 1, 4],
    ['f16', 37, 3],
    ['bf16', 1, 1],
  ]) {
    test(`reads and writes ${dtype} views from column ${first}, and nothing else`, async () => {
      // One [B,S,H,D] buffer holds q, k and v side by side.
      const fused = random([2, 50, 6, 28], 1, dtype);
      const part = (all, head, heads, rows) =>
        transpose(
          slice(slice(slice(all, 3, first, first + 20), 2, head, head + heads), 1, 0, rows),
          1,
          2,
        );
      const inputs = [
        part(fused, 0, 4, queries),
        reverse(part(fused, 4, 1, 50), 2),
        part(fused, 5, 1, 50),
      ];
      const whole = tensor(fused.shape, 7, dtype);
      const out = part(whole, 1, 4, queries);
      const [{ data }, gpuOut] = resident(fused, out);

      run(
        flash.prepare(...inputs.map((view) => ({ ...view, data })), { out: gpuOut, causal: true }),
      );
      await download(device, gpuOut, out);
      expectNear(out, defineAttention(...inputs, { causal: true }).out);
      const written = new Set(placesOf(out));
      assert.ok(valuesOf(whole).every((value, place) => value === 7 || written.has(place)));
    });
  }

  test('takes a mask and sinks, and writes lse', async () => {
    const [q, kv, sinks] = [random([1, 2, 3, 8], 1), random([1, 1, 9, 8], 2), random([2], 3)];
    const mask = tensor([3, 9], (i) => i % 4 > 0, 'bool');
    const [out, lse, gpuQ, gpuKv, gpuMask, gpuSinks] = resident(
      q,
      tensor([1, 2, 3]),
      q,
      kv,
      mask,
      sinks,
    );
    run(
      flash.prepare(gpuQ, gpuKv, gpuKv, { out, mask: gpuMask, sinks: gpuSinks, lse, softcap: 2 }),
    );
    const expected = defineAttention(q, kv, kv, { mask, sinks, softcap: 2 });
    expectNear(await read(out), expected.out);
    expectNear(await read(lse), expected.lse);
  });

  test('one prepared work follows a cache as it fills and rewinds', async () => {
    const slots = (used) => tensor([1, 1, 6000, 1], (j) => (j < used ? j : NaN));
    const [out, q, cache, kvLengths] = resident(Q, Q, slots(0), tensor([1], 0, 'i32'));
    const work = flash.prepare(q, cache, cache, { out, causal: true, kvLengths });
    for (const used of [3, 5999, 3]) {
      device.queue.writeBuffer(cache.data, 0, slots(used).data);
      device.queue.writeBuffer(kvLengths.data, 0, Int32Array.of(used));
      run(work);
      expectNear(await read(out), [(used - 2) / 2, (used - 1) / 2]);
    }
  });

  test('one prepared append and attention serve changing batches of pages', async () => {
    const rows = tensor([1, 1, 3, 1]);
    const indices = [[3], [2], [2, 2]].map((shape) => tensor(shape, 0, 'i32'));
    const [qOffsets, kvLengths, pageTable] = resident(...indices);
    const [q, out, added, kCache, vCache] = resident(
      rows,
      rows,
      rows,
      tensor([3, 1, 2, 1]),
      tensor([3, 1, 2, 1]),
    );
    const step = { qOffsets, kvLengths, pageTable };
    const append = flash.prepareAppend(kCache, vCache, added, added, step);
    const attend = flash.prepare(q, kCache, vCache, { ...step, out, causal: true });
    device.queue.writeBuffer(pageTable.data, 0, Int32Array.of(2, 0, 1, -1));
    for (const [offsets, lengths, values, means] of [
      [
        [0, 2, 3],
        [2, 1],
        [1, 3, 10],
        [1, 2, 10],
      ],
      [
        [0, 1, 2],
        [3, 2],
        [8, 20, 99],
        [4, 15, 0],
      ],
    ]) {
      device.queue.writeBuffer(qOffsets.data, 0, Int32Array.from(offsets));
      device.queue.writeBuffer(kvLengths.data, 0, Int32Array.from(lengths));
      device.queue.writeBuffer(added.data, 0, Float32Array.from(values));
      [append, attend].forEach(run);
      expectNear(await read(out), means);
    }
  });

  test('works share a pass, keep their own options, and outlive dispose', async () => {
    const own = await GpuAttention.create(device);
    const [first, second, q, kv] = resident(Q, Q, Q, KV);
    const works = [
      own.prepare(q, kv, kv, { out: first, causal: true }),
      own.prepare(q, first, first, { out: second, windowLeft: 0 }),
    ];
    own.dispose();
    own.dispose();
    assert.throws(() => own.prepare(q, kv, kv, { out: first }), refusal(/disposed/, 'disposed'));
    submit(device, (encoder) => {
      const pass = encoder.beginComputePass();
      for (const work of works) work.record(pass);
      pass.end();
    });
    expectNear(await read(first), [2.5, 3]);
    expectNear(await read(second), [2.75, 3]);
  });

  test('refuses at once what it cannot bind or record', async () => {
    const [out, x] = resident(Q, Q);
    const uniform = device.createBuffer({ size: 8, usage: GPUBufferUsage.UNIFORM });
    for (const [q, options, message] of [
      [Q, {}, /q\.data must be a GPUBuffer, not a Float32Array/],
      [{ ...x, data: uniform }, {}, /q\.data lacks GPUBufferUsage\.STORAGE/],
      [out, {}, /out and q are in one buffer/],
      [{ ...x, byteOffset: 2 }, {}, /offset 2/],
      [{ ...x, byteOffset: 4 }, {}, /do not fit a buffer of 8/],
      [{ ...x, byteOffset: -4 }, {}, /do not fit a buffer of 8/],
      [{ ...x, strides: [1, 1, 2 ** 31, 1] }, {}, /do not fit a buffer of 8/],
      [x, { kvLengths: [2] }, /kvLengths must be a tensor/],
      [x, { kvLengths: { ...x, shape: [1], dtype: 'i64' } }, /kvLengths on a GPU must be i32/],
      [x, { returnLse: true }, /no property 'returnLse'/],
    ]) {
      assert.throws(() => flash.prepare(q, x, x, { out, ...options }), refusal(message));
    }
    const work = flash.prepare(x, x, x, { out });
    for (const target of [undefined, device]) {
      assert.throws(() => work.record(target), refusal(/GPUCommandEncoder/));
    }
    await assert.rejects(GpuAttention.create('gpu'), refusal(/device must be a GPUDevice/));
  });
});

test('GpuAttention only records, and leaves the device and its errors alone', async (t) => {
  const device = await deviceFor(t, ['subgroups']);
  const handler = (device.onuncapturederror = t.mock.fn());
  const [out, q, kv] = [Q, Q, KV].map((each) => upload(device, each));
  const scopes = ['pushErrorScope', 'popErrorScope'];
  const called = [
    spyOn(t, device, ...scopes, 'addEventListener', 'createCommandEncoder', 'destroy'),
    spyOn(t, device.queue, 'submit', 'onSubmittedWorkDone'),
    spyOn(t, Object.getPrototypeOf(out.data), 'mapAsync', 'destroy'),
  ];

  const flash = await GpuAttention.create(device);
  const work = flash.prepare(q, kv, kv, { out, causal: true });
  flash.dispose();
  assert.deepEqual(
    called.flatMap((list) => list()),
    [],
  );

  const encoder = device.createCommandEncoder();
  assert.equal(work.record(encoder), undefined);
  const commands = encoder.finish();
  assert.deepEqual(
    called.flatMap((list) => list()),
    ['createCommandEncoder'],
  );
  expectNear(await download(device, out, tensor(Q.shape)), [0, 0], 0);

  device.queue.submit([commands]);
  expectNear(await download(device, out, tensor(Q.shape)), [2.5, 3]);
  assert.equal(device.onuncapturederror, handler);
  assert.equal(handler.mock.callCount(), 0);
});

describe('a GPUDevice as the device of attention()', () => {
  const attendOn = (device) => attention(Q, KV, KV, { causal: true, device });
  const lost = refusal(/the GPU was lost/, 'device-lost');

  test("is used, and keeps its owner's errors", async (t) => {
    const device = await deviceFor(t);
    const called = [spyOn(t, device, 'destroy'), spyOn(t, device.queue, 'submit')];
    device.pushErrorScope('validation');
    const result = attendOn(device);
    device.createBuffer({ size: 4, usage: 0, label: "the owner's mistake" });
    expectNear(await result, [2.5, 3]);
    assert.match((await device.popErrorScope()).message, /the owner's mistake/);
    assert.deepEqual(
      called.flatMap((list) => list()),
      ['submit'],
    );
  });

  test('gives an error for a shader that does not compile, not zeros', async (t) => {
    const device = await deviceFor(t);
    const compile = device.createShaderModule.bind(device);
    t.mock.method(device, 'createShaderModule', () => compile({ code: 'not WGSL' }));
    await assert.rejects(attendOn(device), refusal(/refused the shader/, 'gpu'));
    await assert.rejects(attendOn(device), { code: 'gpu' });
  });

  test('names a shader that is valid, but too much for the driver', async (t) => {
    const device = await deviceFor(t);
    const filters = [];
    t.mock.method(device, 'pushErrorScope', (filter) => filters.push(filter));
    t.mock.method(device, 'popErrorScope', async () =>
      filters.pop() === 'internal' ? { message: 'too complex' } : null,
    );
    await assert.rejects(attendOn(device), refusal(/refused the shader.*too complex/, 'gpu'));
  });

  test('gives an error if it is destroyed once the result is mapped', async (t) => {
    const device = await openDevice();
    // The news of a loss may follow its effects.
    Object.defineProperty(device, 'lost', { value: device.lost.then((info) => sleep(20, info)) });
    const prototype = Object.getPrototypeOf(upload(device, Q).data);
    const { mapAsync } = prototype;
    t.mock.method(prototype, 'mapAsync', function (mode) {
      return mapAsync.call(this, mode).then(() => (this.unmap(), device.destroy()));
    });
    await assert.rejects(attendOn(device), lost);
  });

  test('gives an error if it was destroyed before its first use', async () => {
    const device = await openDevice();
    device.destroy();
    await assert.rejects(attendOn(device), lost);
  });

  test('fails every call if it is destroyed in mid-call, and a new one works', async (t) => {
    const device = await openDevice();
    t.mock.method(device.queue, 'submit', () => device.destroy());
    await Promise.all(counting(3).map(() => assert.rejects(attendOn(device), lost)));
    await assert.rejects(attendOn(device), lost);
    expectNear(await attendOn(await deviceFor(t)), [2.5, 3]);
  });
});
