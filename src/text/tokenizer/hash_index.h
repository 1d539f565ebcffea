// A hash table of numbers whose keys lie elsewhere. It is two arrays, where std::unordered_map
// would allocate each of a vocabulary's half a million entries.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace flashmoon::text {

class HashIndex {
 public:
  /// More than chance allows in one bucket. A file could choose keys that all collide, and make
  /// loading it take quadratic time.
  static constexpr int kMaxCollisions = 32;

  /// False, and nothing is added, if the bucket is full.
  [[nodiscard]] bool add(std::uint32_t hash, std::uint32_t value) {
    int collisions = 0;
    for (auto at = heads_[bucket(hash)]; at != kEnd; at = links_[at].next) ++collisions;
    if (collisions >= kMaxCollisions) return false;
    links_.push_back({hash, value, kEnd});
    link(static_cast<std::uint32_t>(links_.size() - 1));
    if (2 * links_.size() > heads_.size()) grow();
    return true;
  }

  /// Of the values that have this hash and pass the test, the last to be added.
  std::optional<std::uint32_t> find(std::uint32_t hash, const auto& has_key) const {
    for (auto at = heads_[bucket(hash)]; at != kEnd; at = links_[at].next) {
      if (links_[at].hash == hash && has_key(links_[at].value)) return links_[at].value;
    }
    return std::nullopt;
  }

 private:
  static constexpr std::uint32_t kEnd = UINT32_MAX;

  struct Link {
    std::uint32_t hash;
    std::uint32_t value;
    std::uint32_t next;
  };

  std::size_t bucket(std::uint32_t hash) const { return hash & (heads_.size() - 1); }

  void link(std::uint32_t at) {
    std::uint32_t& head = heads_[bucket(links_[at].hash)];
    links_[at].next = head;
    head = at;
  }

  void grow() {
    heads_.assign(2 * heads_.size(), kEnd);
    for (std::uint32_t at = 0; at < links_.size(); ++at) link(at);
  }

  std::vector<std::uint32_t> heads_{kEnd};  // A power of two of them.
  std::vector<Link> links_;
};

}  // namespace flashmoon::text
