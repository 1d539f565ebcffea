#include "llm/annex_pool.h"

namespace flashmoon::llm {

Annex AnnexPool::take() {
  const bool is_full = std::ssize(states_) >= most_ || std::ssize(idle_) > most_kept_;
  if (free_.empty() && is_full && !idle_.empty()) free(idle_.begin()->second);
  if (free_.empty()) {
    states_.emplace_back();
    return static_cast<Annex>(states_.size() - 1);
  }
  const Annex annex = free_.extract(free_.begin()).value();
  states_[annex] = {};
  return annex;
}

void AnnexPool::attach(Annex annex, Page page) {
  states_[annex].page = page;
  by_page_[page] = annex;
}

std::optional<Annex> AnnexPool::of(Page page) const {
  const auto found = by_page_.find(page);
  return found == by_page_.end() ? std::nullopt : std::optional(found->second);
}

void AnnexPool::pin(Annex annex) {
  ++states_[annex].pins;
  idle_.erase({states_[annex].last_used, annex});
}

void AnnexPool::unpin(Annex annex, bool keep) {
  State& state = states_[annex];
  state.is_kept |= keep && state.page.has_value();
  if (--state.pins > 0) return;
  if (!state.is_kept) return free(annex);
  state.last_used = ++unpins_;
  idle_.emplace(state.last_used, annex);
}

void AnnexPool::forget(Page page) {
  if (const std::optional<Annex> annex = of(page)) free(*annex);
}

void AnnexPool::free(Annex annex) {
  const State& state = states_[annex];
  if (state.page) by_page_.erase(*state.page);
  idle_.erase({state.last_used, annex});
  free_.insert(annex);
}

}  // namespace flashmoon::llm
