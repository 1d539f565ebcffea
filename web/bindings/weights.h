// The `weights` option.
#pragma once

#include "argument.h"
#include "llm/network.h"

namespace flashmoon::web {

inline llm::Quantization quantization_of(const Argument& option) {
  if (!option) return std::nullopt;
  const auto name = option.as<std::string>();
  if (name != "q8" && name != "q4") option.refuse("'q8' or 'q4'");
  return name == "q8" ? DType::q8 : DType::q4;
}

}  // namespace flashmoon::web
