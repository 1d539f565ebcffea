#include "support.h"

#include <cstdint>
#include <nlohmann/json.hpp>

namespace flashmoon::fuzz {

// The JSON library's verdict owes nothing to the code under test.
bool is_utf8(std::string_view text) {
  try {
    return !nlohmann::json(text).dump().empty();
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

void check_message(std::string_view message) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7F; };
  check(!message.empty() && message.size() < 2000 && is_utf8(message) &&
            std::ranges::none_of(message, is_control),
        "a message is not fit to print: " + std::string(message));
}

}  // namespace flashmoon::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  flashmoon::fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
