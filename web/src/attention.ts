// Attention on typed arrays, and on a caller's GPUBuffers.
import { attentionCore } from './core/attention-core.js';
import { Recorder, type PreparedWork } from './gpu/recording.js';
import { turnsOn } from './gpu/shared.js';
import type { GPUDevice } from './gpu/types.js';
import { withIndexTensors, type Indices, type Placement } from './placement.js';
import type { GpuAppendOptions } from './kv-cache.js';
import type { GpuTensor, Precision, Tensor } from './tensor.js';

/**
 * Query i of a sequence has the position i + its keys - its queries. Those are Skv and Sq, unless
 * lengths or offsets say otherwise. A row that sees no key gives zeros.
 */
interface BasicAttentionOptions<Input> {
  /** A row sees the keys up to its position. Needs Sq <= Skv, if all sequences have those lengths. */
  causal?: boolean;
  /** Multiplies q·k. The default is 1/sqrt(D). */
  scale?: number;
  /** c > 0 turns each score into c·tanh(score/c), before the mask. */
  softcap?: number;
  /** A row sees at most this many keys before its position. */
  windowLeft?: number;
  /** A row sees at most this many keys after its position. */
  windowRight?: number;
  /** Broadcast to [B,H,Sq,Skv]. Bool (true is visible), or added to the scores (-Infinity hides). */
  mask?: Input;
  /** [H] logits that join the softmax's denominator, neither scaled nor capped. */
  sinks?: Input;
  /** Hints for the queries and keys in a tile. They change only the summation order. */
  blockRows?: number;
  blockCols?: number;
  /** The default, `auto`, is fast when q, k, v and the output are all 16-bit. */
  precision?: Precision;
  /**
   * For a k or v of i8: what its numbers are multiplied by, broadcast to its shape but for the last
   * axis. That has 1 scale for the row, or N for as many blocks, each a multiple of 16 wide.
   */
  kScales?: Input;
  vScales?: Input;
  /** [H] or [B,H]. ALiBi: slope · |position - key| is taken from each score, after the softcap. */
  alibiSlopes?: Input;
  /** The chance, from 0 to 1, that a weight is dropped. The others are divided by 1 - dropout. */
  dropout?: number;
  /** Dropout needs it. This whole number, `step` and their places decide which weights go. */
  seed?: number;
  /** [1], an integer; the default is 0. Prepared work reads it, as i32, each time that it runs. */
  step?: Input;
}

export interface ReferenceAttentionOptions
  extends BasicAttentionOptions<Tensor>, Placement<Indices> {
  /** Adds `lse` to the result. */
  returnLse?: boolean;
}

export interface AttentionOptions<
  Data extends ArrayBufferView = ArrayBufferView,
> extends ReferenceAttentionOptions {
  /** The default, `auto`, takes a hardware GPU if there is one. `gpu` takes a software one too. */
  device?: 'auto' | 'cpu' | 'gpu' | GPUDevice;
  /** The most CPU threads to use. The default, 0, is one for each core, up to 16. */
  threads?: number;
  /** Receives the result, in any float type and layout. The default is a new tensor like q. */
  out?: Tensor<Data>;
  /** Is told if the device's matrix units fail their check, and so are not used. */
  onWarning?: (warning: string) => void;
}

export interface AttentionResult<
  Data extends ArrayBufferView = ArrayBufferView,
  Lse extends ArrayBufferView = Float32Array,
> extends Tensor<Data> {
  /** [B,H,Sq]: each row's log-sum-exp, by the natural log; -Infinity for an empty sum. */
  lse?: Tensor<Lse>;
}

/** Lengths, offsets and pages are i32, and are read when the work runs. So it serves any batch. */
export interface GpuAttentionOptions
  extends BasicAttentionOptions<GpuTensor>, Placement<GpuTensor> {
  /** Receives the result. It must not share an input's buffer. */
  out: GpuTensor;
  /** f32 [B,H,Sq]. Receives each row's log-sum-exp. */
  lse?: GpuTensor;
}

async function joined<Result>(outputs: Promise<{ out: Tensor; lse?: Tensor }>): Promise<Result> {
  const { out, lse } = await outputs;
  return (lse ? { ...out, lse } : out) as Result;
}

