// flashmoon: attention, and none of the model code.
export { GpuAttention, attention, mergeAttention, referenceAttention } from './attention.js';
export type {
  AttentionOptions,
  AttentionResult,
  GpuAttentionOptions,
  PartialAttention,
  ReferenceAttentionOptions,
} from './attention.js';
export { FlashmoonError, type ErrorCode } from './error.js';
export type { PreparedWork } from './gpu/recording.js';
export { appendKv, type AppendOptions, type GpuAppendOptions } from './kv-cache.js';
export type * from './tensor.js';
