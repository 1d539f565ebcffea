import type { GPUBuffer } from './gpu/types.js';

export type DType = 'f32' | 'f16' | 'bf16' | 'f64' | 'i32' | 'i64' | 'i8' | 'bool';

/**
 * `fast` lets matrix units round the operands of products to 16 bits; sums and the softmax stay f32.
 * `exact` is f32 throughout, as is a device without such units.
 */
export type Precision = 'auto' | 'exact' | 'fast';

/** How a tensor lies in its data. With neither `strides` nor `byteOffset` it is row-major. */
interface Layout {
  /** Up to four axes, outermost first. */
  shape: readonly number[];
  /** The default is the typed array's own, or f32 in a GPUBuffer. */
  dtype?: DType;
  /** Steps between neighbours on each axis, in elements. They may be zero or negative. */
  strides?: readonly number[];
  /** Where element [0, ..., 0] is in `data`: a multiple of the element's size. */
  byteOffset?: number;
}

/**
 * A tensor in a Float32Array, Float16Array, Float64Array, Int32Array, BigInt64Array or Int8Array. A
 * Uint16Array holds the bits of f16 or bf16, as `dtype` says. A Uint8Array is bool, or the bytes of
 * any `dtype`.
 */
export interface Tensor<Data extends ArrayBufferView = ArrayBufferView> extends Layout {
  data: Data;
}

/** A tensor in a buffer with `GPUBufferUsage.STORAGE`. */
export interface GpuTensor extends Layout {
  data: GPUBuffer;
}
