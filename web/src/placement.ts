// Where the sequences of a batch lie in their tensors: padded, packed end to end, or in pages.
import { FlashmoonError } from './error.js';
import type { Tensor } from './tensor.js';

/** Integers on one axis. */
export type Indices = Tensor | Int32Array | readonly number[];

export interface Placement<List> {
  /** [B]. A sequence's keys from its length on have no effect. */
  kvLengths?: List;
  /** [B]. A sequence's rows from its length on are padding, which sees no key. */
  qLengths?: List;
  /**
   * [B+1], rising from 0. Packs the queries: they have a batch of 1, and sequence b has the rows
   * from qOffsets[b] up to qOffsets[b+1]. Rows after the last are padding.
   */
  qOffsets?: List;
  /** [B+1]. The same for the keys and values. */
  kvOffsets?: List;
  /**
   * [B,P]. Makes the keys and values pools of pages, [pages,HKV,page size,D], and Skv P pages' worth.
   * Key j of sequence b is in page pageTable[b][j / page size].
   */
  pageTable?: Exclude<List, Int32Array | readonly number[]>;
}

function tensorOf(name: string, list: Indices | undefined): unknown {
  if (list instanceof Int32Array) return { data: list, shape: [list.length] };
  if (!Array.isArray(list)) return list;
  const data = Int32Array.from(list, (item) => (typeof item === 'number' ? item : 0));
  const wrong = data.findIndex((item, i) => item !== list[i]);
  if (wrong >= 0) {
    const message = `${name}[${wrong}] must be a 32-bit integer, not ${list[wrong]}`;
    throw new FlashmoonError('invalid', message);
  }
  return { data, shape: [data.length] };
}

/** A copy, so that later changes to the caller's object do not reach a call that waits its turn. */
export function withIndexTensors(options: Placement<Indices>): object {
  const names = ['kvLengths', 'qLengths', 'qOffsets', 'kvOffsets'] as const;
  const tensors = names.map((name) => [name, tensorOf(name, options?.[name])] as const);
  return { ...options, ...Object.fromEntries(tensors) };
}
