// Values and times as Python's json.dumps and strftime write them.
#pragma once

#include <chrono>

#include "text/template/value.h"

namespace flashmoon::text::jinja {

using Time = std::chrono::system_clock::time_point;

struct JsonStyle {
  bool ascii;
  /// A number of spaces, or none to write one line.
  Value indent;
  /// What follows an item and what follows a key, or none for the usual.
  Value separators;
  bool sort_keys;
};

std::string to_json(const Value& value, const JsonStyle& style, Budget& budget);

/// In the local time zone.
std::string format_time(std::string_view format, Time time, Budget& budget);

}  // namespace flashmoon::text::jinja
