// What a filter, test, method, function or macro is called with.
#pragma once

#include <initializer_list>
#include <optional>
#include <utility>

#include "text/template/value.h"

namespace flashmoon::text::jinja {

/// The callee takes its parameters in order, and the caller refuses whatever is left.
struct Arguments {
  std::vector<Value> positional;
  std::vector<std::pair<std::string_view, Value>> named;  ///< In the order of the call.
  std::size_t taken = 0;                                  ///< Of `positional`.

  std::optional<Value> take(std::string_view name);
  Value need(std::string_view name);
  /// None if it is absent.
  Value take_or_none(std::string_view name) { return take(name).value_or(Value::none()); }
  /// False if it is absent.
  bool take_flag(std::string_view name) { return take_or_none(name).truthy(); }
  int64_t take_integer(std::string_view name, int64_t otherwise);
  /// All that is left, for passing on.
  Arguments take_rest();

  int64_t size() const { return std::ssize(positional) + std::ssize(named); }
  void check_all_taken(std::string_view callee) const;
};

bool is_any(std::string_view name, std::initializer_list<std::string_view> names);

}  // namespace flashmoon::text::jinja
