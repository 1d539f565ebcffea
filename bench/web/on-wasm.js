// Both sides on one wasm thread. Each call copies its inputs in and its output out.
import * as ort from 'onnxruntime-web';
import { attention } from '../../web/dist/index.js';
import { modelOf } from './operators.js';

ort.env.wasm.numThreads = 1;
ort.env.logLevel = 'fatal';

export const versions = `onnxruntime-web ${ort.env.versions.web} on wasm`;

function contender(call, release) {
  let result;
  return {
    async repeat(times) {
      while (times-- > 0) result = await call();
    },
    output: () => result.data,
    release,
  };
}

export function ours({ q, k, v, causal }) {
  return contender(() => attention(q, k, v, { causal, device: 'cpu', threads: 1 }));
}

async function sessionOf(operator) {
  const { inputs } = operator;
  const { model } = modelOf(operator);
  const session = await ort.InferenceSession.create(model, { logSeverityLevel: 4 });
  const feed = (name) => [name, new ort.Tensor(inputs[name].data, inputs[name].shape)];
  const feeds = Object.fromEntries(session.inputNames.map(feed));
  return contender(
    async () => (await session.run(feeds, ['out'])).out,
    () => session.release(),
  );
}

export const theirs = { '': sessionOf };
