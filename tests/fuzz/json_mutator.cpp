// Changing bytes nearly always breaks a JSON text, which then tests only the JSON library. So where
// an input's first part is JSON, most mutations change one value of its tree.
#include <cstdint>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "support.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace flashmoon::fuzz {
namespace {

using Json = nlohmann::json;

// Copying and printing a tree recurse.
constexpr int kMaxDepth = 100;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : engine_(seed) {}

  /// Empty if the bytes should be mutated as they are.
  std::string mutate(std::string_view input) {
    const std::string_view text = take_part(input);
    if (engine_() % 8 == 0) return "";
    if (engine_() % 8 == 0) return std::string(text) + kSeparator + mutate_bytes(input);
    const auto shallow = [](int depth, auto, auto&) { return depth < kMaxDepth; };
    Json root = Json::parse(text, shallow, false);
    if (!root.is_structured()) return "";
    change(choose(root), root);
    return root.dump(-1, ' ', false, Json::error_handler_t::replace) + kSeparator +
           std::string(input);
  }

 private:
  static std::string mutate_bytes(std::string_view text) {
    std::string bytes(text);
    bytes.resize(text.size() + 64);
    bytes.resize(
        LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), text.size(), bytes.size()));
    return bytes;
  }

  Json::iterator child_of(Json& parent) {
    return std::next(parent.begin(), static_cast<std::ptrdiff_t>(engine_() % parent.size()));
  }

  /// A walk down from the root, so that a large table gets no more attention than one setting.
  Json& choose(Json& value) {
    const bool stops = !value.is_structured() || value.empty() || engine_() % 6 == 0;
    return stops ? value : choose(*child_of(value));
  }

  void change(Json& value, Json& root) {
    static const Json extremes = Json::parse(R"([null, true, false, "", [], {}, 0, 1, 2, -1, 0.5,
        1e-320, 1e-38, 1e38, 1e308, 1024, 65536, 262144, 1048575, 16777216, 2147483647, 4294967296,
        4611686018427387903, 9223372036854775808, 18446744073709551615, -9223372036854775808])");
    const auto way = engine_() % 8;
    if (way == 0) {
      value = Json(choose(root));
    } else if (way == 1 || value.is_null()) {
      value = extremes[engine_() % extremes.size()];
    } else if (value.is_string()) {
      value = mutate_bytes(value.get<std::string>());
    } else if (value.is_boolean()) {
      value = !value.get<bool>();
    } else if (value.is_number()) {
      value = way < 5 ? extremes[engine_() % extremes.size()] : Json(engine_() % (1U << way));
    } else if (way < 4 && !value.empty()) {
      value.erase(child_of(value));
    } else if (value.is_array()) {
      value.push_back(Json(choose(way < 7 ? value : root)));
    } else {
      Json member = choose(root);
      value[mutate_bytes("")] = std::move(member);
    }
  }

  std::minstd_rand engine_;
};

}  // namespace
}  // namespace flashmoon::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  const std::string mutated =
      flashmoon::fuzz::Mutator(seed).mutate({reinterpret_cast<const char*>(data), size});
  if (mutated.empty() || mutated.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(mutated, data);
  return mutated.size();
}
