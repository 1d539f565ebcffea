// The tile of a matrix product in f32.
#pragma once

#include "gpu/launch.h"

namespace flashmoon::gpu {

/// The names are those of wgsl/product.wgsl.
struct ProductTile {
  Teams teams{};
  int64_t row_blocks = 1;
  int64_t column_blocks = 1;
  int64_t steps = 16;

  int64_t rows() const { return 4 * row_blocks * teams.count(); }
  int64_t columns() const { return 4 * column_blocks * teams.lanes; }
  int64_t workgroup_bytes() const {
    return 4 * steps * (rows() + columns() + 8) + teams.scratch_bytes();
  }

  bool fits(const Limits& limits) const {
    return workgroup_bytes() <= limits.workgroup_bytes && teams.threads <= limits.workgroup_threads;
  }

  /// More steps mean fewer barriers, but past 192 bytes a thread fewer workgroups share a core.
  void fit_steps(const Limits& limits) {
    steps = 32;
    if (!fits(limits) || workgroup_bytes() > 192 * teams.threads) steps = 16;
  }

  /// The turns that the threads take to stage `width` x steps floats, `each` at a time.
  int64_t rounds(int64_t width, int64_t each) const {
    return ceil_div(width * steps, each * teams.threads);
  }

  /// Adds product.wgsl and its constants.
  void add_to(Launch& launch) const;
};

}  // namespace flashmoon::gpu
