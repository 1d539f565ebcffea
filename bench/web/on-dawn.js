// Both sides on WebGPU, with resident tensors: many calls go into a submit or a run, with one wait.
import { create, globals } from 'webgpu';
import { GpuAttention } from '../../web/dist/index.js';
import { requestDevice } from '../../web/dist/gpu/adapter.js';
import { modelOf } from './operators.js';

Object.assign(globalThis, globals);
Object.defineProperty(globalThis, 'navigator', { value: { gpu: create([]), userAgent: '' } });
const ort = await import('onnxruntime-web/jspi');
ort.env.wasm.numThreads = 1;
ort.env.logLevel = 'fatal';

export const versions = `onnxruntime-web ${ort.env.versions.web} on Dawn`;

const CALLS_PER_SUBMIT = 64;
// A run costs onnxruntime's host 0.07 ms, so it holds the calls that take flashmoon this long.
const RUN_MS = 1;
const ourDevice = await requestDevice('gpu');
const flash = await GpuAttention.create(ourDevice);

function upload(device, { data, shape }) {
  const size = 16 * Math.ceil(shape.reduce((product, each) => product * each) / 4);
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({ size, usage });
  if (data) device.queue.writeBuffer(buffer, 0, data);
  return buffer;
}

async function download(device, buffer) {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const readable = device.createBuffer({ size: buffer.size, usage });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, readable, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await readable.mapAsync(GPUMapMode.READ);
  return new Float32Array(readable.getMappedRange().slice(0));
}

export function ours({ q, k, v, causal }) {
  const resident = (tensor) => ({ data: upload(ourDevice, tensor), shape: tensor.shape });
  const out = resident({ shape: q.shape.with(3, v.shape[3]) });
  const work = flash.prepare(resident(q), resident(k), resident(v), { out, causal });
  return {
    async repeat(times) {
      for (; times > 0; times -= CALLS_PER_SUBMIT) {
        const encoder = ourDevice.createCommandEncoder();
        const pass = encoder.beginComputePass();
        for (let i = 0; i < Math.min(times, CALLS_PER_SUBMIT); i++) work.record(pass);
        pass.end();
        ourDevice.queue.submit([encoder.finish()]);
      }
      await ourDevice.queue.onSubmittedWorkDone();
    },
    output: () => download(ourDevice, out.data),
  };
}

/** After replaying a graph, onnxruntime-web may fail to recognise the outputs that it was given. */
function excuseBookkeeping(error) {
  if (!String(error).includes('gpuBufferMetadata')) throw error;
}

async function sessionOf(operator, ourMs, enableGraphCapture) {
  const calls = Math.min(Math.ceil(RUN_MS / ourMs), CALLS_PER_SUBMIT);
  const { model, outputs } = modelOf(operator, calls);
  const session = await ort.InferenceSession.create(model, {
    executionProviders: [{ name: 'webgpu', validationMode: 'disabled' }],
    preferredOutputLocation: 'gpu-buffer',
    enableGraphCapture,
    logSeverityLevel: 4,
  });
  const device = await ort.env.webgpu.device;
  const resident = (tensor) =>
    ort.Tensor.fromGpuBuffer(upload(device, tensor), {
      dataType: tensor.data instanceof Int32Array ? 'int32' : 'float32',
      dims: tensor.shape,
    });
  const feeds = Object.fromEntries(
    session.inputNames.map((name) => [name, resident(operator.inputs[name])]),
  );
  const output = ([name, tensor]) => [name, feeds[tensor.sameAs] ?? resident(tensor)];
  const fetches = Object.fromEntries(outputs.map(output));
  await session.run(feeds, fetches);
  return {
    calls,
    async repeat(times) {
      while (times-- > 0) await session.run(feeds, fetches).catch(excuseBookkeeping);
      await device.queue.onSubmittedWorkDone();
    },
    output: () => download(device, fetches.out.gpuBuffer),
    release: () => session.release(),
  };
}

export const theirs = {
  ', captured': (operator, ourMs) => sessionOf(operator, ourMs, true),
  '': (operator, ourMs) => sessionOf(operator, ourMs, false),
};
