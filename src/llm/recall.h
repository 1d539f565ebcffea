// Sliding and recurrent layers recall only a window or a state, which lie in annexes. So a cached
// text cannot be taken up just anywhere: only where those have been kept. That is at its end, and
// at the marks that its sequence was given.
#pragma once

#include <memory>

#include "llm/annex_pool.h"
#include "llm/sizing.h"

namespace flashmoon::llm {

/// One sequence's hold on the cache.
struct Lease {
  std::vector<Page> pages{};
  /// The leading tokens that are in them, or whose step has been queued.
  int64_t cached = 0;
  /// LongRoPE gives a longer text other keys, so then its sequence must start again.
  int64_t longest = INT64_MAX;
  bool is_long = false;
  /// Those that it has pinned: windows by their page's index, and states by their count of tokens.
  std::map<int64_t, Annex> annexes{};
  /// Counts of tokens, in whole pages, from which another text may want to go on.
  std::set<int64_t> marks{};
};

/// As it stands, it suits a model whose layers all keep every token.
class Recall {
 public:
  explicit Recall(const Sizing& sizing) : pool_(sizing.annexes, sizing.kept_annexes) {}
  virtual ~Recall() = default;

  /// Whether a text can go on from this many of the tokens in these pages.
  virtual bool can_resume(std::span<const Page> /*pages*/, int64_t /*tokens*/) const {
    return true;
  }
  /// Pins what a new lease goes on from.
  virtual void resume(Lease& /*lease*/) {}
  /// Gives the entry the annexes for its rows, and unpins those that no later step needs. If it
  /// `has_draft`, the next entry may start after any of the rows.
  virtual void provide(Lease& /*lease*/, Batch::Entry& /*entry*/, bool /*has_draft*/) {}
  /// More of its tokens are cached.
  virtual void catch_up(const Lease& /*lease*/) {}

  void release(Lease& lease);
  void forget(Page page) { pool_.forget(page); }
  int64_t pinned() const { return pool_.pinned(); }

 protected:
  AnnexPool pool_;
};

std::unique_ptr<Recall> recall_for(const Sizing& sizing);

}  // namespace flashmoon::llm
