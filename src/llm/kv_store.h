// Which pages of the cache hold which tokens. It touches no memory of a backend.
//
// The pages form a tree: a page's keys and values hold only after those of its ancestors. Texts
// with a common prefix share its whole pages. A page that nobody uses keeps its tokens until it is
// needed.
#pragma once

#include <array>
#include <set>

#include "llm/recall.h"

namespace flashmoon::llm {

/// While it lives, its owner may come back for its pages. The store then takes new memory rather
/// than reuse them, for as long as there is any.
using Claim = std::shared_ptr<const void>;

inline Claim new_claim() { return std::make_shared<char>(); }

class KvStore {
 public:
  explicit KvStore(const Sizing& sizing)
      : capacity_(sizing.pages), short_text_(sizing.short_text), recall_(recall_for(sizing)) {}

  /// From how many of the leading tokens, in whole pages, this text could go on.
  int64_t shared_tokens(std::span<const Token> tokens) const;

  /// Pages for all the tokens, with as many cached as can be, short of the last: that must run, to
  /// give logits. Nothing if too many pages are in use.
  std::optional<Lease> acquire(std::span<const Token> tokens);
  /// Adds pages until there is room for this many tokens. False if it cannot, and then it adds
  /// none.
  bool extend(Lease& lease, int64_t tokens);
  /// Tells the entry where its rows are cached. The lease has the pages for them.
  void provide(Lease& lease, Batch::Entry& entry, bool has_draft);
  /// Notes that all of these leading tokens are cached, so that others can find them.
  void record(Lease& lease, std::span<const Token> tokens);
  void release(Lease& lease, const Claim& claim);

  /// From now on, it takes no new memory for the sake of a claim.
  void ignore_claims() { honours_claims_ = false; }
  bool has_claimed_pages() const;

  int64_t used_pages() const { return used_; }
  int64_t kept_pages() const { return std::ssize(nodes_) - std::ssize(free_) - used_; }
  int64_t used_annexes() const { return recall_->pinned(); }

 private:
  /// Texts that are long for LongRoPE share nothing with short ones.
  static constexpr Page kRoot = -1;
  static constexpr Page kLongRoot = -2;

  /// A page has at least as many users as any child.
  struct Node {
    Page parent = kRoot;
    std::vector<Page> children{};
    std::vector<Token> tokens{};
    int users = 0;
    int64_t last_used = 0;
    std::weak_ptr<const void> claim{};
  };

  struct Match {
    /// The longest run of whole pages that a text can go on from.
    std::vector<Page> pages;
    /// How many of its tokens are in whole pages at all.
    int64_t known = 0;
  };

  static Page last_of(const Lease& lease) {
    return !lease.pages.empty() ? lease.pages.back() : lease.is_long ? kLongRoot : kRoot;
  }
  std::vector<Page>& children_of(Page page) {
    return page < 0 ? roots_[kRoot - page] : nodes_[page].children;
  }
  const std::vector<Page>& children_of(Page page) const {
    return page < 0 ? roots_[kRoot - page] : nodes_[page].children;
  }
  /// The idle child that has the most of these tokens in common, and how many.
  std::pair<Page, int64_t> best_idle_child(Page parent, std::span<const Token> tokens) const;
  Match match(Page root, std::span<const Token> tokens) const;
  Lease empty_lease(int64_t tokens) const;
  void take_over_partial(Lease& lease, std::span<const Token> rest);
  void use(Lease& lease, Page page);
  Page take_free();
  bool is_abandoned(Page page) const;
  void free_abandoned_below(Page page);
  void free_leaf(Page page);

  int64_t capacity_;
  std::optional<int64_t> short_text_;
  std::unique_ptr<Recall> recall_;
  bool honours_claims_ = true;
  /// Every page so far. Memory grows when a new number is first used.
  std::vector<Node> nodes_;
  std::array<std::vector<Page>, 2> roots_;
  /// The lowest goes first, which keeps a text's pages in order in memory.
  std::set<Page> free_;
  /// The pages with no user and no child, by when they were last used.
  std::set<std::pair<int64_t, Page>> idle_leaves_;
  int64_t used_ = 0;
  int64_t releases_ = 0;
};

}  // namespace flashmoon::llm
