// The golden checkpoints, altered copies of them, and sparse files of any size.
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const inRepository = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
export const readJson = (...path) => JSON.parse(fs.readFileSync(join(...path), 'utf8'));
export const golden = (name) => inRepository(`tests/model/golden/${name}`);

/** A file in the folder that a variable names, and the `skip` option for tests that need it. */
export function dataFile(name, variable = 'FLASHMOON_TEST_DATA') {
  const path = join(process.env[variable] ?? '', name);
  return { path, skip: !fs.existsSync(path) && `${variable} lacks ${name}` };
}

const temporaryRoot = fs.mkdtempSync(join(tmpdir(), 'flashmoon-'));
process.once('exit', () => fs.rmSync(temporaryRoot, { recursive: true }));

/** It lasts as long as the process. */
export const temporaryFolder = () => fs.mkdtempSync(join(temporaryRoot, 'a tést '));

/** The tiny Qwen3, with keys of its JSON files replaced: `{ 'config.json': { key: value } }`. */
export function alteredQwen3(changes = {}) {
  const folder = temporaryFolder();
  fs.cpSync(golden('qwen3'), folder, { recursive: true });
  for (const [name, keys] of Object.entries(changes)) {
    fs.writeFileSync(join(folder, name), JSON.stringify({ ...readJson(folder, name), ...keys }));
  }
  return folder;
}

/** It has no end token and a vast context, so a reply goes on until it is stopped. */
export function endlessQwen3() {
  return alteredQwen3({
    'config.json': { eos_token_id: null, max_position_embeddings: 2 ** 20 },
    'generation_config.json': { eos_token_id: null },
  });
}

/**
 * Like `endlessQwen3`, but it says something. Its weights are random, so that is done by giving new
 * text to the tokens that prompts of letters, digits and spaces do not need.
 */
export function wordyQwen3(textOf = (id) => ` word${id} `) {
  const { model } = readJson(golden('qwen3'), 'tokenizer.json');
  const respell = ([token, id]) => [/[a-zA-Z\dĠĊ]/.test(token) ? token : spell(textOf(id)), id];
  model.vocab = Object.fromEntries(Object.entries(model.vocab).map(respell));
  return alteredQwen3({
    'tokenizer.json': { model },
    'config.json': { eos_token_id: null, max_position_embeddings: 2 ** 17 },
    'generation_config.json': { eos_token_id: null },
  });
}

/** ASCII, as a byte-level vocabulary has it. */
const spell = (text) => text.replaceAll(' ', 'Ġ').replaceAll('\n', 'Ċ');

/** Each tensor is `{ name, dtype, shape, data }`. */
export function readTensors(path) {
  const file = fs.readFileSync(path);
  const start = 8 + Number(file.readBigUInt64LE());
  return Object.entries(JSON.parse(file.subarray(8, start)))
    .filter(([name]) => name !== '__metadata__')
    .map(([name, { dtype, shape, data_offsets: offsets }]) => {
      return { name, dtype, shape, data: file.subarray(start).subarray(...offsets) };
    });
}

/** A bf16 tensor that is a hole in its file. */
export const zeros = (name, ...shape) => ({ name, dtype: 'BF16', shape });

/** `data` may be a smaller matrix of `rows` rows, which goes in the first corner. */
export function writeTensors(path, tensors) {
  const entries = {};
  let end = 0;
  for (const { name, dtype, shape } of tensors) {
    const bytes = shape.reduce((product, size) => product * size, dtype === 'F32' ? 4 : 2);
    entries[name] = { dtype, shape, data_offsets: [end, (end += bytes)] };
  }
  const header = Buffer.from(' '.repeat(8) + JSON.stringify(entries));
  header.writeBigUInt64LE(BigInt(header.length - 8));

  const file = fs.openSync(path, 'w');
  fs.writeSync(file, header);
  for (const { name, shape, data, rows = 1 } of tensors.filter((tensor) => tensor.data)) {
    const [begin, end] = entries[name].data_offsets;
    const length = data.length / rows;
    for (let row = 0; row < rows; row++) {
      const position = header.length + begin + (row * (end - begin)) / shape[0];
      fs.writeSync(file, data, { offset: row * length, length, position });
    }
  }
  fs.ftruncateSync(file, header.length + end);
  fs.closeSync(file);
}

/** The tiny Qwen3, with a third of its tensors beyond offset 2³¹ and a third beyond 2³². */
export function paddedQwen3() {
  const folder = alteredQwen3();
  const path = join(folder, 'model.safetensors');
  const tensors = readTensors(path);
  const third = Math.floor(tensors.length / 3);
  tensors.splice(2 * third, 0, zeros('unused.1', 2 ** 15, 2 ** 15));
  tensors.splice(third, 0, zeros('unused.0', 2 ** 15, 2 ** 15));
  writeTensors(path, tensors);
  return folder;
}

function qwen3Layer(config, index) {
  const { hidden_size: hidden, intermediate_size: inner, head_dim: head } = config;
  const [queries, keys] = [config.num_attention_heads * head, config.num_key_value_heads * head];
  return Object.entries({
    input_layernorm: [hidden],
    'self_attn.q_proj': [queries, hidden],
    'self_attn.k_proj': [keys, hidden],
    'self_attn.v_proj': [keys, hidden],
    'self_attn.o_proj': [hidden, queries],
    'self_attn.q_norm': [head],
    'self_attn.k_norm': [head],
    post_attention_layernorm: [hidden],
    'mlp.gate_proj': [inner, hidden],
    'mlp.up_proj': [inner, hidden],
    'mlp.down_proj': [hidden, inner],
  }).map(([name, shape]) => zeros(`model.layers.${index}.${name}.weight`, ...shape));
}

