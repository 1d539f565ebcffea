// GGUF files, sound or not, for the tests of what reads and fetches them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace flashmoon::test {

template <class Number>
std::string bytes_of_number(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

struct GgufWriter {
  static constexpr std::uint32_t kU32 = 4;
  static constexpr std::uint32_t kString = 8;
  static constexpr std::uint32_t kArray = 9;

  static std::string string(const std::string& text) {
    return bytes_of_number<std::uint64_t>(text.size()) + text;
  }
  static std::string array(std::uint32_t type, std::uint64_t count, const std::string& elements) {
    return bytes_of_number(type) + bytes_of_number(count) + elements;
  }

  GgufWriter& set(const std::string& key, std::uint32_t type, const std::string& value) {
    pairs.push_back(string(key) + bytes_of_number(type) + value);
    return *this;
  }
  GgufWriter& set(const std::string& key, std::uint32_t value) {
    return set(key, kU32, bytes_of_number(value));
  }

  /// As in the file, the innermost axis comes first.
  GgufWriter& tensor(const std::string& name, const std::vector<std::uint64_t>& axes,
                     std::uint32_t type = 0, std::uint64_t offset = 0) {
    std::string entry = string(name) + bytes_of_number(static_cast<std::uint32_t>(axes.size()));
    for (const std::uint64_t axis : axes) entry += bytes_of_number(axis);
    tensors.push_back(entry + bytes_of_number(type) + bytes_of_number(offset));
    return *this;
  }

  /// The header, with no padding.
  std::string bytes() const {
    std::string file = "GGUF" + bytes_of_number(version) +
                       bytes_of_number<std::uint64_t>(tensors.size()) +
                       bytes_of_number<std::uint64_t>(pairs.size());
    for (const std::string& pair : pairs) file += pair;
    for (const std::string& entry : tensors) file += entry;
    return file;
  }

  std::uint32_t version = 3;
  std::vector<std::string> pairs{};
  std::vector<std::string> tensors{};
};

}  // namespace flashmoon::test
