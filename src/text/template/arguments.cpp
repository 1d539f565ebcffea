#include "text/template/arguments.h"

#include <algorithm>
#include <utility>

#include "core/message.h"

namespace flashmoon::text::jinja {

std::optional<Value> Arguments::take(std::string_view name) {
  if (taken < positional.size()) return positional[taken++];
  const auto found = std::ranges::find(named, name, &decltype(named)::value_type::first);
  if (found == named.end()) return std::nullopt;
  Value value = std::move(found->second);
  named.erase(found);
  return value;
}

Value Arguments::need(std::string_view name) {
  const std::optional argument = take(name);
  require(argument.has_value(), "the argument '", name, "' is missing");
  return *argument;
}

int64_t Arguments::take_integer(std::string_view name, int64_t otherwise) {
  const std::optional argument = take(name);
  return argument ? argument->as_integer() : otherwise;
}

Arguments Arguments::take_rest() {
  const auto first = static_cast<std::ptrdiff_t>(std::exchange(taken, positional.size()));
  return {{positional.begin() + first, positional.end()}, std::exchange(named, {})};
}

void Arguments::check_all_taken(std::string_view callee) const {
  require(taken == positional.size(), "'", callee, "' with ", positional.size(),
          " arguments is not supported");
  if (!named.empty())
    fail("the argument '", named.begin()->first, "' of '", callee, "' is not supported");
}

bool is_any(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

}  // namespace flashmoon::text::jinja
