// onnxruntime's attention operators, each with the inputs that it wants, and models that call them.
import { createRequire } from 'node:module';
import { element, tabulate } from './problems.js';

const { onnx } = createRequire(import.meta.url)(
  './node_modules/onnxruntime-web/lib/onnxjs/ort-schema/protobuf/onnx.js',
);
const { FLOAT, INT32 } = onnx.TensorProto.DataType;

const describe = ([name, { data, shape }]) => ({
  name,
  type: {
    tensorType: {
      elemType: data instanceof Int32Array ? INT32 : FLOAT,
      shape: { dim: shape.map((dimValue) => ({ dimValue })) },
    },
  },
});

/** Call 0 keeps the names that the operator gives. */
const outputName = (name, call) => (call === 0 ? name : `${name} ${call}`);

/** Each call's scale differs in its last bits, or the optimiser would merge the calls into one. */
function nodeOf({ opType, domain = '', attributes, inputs, outputs }, call) {
  const { AttributeType } = onnx.AttributeProto;
  const attribute = Object.entries(attributes).map(([name, value]) =>
    name === 'scale'
      ? { name, type: AttributeType.FLOAT, f: value * (1 + call * 2 ** -22) }
      : { name, type: AttributeType.INT, i: Number(value) },
  );
  const input = Object.entries(inputs).map(([name, tensor]) => (tensor ? name : ''));
  const output = Object.keys(outputs).map((name) => outputName(name, call));
  return { opType, domain, attribute, input, output };
}

/** `{ model, outputs }`: the bytes of a model that calls the operator so often, and all it writes. */
export function modelOf(operator, calls = 1) {
  const each = [...Array(calls).keys()];
  const outputs = each.flatMap((call) =>
    Object.entries(operator.outputs).map(([name, tensor]) => [outputName(name, call), tensor]),
  );
  const graph = {
    name: operator.opType,
    node: each.map((call) => nodeOf(operator, call)),
    input: Object.entries(operator.inputs)
      .filter(([, tensor]) => tensor)
      .map(describe),
    output: outputs.map(describe),
  };
  const opsetImport = [{ version: 23 }, { domain: 'com.microsoft', version: 1 }];
  return { model: onnx.ModelProto.encode({ irVersion: 10, opsetImport, graph }).finish(), outputs };
}

/** The last `count` positions of [B,H,S,D], as [B,count,H·D]. */
function byToken(x, count = x.shape[2]) {
  const [batch, heads, length, depth] = x.shape;
  const at = (b, s, h, d) => element(x, b, h, length - count + s, d);
  return { ...tabulate([batch, count, heads, depth], at), shape: [batch, count, heads * depth] };
}

/**
 * Yields `{ name, opType, domain, attributes, inputs, outputs }`. The tensors are in the operator's
 * order. An input may be left out as undefined, and an output may say which input it is `sameAs`.
 */
export function* operatorsFor({ q, k, v, causal, scale }) {
  const [batch, heads, queries, depth] = q.shape;
  const [, kvHeads, keys, valueDepth] = v.shape;
  const isSquare = causal && queries === keys;
  const hide = (_b, _h, row, key) => (key > row + keys - queries ? -1e30 : 0);
  const bias = causal && !isSquare ? tabulate([1, 1, queries, keys], hide) : undefined;
  const domain = 'com.microsoft';
  const out = { shape: [batch, queries, heads * valueDepth] };
  const operator = (name, node) => ({ name, ...node });

  if (heads === kvHeads) {
    const attributes = { scale, num_heads: heads, unidirectional: isSquare };
    const node = { opType: 'MultiHeadAttention', domain, attributes, outputs: { out } };
    const rest = { qkvBias: undefined, padding: undefined, bias };
    yield operator('MultiHeadAttention', { ...node, inputs: { q: byToken(q), k, v, ...rest } });
    const inputs = { q: byToken(q), k: byToken(k), v: byToken(v), ...rest };
    yield operator('MultiHeadAttention by token', { ...node, inputs });
  }

  if ((causal || queries === 1) && depth === valueDepth) {
    const lengths = { data: new Int32Array(batch).fill(keys - 1), shape: [batch] };
    const total = { data: Int32Array.of(keys), shape: [1] };
    const fresh = { q: byToken(q), newK: byToken(k, queries), newV: byToken(v, queries) };
    yield operator('GroupQueryAttention', {
      opType: 'GroupQueryAttention',
      domain,
      attributes: { scale, num_heads: heads, kv_num_heads: kvHeads },
      inputs: { ...fresh, k, v, lengths, total },
      outputs: {
        out,
        keptK: { shape: k.shape, sameAs: 'k' },
        keptV: { shape: v.shape, sameAs: 'v' },
      },
    });
  }

  yield operator('Attention', {
    opType: 'Attention',
    attributes: { scale, is_causal: isSquare },
    inputs: { q, k, v, bias },
    outputs: { out: { shape: [batch, heads, queries, valueDepth] } },
  });
}