/** A result that has `lse`. */
export type PartialAttention<Data extends ArrayBufferView = ArrayBufferView> =
  AttentionResult<Data> & { lse: Tensor<Float32Array> };

/**
 * Flash attention on typed arrays, which must not change until it has finished:
 *
 *     q [B,H,Sq,D], k [B,HKV,Skv,D], v [B,HKV,Skv,DV]  ->  out [B,H,Sq,DV]
 *
 * Query head h reads KV head h / (H/HKV). Tensors are f32, f16 or bf16 in any mix, with any strides,
 * and k and v may be i8 too; sums are f32.
 */
export function attention<Data extends ArrayBufferView, Out extends ArrayBufferView = Data>(
  q: Tensor<Data>,
  k: Tensor,
  v: Tensor,
  options?: AttentionOptions<Out> & { returnLse?: false },
): Promise<Tensor<Out>>;
/** With `returnLse`, the result can be merged with others. */
export function attention<Data extends ArrayBufferView, Out extends ArrayBufferView = Data>(
  q: Tensor<Data>,
  k: Tensor,
  v: Tensor,
  options: AttentionOptions<Out> & { returnLse: true },
): Promise<PartialAttention<Out>>;
export function attention<Data extends ArrayBufferView, Out extends ArrayBufferView = Data>(
  q: Tensor<Data>,
  k: Tensor,
  v: Tensor,
  options?: AttentionOptions<Out>,
): Promise<AttentionResult<Out>>;
export async function attention(
  q: Tensor,
  k: Tensor,
  v: Tensor,
  options: AttentionOptions = {},
): Promise<AttentionResult> {
  const request = { q, k, v, options: withIndexTensors(options) };
  const [choice, onWarning] = [options?.device ?? 'auto', options?.onWarning];
  const core = await attentionCore();
  const inTurn = await turnsOn(core, choice);
  return joined(inTurn((device) => core.call('attention', { ...request, device }), onWarning));
}

/** The oracle: the definition in f64, which its inputs may be too. It ignores `device`. */
export async function referenceAttention(
  q: Tensor,
  k: Tensor,
  v: Tensor,
  options: ReferenceAttentionOptions = {},
): Promise<AttentionResult<Float64Array, Float64Array>> {
  const request = { q, k, v, options: withIndexTensors(options) };
  return joined((await attentionCore()).call('reference_attention', request));
}

/**
 * Combines results over disjoint keys, each with its `lse`, into the result over all of them. Give
 * `sinks` to one part only, or they count once for each.
 */
export async function mergeAttention<Data extends ArrayBufferView>(
  parts: readonly PartialAttention<Data>[],
): Promise<PartialAttention<Data>> {
  return joined((await attentionCore()).call('merge_attention', { parts }));
}

/** Attention on a caller's device and buffers. Once made, it never submits or takes an error. */
export class GpuAttention {
  private constructor(private readonly recorder: Recorder) {}

  /** If the device has matrix units, this runs a check of them, and warns should they fail. */
  static async create(
    device: GPUDevice,
    { onWarning }: Pick<AttentionOptions, 'onWarning'> = {},
  ): Promise<GpuAttention> {
    return new GpuAttention(await Recorder.open(await attentionCore(), device, onWarning));
  }

  /** Checks the call, and compiles what is new in it. */
  prepare(q: GpuTensor, k: GpuTensor, v: GpuTensor, options: GpuAttentionOptions): PreparedWork {
    return this.recorder.prepare('prepare_attention', { q, k, v, options });
  }

  /** The same for `appendKv`. A row whose position or page is out of range is dropped. */
  prepareAppend(
    kCache: GpuTensor,
    vCache: GpuTensor,
    k: GpuTensor,
    v: GpuTensor,
    options: GpuAppendOptions = {},
  ): PreparedWork {
    return this.recorder.prepare('prepare_append_kv', { kCache, vCache, k, v, options });
  }

  /** Forgets the device and the cached pipelines. Work that has been prepared stays valid. */
  dispose(): void {
    this.recorder.dispose();
  }
}