/** The tiny Qwen3 in 3 GB: zeros widen its MLPs, and make 38 layers that come first. */
export function vastQwen3() {
  const changes = { intermediate_size: 2 ** 18, num_hidden_layers: 40, layer_types: undefined };
  const folder = alteredQwen3({ 'config.json': changes });
  const path = join(folder, 'model.safetensors');
  const config = readJson(folder, 'config.json');
  const layers = Array.from({ length: 40 }, (_, i) => qwen3Layer(config, i)).flat();
  const tensors = new Map(layers.map((tensor) => [tensor.name, tensor]));
  for (const tensor of readTensors(path)) {
    const name = tensor.name.replace(/\d/, (layer) => Number(layer) + 38);
    const { shape } = tensors.get(name) ?? tensor;
    tensors.set(name, { ...tensor, name, shape, rows: tensor.shape[0] });
  }
  writeTensors(path, [...tensors.values()]);
  return folder;
}

/** A tiny Qwen3 with widths that can be quantized, and scattered weights. */
export function wideQwen3() {
  const folder = alteredQwen3({ 'config.json': { hidden_size: 64, intermediate_size: 96 } });
  const config = readJson(folder, 'config.json');
  let count = 0;
  const fill = ({ name, shape }) => {
    const scatter = () => (shape.length === 1 ? 1 : 0.15 * Math.sin((count++) ** 2));
    const values = Float32Array.from({ length: shape[0] * (shape[1] ?? 1) }, scatter);
    return { name, shape, dtype: 'F32', data: Buffer.from(values.buffer) };
  };
  const tensors = [
    zeros('model.embed_tokens.weight', config.vocab_size, config.hidden_size),
    ...Array.from({ length: config.num_hidden_layers }, (_, i) => qwen3Layer(config, i)).flat(),
    zeros('model.norm.weight', config.hidden_size),
  ];
  writeTensors(join(folder, 'model.safetensors'), tensors.map(fill));
  return folder;
}

/** As Qwen3's does, it leaves the model to open a thought, or closes an empty one. */
const THINKING_TEMPLATE =
  '{% for m in messages %}<|role|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}' +
  '<|role|>assistant\n{% if not enable_thinking %}<think></think>{% endif %}';

/**
 * A tiny Qwen3 that writes `<think>`, the tokens of `thought`, `</think>`, those of `answer`, and
 * its end token. Its layers are zeros, so the last token alone decides the next: each token of the
 * script is embedded on an axis of its own, which the head turns into its successor. One that
 * `isEndless` repeats the answer's last token instead of ending.
 */
export function scriptedQwen3(thought, answer, { isEndless = false } = {}) {
  const { model, added_tokens: added } = readJson(golden('qwen3'), 'tokenizer.json');
  const idOf = (content) => added.find((token) => token.content === content).id;
  // Bytes from 128 on, which no prompt in ASCII needs, give their ids to the script.
  const spare = Object.keys(model.vocab).filter((token) => /[¡-ÿ]/.test(token));
  const define = (text) => {
    const byte = spare.pop();
    model.vocab[spell(text)] = model.vocab[byte];
    delete model.vocab[byte];
    return model.vocab[spell(text)];
  };
  const thinking = [idOf('<think>'), ...thought.map(define), idOf('</think>')];
  const script = [model.vocab[spell('\n')], ...thinking, ...answer.map(define)];
  const end = { eos_token_id: idOf('<|end|>') };
  script.push(isEndless ? script.at(-1) : end.eos_token_id);
  const context = isEndless && { max_position_embeddings: 2 ** 17 };
  const folder = alteredQwen3({
    'tokenizer.json': { model },
    'tokenizer_config.json': { chat_template: THINKING_TEMPLATE },
    'config.json': { tie_word_embeddings: false, ...end, ...context },
    'generation_config.json': end,
  });
  const config = readJson(folder, 'config.json');
  const { vocab_size: vocabulary, hidden_size: width } = config;
  const f32 = (name, shape, values) => {
    return { name, shape, dtype: 'F32', data: Buffer.from(values.buffer) };
  };
  const onAxes = (name, ids) => {
    const values = new Float32Array(vocabulary * width);
    ids.forEach((id, axis) => (values[id * width + axis] = 1));
    return f32(name, [vocabulary, width], values);
  };
  writeTensors(join(folder, 'model.safetensors'), [
    onAxes('model.embed_tokens.weight', script.slice(0, -1)),
    onAxes('lm_head.weight', script.slice(1)),
    ...Array.from({ length: config.num_hidden_layers }, (_, i) => qwen3Layer(config, i)).flat(),
    f32('model.norm.weight', [width], new Float32Array(width).fill(1)),
  ]);
  return folder;
}

/** Qwen3-0.6B as the hub has it, with its tied head stored twice, but with zeros for weights. */
export function fullSizeQwen3(tokenizerFolder) {
  const folder = temporaryFolder();
  fs.cpSync(tokenizerFolder, folder, { recursive: true });
  fs.cpSync(inRepository('bench/shapes/qwen3-0.6b'), folder, { recursive: true });
  const config = readJson(folder, 'config.json');
  writeTensors(join(folder, 'model.safetensors'), [
    zeros('lm_head.weight', config.vocab_size, config.hidden_size),
    zeros('model.embed_tokens.weight', config.vocab_size, config.hidden_size),
    ...Array.from({ length: config.num_hidden_layers }, (_, i) => qwen3Layer(config, i)).flat(),
    zeros('model.norm.weight', config.hidden_size),
  ]);
  return folder;
}
