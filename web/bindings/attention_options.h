// The options of web/src/attention.ts.
#pragma once

#include <cmath>

#include "core/arithmetic.h"
#include "flashmoon/attention.h"
#include "placement.h"

namespace flashmoon::web {

inline std::optional<int64_t> window_of(const Argument& given) {
  const bool is_endless =
      given.value.type() == js::Type::number && given.value.number() == HUGE_VAL;
  return is_endless ? std::nullopt : given.optional<int64_t>();
}

/// `others` are the options that the caller reads for itself.
template <class Tensors>
auto attention_options(const Argument& given, Tensors& tensors, auto... others) {
  given.allow_only({"causal",    "scale",     "softcap",     "windowLeft", "windowRight",
                    "mask",      "kvLengths", "sinks",       "blockRows",  "blockCols",
                    "precision", "qLengths",  "qOffsets",    "kvOffsets",  "pageTable",
                    "kScales",   "vScales",   "alibiSlopes", "dropout",    "seed",
                    "step",      others...});
  BasicAttentionOptions<typename Tensors::Input, typename Tensors::Output> options{
      .scale = given["scale"].optional<double>(),
      .softcap = given["softcap"].optional<double>(),
      .window_left = window_of(given["windowLeft"]),
      .window_right = window_of(given["windowRight"]),
      .precision = precision_of(given["precision"])};
  given["causal"].read_into(options.causal);
  given["blockRows"].read_into(options.block_rows);
  given["blockCols"].read_into(options.block_cols);
  options.mask = optional_input(tensors, given["mask"]);
  options.sinks = optional_input(tensors, given["sinks"]);
  options.k_scales = optional_input(tensors, given["kScales"]);
  options.v_scales = optional_input(tensors, given["vScales"]);
  options.alibi_slopes = optional_input(tensors, given["alibiSlopes"]);
  given["dropout"].read_into(options.dropout);
  if (const auto seed = given["seed"].optional<int64_t>()) {
    if (*seed < 0) given["seed"].refuse("an integer that is not negative");
    options.seed = *seed;
  }
  options.step = optional_input(tensors, given["step"]);
  read_placement(given, tensors, options);
  return options;
}

}  // namespace flashmoon::web
