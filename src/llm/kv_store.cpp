#include "llm/kv_store.h"

#include <algorithm>

namespace flashmoon::llm {

int64_t KvStore::shared_tokens(std::span<const Token> tokens) const {
  return kPageTokens * std::ssize(match(last_of(empty_lease(std::ssize(tokens))), tokens).pages);
}

std::optional<Lease> KvStore::acquire(std::span<const Token> tokens) {
  Lease lease = empty_lease(std::ssize(tokens));
  const std::span<const Token> reusable = tokens.first(tokens.size() - 1);
  const auto [shared, known] = match(last_of(lease), reusable);
  const int64_t in_use = std::ranges::count_if(shared, [&](Page p) { return nodes_[p].users > 0; });
  if (used_ + ceil_div(std::ssize(tokens), kPageTokens) - in_use > capacity_) return std::nullopt;

  for (const Page page : shared) use(lease, page);
  lease.cached = kPageTokens * std::ssize(shared);
  // Where two texts have parted, a third may.
  lease.marks.insert(known);
  take_over_partial(lease, reusable.subspan(lease.cached));
  recall_->resume(lease);
  extend(lease, std::ssize(tokens));
  return lease;
}

bool KvStore::extend(Lease& lease, int64_t tokens) {
  const int64_t wanted = ceil_div(tokens, kPageTokens);
  if (used_ + wanted - std::ssize(lease.pages) > capacity_) return false;
  while (std::ssize(lease.pages) < wanted) {
    const Page page = take_free();
    nodes_[page] = {.parent = last_of(lease)};
    children_of(nodes_[page].parent).push_back(page);
    use(lease, page);
  }
  return true;
}

void KvStore::provide(Lease& lease, Batch::Entry& entry, bool has_draft) {
  entry.pages = lease.pages;
  entry.is_long = lease.is_long;
  recall_->provide(lease, entry, has_draft);
}

void KvStore::record(Lease& lease, std::span<const Token> tokens) {
  for (; lease.cached < std::ssize(tokens); ++lease.cached) {
    nodes_[lease.pages[lease.cached / kPageTokens]].tokens.push_back(tokens[lease.cached]);
  }
  recall_->catch_up(lease);
}

void KvStore::release(Lease& lease, const Claim& claim) {
  ++releases_;
  recall_->release(lease);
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
  lease = {};
}

bool KvStore::has_claimed_pages() const {
  return std::ranges::any_of(idle_leaves_,
                             [&](const auto& leaf) { return !is_abandoned(leaf.second); });
}

std::pair<Page, int64_t> KvStore::best_idle_child(Page parent,
                                                  std::span<const Token> tokens) const {
  std::pair<Page, int64_t> best{kRoot, 0};
  for (const Page child : children_of(parent)) {
    const Node& node = nodes_[child];
    const int64_t common = std::ranges::mismatch(tokens, node.tokens).in1 - tokens.begin();
    if (common > best.second && node.users == 0) best = {child, common};
  }
  return best;
}

/// Tokens that were computed twice are in twin pages, and either may lead further.
KvStore::Match KvStore::match(Page root, std::span<const Token> tokens) const {
  Match best;
  Page last = root;
  std::vector<Page> path;
  for (std::vector<std::pair<Page, std::size_t>> ahead{{root, 0}}; !ahead.empty();) {
    const auto [page, depth] = ahead.back();
    ahead.pop_back();
    path.resize(depth);
    if (depth > 0) path.back() = page;
    const int64_t length = kPageTokens * std::ssize(path);
    best.known = std::max(best.known, length);
    if (depth > best.pages.size() && recall_->can_resume(path, length)) {
      best.pages.resize(depth);
      last = page;
    }
    if (length + kPageTokens > std::ssize(tokens)) continue;
    for (const Page child : children_of(page)) {
      if (std::ranges::equal(nodes_[child].tokens, tokens.subspan(length, kPageTokens))) {
        ahead.emplace_back(child, depth + 1);
      }
    }
  }
  for (auto page = best.pages.rbegin(); last != root; last = nodes_[last].parent) *page++ = last;
  return best;
}

Lease KvStore::empty_lease(int64_t tokens) const {
  if (!short_text_) return {};
  return tokens > *short_text_ ? Lease{.is_long = true} : Lease{.longest = *short_text_};
}

/// A page that only starts the same way cannot be shared, since its rest will be overwritten. It is
/// taken if that costs its owner less than it saves.
void KvStore::take_over_partial(Lease& lease, std::span<const Token> rest) {
  const auto [page, common] = best_idle_child(last_of(lease), rest);
  if (common == 0) return;
  std::vector<Page> pages = lease.pages;
  pages.push_back(page);
  if (!recall_->can_resume(pages, lease.cached + common)) return;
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
    while (above != page && above >= 0) above = nodes_[above].parent;
    if (above == page || page == kRoot) leaves.push_back(leaf);
  }
  for (Page leaf : leaves) {
    while (leaf != page && leaf >= 0 && is_abandoned(leaf) && nodes_[leaf].children.empty()) {
      free_leaf(leaf);
      leaf = nodes_[leaf].parent;
    }
  }
}

void KvStore::free_leaf(Page page) {
  const Page parent = nodes_[page].parent;
  idle_leaves_.erase({nodes_[page].last_used, page});
  free_.insert(page);
  recall_->forget(page);
  std::erase(children_of(parent), page);
  if (parent >= 0 && nodes_[parent].users == 0 && nodes_[parent].children.empty()) {
    idle_leaves_.emplace(nodes_[parent].last_used, parent);
  }
}

}  // namespace flashmoon::llm
