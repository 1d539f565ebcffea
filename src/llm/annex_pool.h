// Deals out annexes: see batch.h. It touches no memory of a backend.
#pragma once

#include <map>
#include <set>

#include "llm/batch.h"

namespace flashmoon::llm {

/// An annex is pinned while a sequence may need it. After that it is free, unless it belongs to a
/// page and someone has asked to keep it.
class AnnexPool {
 public:
  /// Kept annexes give way, oldest first, once there are `most_kept` of them or `most` in all.
  AnnexPool(int64_t most, int64_t most_kept) : most_(most), most_kept_(most_kept) {}

  /// It is pinned, and belongs to no page.
  Annex take();
  void attach(Annex annex, Page page);
  std::optional<Annex> of(Page page) const;

  void pin(Annex annex);
  void unpin(Annex annex, bool keep);
  /// The page is free, and so its annex is.
  void forget(Page page);

  int64_t pinned() const { return std::ssize(states_) - std::ssize(free_) - std::ssize(idle_); }

 private:
  struct State {
    std::optional<Page> page{};
    int pins = 1;
    bool is_kept = false;
    int64_t last_used = 0;
  };

  void free(Annex annex);

  int64_t most_;
  int64_t most_kept_;
  /// Every annex so far. Memory grows when a new number is first used.
  std::vector<State> states_;
  std::map<Page, Annex> by_page_;
  std::set<Annex> free_;
  /// Those that are kept and not pinned, by when they were last used.
  std::set<std::pair<int64_t, Annex>> idle_;
  int64_t unpins_ = 0;
};

}  // namespace flashmoon::llm
