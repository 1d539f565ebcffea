#include "llm/recall.h"

#include <algorithm>

namespace flashmoon::llm {
namespace {

/// Every page is born with an annex, and loses it once the window has passed.
class WindowRecall final : public Recall {
 public:
  WindowRecall(const Sizing& sizing, int64_t window_left)
      : Recall(sizing), window_left_(window_left) {}

  bool can_resume(std::span<const Page> pages, int64_t tokens) const override {
    const Range needed = seen_by({tokens, tokens});
    return std::ranges::all_of(pages.subspan(needed.begin, needed.size()),
                               [&](Page page) { return pool_.of(page).has_value(); });
  }

  void resume(Lease& lease) override {
    const Range needed = seen_by({lease.cached, lease.cached});
    for (int64_t index = needed.begin; index < needed.end; ++index) {
      pool_.pin(lease.annexes[index] = pool_.of(lease.pages[index]).value());
    }
  }

  void provide(Lease& lease, Batch::Entry& entry, bool /*has_draft*/) override {
    // The spare page lets a text that differs just before the end go on from there.
    const int64_t passed = seen_by({lease.cached, lease.cached}).begin - 1;
    while (!lease.annexes.empty() && lease.annexes.begin()->first < passed) {
      const auto [index, annex] = *lease.annexes.begin();
      const auto next_mark = lease.marks.upper_bound(index * kPageTokens);
      pool_.unpin(annex, next_mark != lease.marks.end() &&
                             seen_by({*next_mark, *next_mark}).begin <= index);
      lease.annexes.erase(index);
    }
    const Range needed = seen_by(entry.positions);
    entry.window_pages.resize(needed.end);
    for (int64_t index = needed.begin; index < needed.end; ++index) {
      if (!lease.annexes.contains(index)) {
        pool_.attach(lease.annexes[index] = pool_.take(), lease.pages[index]);
      }
      entry.window_pages[index] = lease.annexes[index];
    }
  }

 private:
  Range seen_by(Range positions) const { return pages_in_window(positions, window_left_); }

  int64_t window_left_;
};

/// A sequence works in an annex of its own. A state at the end of a page is never overwritten, and
/// becomes that page's annex.
class StateRecall final : public Recall {
 public:
  using Recall::Recall;

  bool can_resume(std::span<const Page> pages, int64_t tokens) const override {
    return tokens == 0 || (ends_page(tokens) && pool_.of(last_page(pages, tokens)));
  }

  void resume(Lease& lease) override {
    if (lease.cached == 0) return;
    pool_.pin(lease.annexes[lease.cached] = pool_.of(last_page(lease.pages, lease.cached)).value());
  }

  void provide(Lease& lease, Batch::Entry& entry, bool has_draft) override {
    const auto [begin, end] = entry.positions;
    unpin_outdated(lease, begin);
    std::optional<Annex> reusable;
    if (begin > 0) entry.state = lease.annexes.at(begin);
    if (!ends_page(begin)) reusable = lease.annexes.extract(begin).mapped();
    for (int64_t tokens = begin + 1; tokens <= end; ++tokens) {
      const bool is_wanted = has_draft || tokens == end || lease.marks.contains(tokens) ||
                             tokens == round_down(end, kPageTokens);
      if (!is_wanted) continue;
      entry.saved_states[tokens] = lease.annexes[tokens] = reusable ? *reusable : pool_.take();
      reusable.reset();
    }
  }

  void catch_up(const Lease& lease) override {
    for (const auto& [tokens, annex] : lease.annexes) {
      if (tokens > lease.cached || !ends_page(tokens)) continue;
      pool_.attach(annex, last_page(lease.pages, tokens));
    }
  }

 private:
  static bool ends_page(int64_t tokens) { return tokens % kPageTokens == 0; }
  static Page last_page(std::span<const Page> pages, int64_t tokens) {
    return pages[tokens / kPageTokens - 1];
  }

  /// What stays is the state to go on from, and those that end the last cached page or a later one.
  void unpin_outdated(Lease& lease, int64_t next) {
    const int64_t latest = round_down(lease.cached, kPageTokens);
    std::erase_if(lease.annexes, [&](const auto& state) {
      const auto [tokens, annex] = state;
      if (tokens == next || (ends_page(tokens) && tokens >= latest && tokens < next)) return false;
      pool_.unpin(annex, lease.marks.contains(tokens));
      return true;
    });
  }
};

}  // namespace

void Recall::release(Lease& lease) {
  for (const auto& [place, annex] : lease.annexes) pool_.unpin(annex, true);
}

std::unique_ptr<Recall> recall_for(const Sizing& sizing) {
  if (sizing.window_left) return std::make_unique<WindowRecall>(sizing, *sizing.window_left);
  if (sizing.is_recurrent) return std::make_unique<StateRecall>(sizing);
  return std::make_unique<Recall>(sizing);
}

}  // namespace flashmoon::llm
