// What the fuzz targets share.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "flashmoon/error.h"

namespace flashmoon::fuzz {

/// Each target defines this. libFuzzer counts a crash, a hang or an exception as a finding.
void run(std::string_view input);

/// Inputs that have several parts keep this byte between them. No JSON text holds it.
inline constexpr char kSeparator = '\x1E';

/// Removes the first part from `input`.
inline std::string_view take_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find(kSeparator));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

inline void check(bool condition, std::string_view finding) {
  if (condition) return;
  std::fprintf(stderr, "finding: %s\n", std::string(finding).c_str());
  std::abort();
}

bool is_utf8(std::string_view text);

/// Whatever the input, a message is a short line of UTF-8 that is safe to print.
void check_message(std::string_view message);

/// False if `action` throws an Error.
bool accepted(const auto& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    check_message(error.what());
    return false;
  }
}

}  // namespace flashmoon::fuzz
