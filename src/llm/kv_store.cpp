#include "llm/kv_store.h"

#include <algorithm>

namespace flashmoon::llm {

int64_t KvStore::shared_tokens(std::span<const Token> tokens) const {
  return kPageTokens * std::ssize(whole_pages(tokens));
}

std::optional<KvStore::Lease> KvStore::acquire(std::span<const Token> tokens) {
  const std::span<const Token> reusable = tokens.first(tokens.size() - 1);
  const std::vector<Page> shared = whole_pages(reusable);
  const int64_t in_use = std::ranges::count_if(shared, [&](Page p) { return nodes_[p].users > 0; });
  if (used_ + ceil_div(std::ssize(tokens), kPageTokens) - in_use > capacity_) return std::nullopt;

  Lease lease{.pages = {}, .cached = kPageTokens * std::ssize(shared)};
  for (const Page page : shared) use(lease, page);
  take_over_partial(lease, reusable.subspan(lease.cached));
  extend(lease, std::ssize(tokens));
  return lease;
}

bool KvStore::extend(Lease& lease, int64_t tokens) {
  const int64_t wanted = ceil_div(tokens, kPageTokens);
  if (used_ + wanted - std::ssize(lease.pages) > capacity_) return false;
  while (std::ssize(lease.pages) < wanted) {
    const Page page = take_free();
    nodes_[page] = {.parent = lease.pages.empty() ? kRoot : lease.pages.back()};
    children_of(nodes_[page].parent).push_back(page);
    use(lease, page);
  }
  return true;
}

void KvStore::record(Lease& lease, std::span<const Token> tokens) {
  for (; lease.cached < std::ssize(tokens); ++lease.cached) {
    nodes_[lease.pages[lease.cached / kPageTokens]].tokens.push_back(tokens[lease.cached]);
  }
}

void KvStore::release(Lease& lease, const Claim& claim) {
  ++releases_;
  for (; !lease.pages.empty(); lease.pages.pop_back()) {
    const Page page = lease.pages.back();
    Node& node = nodes_[page];
    node.claim = claim;
    node.last_used = releases_;
    if (--node.users > 0) continue;
    --used_;
    if (node.children.empty()) idle_leaves_.emplace(node.last_used, page);
    if (node.tokens.empty()) free_leaf(page);
  }
  lease.cached = 0;
}

bool KvStore::has_claimed_pages() const {
  return std::ranges::any_of(idle_leaves_,
                             [&](const auto& leaf) { return !is_abandoned(leaf.second); });
}

std::pair<Page, int64_t> KvStore::best_child(Page parent, std::span<const Token> tokens,
                                             bool must_be_idle) const {
  std::pair<Page, int64_t> best{kRoot, 0};
  for (const Page child : parent == kRoot ? roots_ : nodes_[parent].children) {
    const Node& node = nodes_[child];
    const int64_t common = std::ranges::mismatch(tokens, node.tokens).in1 - tokens.begin();
    if (common > best.second && (!must_be_idle || node.users == 0)) best = {child, common};
  }
  return best;
}

std::vector<Page> KvStore::whole_pages(std::span<const Token> tokens) const {
  std::vector<Page> pages;
  for (;; tokens = tokens.subspan(kPageTokens)) {
    const auto [page, common] = best_child(pages.empty() ? kRoot : pages.back(), tokens, false);
    if (common < kPageTokens) return pages;
    pages.push_back(page);
  }
}

/// A page that only starts the same way cannot be shared, since its rest will be overwritten. It is
/// taken if that costs its owner less than it saves.
void KvStore::take_over_partial(Lease& lease, std::span<const Token> rest) {
  const auto [page, common] =
      best_child(lease.pages.empty() ? kRoot : lease.pages.back(), rest, true);
  if (common == 0) return;
  Node& node = nodes_[page];
  if (!is_abandoned(page) && 2 * common < std::ssize(node.tokens)) return;
  free_abandoned_below(page);
  if (!node.children.empty()) return;
  node.tokens.resize(common);
  lease.cached += common;
  use(lease, page);
}

void KvStore::use(Lease& lease, Page page) {
  Node& node = nodes_[page];
  if (node.users++ == 0) ++used_;
  idle_leaves_.erase({node.last_used, page});
  lease.pages.push_back(page);
}

Page KvStore::take_free() {
  if (free_.empty()) free_abandoned_below(kRoot);
  if (free_.empty()) {
    if (std::ssize(nodes_) < capacity_ && (honours_claims_ || idle_leaves_.empty())) {
      nodes_.emplace_back();
      return static_cast<Page>(nodes_.size() - 1);
    }
    free_leaf(idle_leaves_.begin()->second);
  }
  return free_.extract(free_.begin()).value();
}

bool KvStore::is_abandoned(Page page) const {
  return nodes_[page].users == 0 && nodes_[page].claim.expired();
}

/// Goes up from the leaves, since the tree may be thousands of pages deep.
void KvStore::free_abandoned_below(Page page) {
  std::vector<Page> leaves;
  for (const auto& [last_used, leaf] : idle_leaves_) {
    if (!is_abandoned(leaf)) continue;
    Page above = nodes_[leaf].parent;
    while (above != page && above != kRoot) above = nodes_[above].parent;
    if (above == page) leaves.push_back(leaf);
  }
  for (Page leaf : leaves) {
    while (leaf != page && is_abandoned(leaf) && nodes_[leaf].children.empty()) {
      free_leaf(leaf);
      leaf = nodes_[leaf].parent;
    }
  }
}

void KvStore::free_leaf(Page page) {
  const Page parent = nodes_[page].parent;
  idle_leaves_.erase({nodes_[page].last_used, page});
  free_.insert(page);
  std::erase(children_of(parent), page);
  if (parent != kRoot && nodes_[parent].users == 0 && nodes_[parent].children.empty()) {
    idle_leaves_.emplace(nodes_[parent].last_used, parent);
  }
}

}  // namespace flashmoon::llm
