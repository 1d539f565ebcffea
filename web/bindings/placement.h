// The options of web/src/placement.ts.
#pragma once

#include "tensors.h"

namespace flashmoon::web {

template <class Tensors>
std::optional<typename Tensors::Input> optional_input(Tensors& tensors, const Argument& tensor) {
  return tensor ? std::optional(tensors.input(tensor)) : std::nullopt;
}

void read_placement(const Argument& given, auto& tensors, auto& options) {
  options.kv_lengths = optional_input(tensors, given["kvLengths"]);
  options.q_lengths = optional_input(tensors, given["qLengths"]);
  options.q_offsets = optional_input(tensors, given["qOffsets"]);
  options.kv_offsets = optional_input(tensors, given["kvOffsets"]);
  options.page_table = optional_input(tensors, given["pageTable"]);
}

}  // namespace flashmoon::web
