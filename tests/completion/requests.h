// What the tests of requests share.
#pragma once

#include <iterator>

#include "completion/field.h"
#include "support/support.h"

namespace flashmoon::completion {

inline Json json_of(std::string_view text) { return parse(text, "the test"); }

inline std::string file_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(std::filesystem::file_size(path), '\0');
  file.read(text.data(), std::ssize(text));
  return text;
}

/// Within the folder that tools/fetch_test_data.py fills.
inline std::filesystem::path real_file(const std::string& name) {
  const char* data = std::getenv("FLASHMOON_TEST_DATA");
  return std::filesystem::path(data != nullptr ? data : "") / name;
}

#define REQUIRE_REAL_FILE(name) \
  if (!std::filesystem::exists(real_file(name))) GTEST_SKIP() << real_file(name) << " is absent"

inline std::string real_template(const std::string& name) {
  return file_text(real_file("llama.cpp/templates/" + name + ".jinja"));
}

/// "PARAM|CODE|MESSAGE" of the BadRequest that `action` throws; empty if it throws none.
template <class Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const BadRequest& error) {
    return concat(error.param, '|', error.code, '|', error.what());
  }
  return "";
}

}  // namespace flashmoon::completion
