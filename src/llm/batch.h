// One step's work: which tokens of which sequences go through the model, and where they are cached.
#pragma once

#include <algorithm>
#include <map>

#include "flashmoon/tokenizer.h"
#include "ops/sampling.h"

namespace flashmoon::llm {

/// The cache is dealt out in pages. Smaller ones waste less, and slow attention down on a CPU.
inline constexpr int64_t kPageTokens = 64;
using Page = std::int32_t;

/// Layers that keep only something recent have a smaller pool of their own, which is dealt out in
/// annexes. One holds the sliding layers' keys and values for a page, or the recurrent layers'
/// state.
using Annex = std::int32_t;

/// Which of a text's pages, by index, a sliding layer needs for these rows.
inline Range pages_in_window(Range positions, int64_t window_left) {
  return {std::max<int64_t>(positions.begin - window_left, 0) / kPageTokens,
          ceil_div(positions.end, kPageTokens)};
}

/// The most tokens that one step reads, and the most that it chooses.
inline constexpr int64_t kMaxReadRows = 512;
inline constexpr int64_t kMaxChoices = 64;

struct Batch {
  /// The two kinds suit different kernels, so a step does not mix them.
  enum class Kind : std::uint8_t {
    reading,  ///< Chunks of prompts. At most the last row of each gives a token.
    writing,  ///< Each sequence's latest token, and any draft after it. Every row gives a token.
  };

  /// One sequence's part. A row is one of its tokens.
  struct Entry {
    /// Which of the executor's lists of tokens is this sequence's. A chosen token is added to that
    /// list on the device, so the next step can be queued before the host knows it.
    std::int32_t slot = 0;
    Range positions;
    /// All of its pages, in order.
    std::vector<Page> pages;
    /// Without it, no token is chosen. The executor fills in `history`, `position` and
    /// `mask`.
    std::optional<ops::SampleRule> rule{};
    /// What the slot lacks: these tokens from this position on, and for a newcomer its biases.
    std::vector<Token> new_tokens{};
    int64_t first_new = 0;
    std::vector<ops::Bias> biases{};

    /// Like `pages`, for sliding layers. Those before the window may be anything.
    std::vector<Annex> window_pages{};
    /// For recurrent layers: the state after the tokens before these, if there are any, and where
    /// to save later ones, by their count of tokens.
    std::optional<Annex> state{};
    std::map<int64_t, Annex> saved_states{};
    /// Whether the text has LongRoPE's frequencies for long ones.
    bool is_long = false;
    /// Whether each of its rows that gives a token has a mask.
    bool is_masked = false;
  };

  Kind kind = Kind::writing;
  std::vector<Entry> entries{};

  bool has_masks() const { return std::ranges::any_of(entries, &Entry::is_masked); }
};

}  // namespace flashmoon::llm
