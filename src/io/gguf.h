// The header of a GGUF file: typed keys and values, then each tensor's name, shape, type and place.
// docs/limits.md sets the limits beside what models need.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/json.h"

namespace flashmoon::io {

inline constexpr std::int64_t kMaxGgufHeaderBytes = 64 << 20;
/// Each element of an array counts.
inline constexpr std::int64_t kMaxGgufValues = 1 << 22;
inline constexpr std::int64_t kMaxGgufTensors = 1 << 16;

struct GgufTensor {
  /// Outermost first, at most four, and with a product below 2^48.
  std::vector<std::int64_t> shape;
  /// ggml's number for it.
  std::uint32_t type = 0;
  /// From the start of the file. Where the tensor ends depends on its type, and is not checked.
  std::int64_t offset = 0;
};

/// What a header of version 2 or 3 says. It needs none of the tensors' bytes.
class GgufHeader {
 public:
  /// Empty if the header goes on beyond `start`, which never happens once that is the whole file
  /// or has kMaxGgufHeaderBytes. Finding that out is quick, and allocates nothing.
  static std::optional<GgufHeader> parse(std::span<const std::byte> start, std::int64_t file_size,
                                         std::string_view file_name);

  /// An object, by key. Strings are as stored, which need not be UTF-8. As in parsed JSON, only
  /// negative integers are signed.
  const Json& metadata() const { return metadata_; }
  const std::map<std::string, GgufTensor, std::less<>>& tensors() const { return tensors_; }

  /// Without the padding that follows it.
  std::int64_t bytes() const { return bytes_; }
  std::int64_t values() const { return values_; }

 private:
  class Parser;

  Json metadata_ = Json::object();
  std::map<std::string, GgufTensor, std::less<>> tensors_;
  std::int64_t bytes_ = 0;
  std::int64_t values_ = 0;
};

}  // namespace flashmoon::io
