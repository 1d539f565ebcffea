#include "llm/programs.h"

#include <algorithm>

namespace flashmoon::llm {
namespace {

// No tile of a GPU's GEMM has fewer rows, so padding to this costs next to nothing.
constexpr int64_t kRowStep = 32;
// Fewer tokens go to GEMV, which pays for each.
constexpr int64_t kFewestPadded = 8;

}  // namespace

Programs::Programs(const Network& network, Cache cache, Operand logits, Precision precision)
    : network_(network),
      cache_(std::move(cache)),
      logits_(std::move(logits)),
      precision_(precision) {}

int64_t Programs::rows_for(int64_t tokens, int64_t room) const {
  if (!network_.backend->device() || tokens < kFewestPadded) return tokens;
  return std::min(round_up(tokens, kRowStep), room);
}

const Program& Programs::decoding() {
  if (!decoding_) {
    const Activations activations(network_, 1);
    decoding_ =
        compile_with_head(layer_steps(network_, cache_, activations, precision_), activations);
  }
  return *decoding_;
}

const Program& Programs::caching(int64_t rows) {
  if (const auto kept = caching_.find(rows); kept != caching_.end()) return kept->second;
  std::erase_if(caching_, [](const auto& entry) { return entry.first % kRowStep != 0; });
  if (!activations_ || activations_->tokens() < rows) {
    caching_.clear();
    activations_.emplace(network_, rows);
  }
  const Activations used = activations_->rows({0, rows});
  Program program =
      network_.backend->compile(caching_steps(network_, cache_, used, precision_), scratch_);
  return caching_[rows] = std::move(program);
}

Program Programs::finishing(int64_t tokens) {
  const Activations last = activations_.value().rows({tokens - 1, tokens});
  return compile_with_head(finishing_steps(network_, cache_, last, precision_), last);
}

Program Programs::compile_with_head(std::vector<Step> steps, const Activations& activations) {
  steps.push_back(head_step(network_, activations.x, logits_, precision_));
  return network_.backend->compile(std::move(steps), scratch_);
}

}  // namespace flashmoon::llm
