#include "text/template/interpolation.h"

#include <algorithm>

#include "core/message.h"
#include "text/template/characters.h"
#include "text/template/numerals.h"

namespace flashmoon::text::jinja {
namespace {

/// `layout` is [0][WIDTH]d or [0][WIDTH][.PLACES]f.
std::string format_number(const Value& number, std::string_view layout, Budget& budget) {
  const std::string_view sizes = layout.substr(0, layout.size() - 1);
  const std::size_t point = std::min(sizes.find('.'), sizes.size());
  const bool has_places = point < sizes.size();
  const std::optional width = point == 0 ? 0 : parse_count(sizes.substr(0, point));
  const std::optional places = has_places ? parse_count(sizes.substr(point + 1)) : 6;
  require(width && places && (layout.back() == 'f' || (layout.back() == 'd' && !has_places)),
          "the format '", layout, "' is not supported");
  budget.spend(Budget::kStepsPerFloat);
  const std::string text = layout.back() == 'd' ? std::to_string(number.as_integer())
                                                : fixed_decimal(number.as_real(), *places);
  return pad_number(text, *width, layout[0] == '0' ? '0' : ' ', budget);
}

/// What the text before a field's colon stands for. `next` counts the fields that name nothing.
const Value& field_value(std::string_view name, const Arguments& arguments, int64_t& next,
                         Budget& budget) {
  for (const auto& [key, value] : arguments.named) {
    budget.read(name);
    if (key == name) return value;
  }
  const std::optional position = name.empty() ? next++ : parse_count(name);
  require(position && *position < std::ssize(arguments.positional), "the field '{", name,
          "}' has no argument, or is not supported");
  return arguments.positional[*position];
}

}  // namespace

Value format_braces(std::string_view pattern, const Arguments& arguments, Budget& budget) {
  budget.read(pattern);
  std::string text;
  int64_t next = 0;
  for (std::size_t at = 0; (at = pattern.find_first_of("{}")) != kNowhere;) {
    budget.append(text, pattern.substr(0, at));
    pattern.remove_prefix(at);
    if (pattern.starts_with("{{") || pattern.starts_with("}}")) {
      text += pattern[0];
      pattern.remove_prefix(2);
      continue;
    }
    const std::size_t end = pattern.find('}');
    require(end != 0 && end != kNowhere, "a format has a single '", pattern[0], "'");
    const std::string_view field = pattern.substr(1, end - 1);
    const std::string_view name = field.substr(0, field.find(':'));
    const std::string_view layout = field.substr(std::min(name.size() + 1, field.size()));
    const Value& value = field_value(name, arguments, next, budget);
    budget.append(text,
                  layout.empty() ? budget.print(value) : format_number(value, layout, budget));
    pattern.remove_prefix(end + 1);
  }
  return budget.string(text.append(pattern));
}

Value format_percent(std::string_view pattern, const std::vector<Value>& values, Budget& budget) {
  budget.read(pattern);
  std::string text;
  std::size_t used = 0;
  for (std::size_t at = 0; (at = pattern.find('%')) != kNowhere;) {
    budget.append(text, pattern.substr(0, at));
    pattern.remove_prefix(at + 1);
    const std::size_t end = pattern.find_first_not_of("0123456789.");
    require(end != kNowhere, "a format ends after '%'");
    const std::string_view layout = pattern.substr(0, end + 1);
    pattern.remove_prefix(layout.size());
    if (layout == "%") {
      text += '%';
      continue;
    }
    require(used < values.size(), "a format has more fields than its ", values.size(), " values");
    Value value = values[used++];
    if (layout.back() == 'd') value = Value::truncated(value.as_real());
    budget.append(text, layout == "s" ? budget.print(value) : format_number(value, layout, budget));
  }
  require(used == values.size(), "a format has fewer fields than its ", values.size(), " values");
  return budget.string(text.append(pattern));
}

}  // namespace flashmoon::text::jinja
