#include "llm/cache_cost.h"

#include <algorithm>

namespace flashmoon::llm {

int64_t scale_blocks(int64_t head_size) {
  // The numbers that share a scale. A few channels of a key are often far larger than the rest.
  constexpr int64_t kScaleBlock = 32;
  return head_size % kScaleBlock == 0 ? head_size / kScaleBlock : 1;
}

CacheCost::CacheCost(const Config& config, DType kv) {
  for (const LayerConfig& layer : config.layers) {
    if (const DeltaConfig* c = layer.delta()) {
      annex += 4 * (c->key_size * c->output_width() + (c->taps - 1) * c->channels());
    } else if (layer.remembers()) {
      const AttentionConfig& a = *layer.attention();
      const int64_t head =
          kv == DType::q8 ? a.head_size + 2 * scale_blocks(a.head_size) : a.head_size * size_of(kv);
      (a.slides ? annex : page) += 2 * a.kv_heads * kPageTokens * head;
    }
  }
  if (config.is_recurrent()) annexes_to_resume = 1;
  if (config.window_left) annexes_to_resume = ceil_div(*config.window_left + 1, kPageTokens);
}

int64_t CacheCost::of_text(int64_t tokens) const {
  return tokens * (page / kPageTokens) +
         std::min(ceil_div(tokens, kPageTokens), annexes_to_resume) * annex;
}

int64_t CacheCost::tokens_within(int64_t bytes, int64_t texts) const {
  // Short texts have an annex for each page, and long ones no more than it takes to go on.
  const int64_t if_short = bytes / (page + annex);
  const int64_t if_long = (bytes - texts * annexes_to_resume * annex) / std::max<int64_t>(page, 1);
  return kPageTokens * std::max(if_short, if_long);
}

}  // namespace flashmoon::llm
