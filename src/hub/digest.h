// The hashes by which the cache names things.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace flashmoon::hub {

class Digest {
 public:
  enum class Kind : std::uint8_t { kSha1, kSha256 };

  explicit Digest(Kind kind);

  void add(std::string_view bytes);
  /// In hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  std::shared_ptr<void> state_;
};

/// Forty digits, as in a commit.
std::string digest_of(std::string_view text);

}  // namespace flashmoon::hub
