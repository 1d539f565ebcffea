#include "text/template/formats.h"

#include <algorithm>
#include <ctime>
#include <mutex>
#include <numeric>

#include "core/message.h"
#include "io/json.h"
#include "text/mark.h"
#include "text/template/characters.h"
#include "text/template/operators.h"

namespace flashmoon::text::jinja {
namespace {

// The JSON library can neither put spaces after separators on one line nor keep to a budget.
struct JsonWriter {
  const JsonStyle& style;
  std::string_view after_item, after_key;
  Budget& budget;
  std::string text{};

  /// Marks are never escaped.
  void quote(std::string_view string) {
    budget.read(string, 6);  // One byte may become \u0001.
    text += '"';
    for (std::size_t at = 0; style.ascii && (at = string.find(kMark)) != kNowhere;) {
      escape(string.substr(0, at));
      text += kMark;
      string.remove_prefix(at + kMark.size());
    }
    escape(string);
    text += '"';
  }

  void escape(std::string_view string) {
    const std::string quoted =
        io::Json(string).dump(-1, ' ', style.ascii, io::Json::error_handler_t::replace);
    text.append(quoted, 1, quoted.size() - 2);
  }

  void break_line(int level) {
    if (style.indent.is(Type::none)) return;
    budget.append(text, "\n");
    for (int64_t n = 0; n < level * style.indent.as_integer(); ++n) budget.append(text, " ");
  }

  std::vector<std::size_t> order_of(const Value& container) {
    budget.spend(std::ssize(container.items()));
    std::vector<std::size_t> order(container.items().size());
    std::iota(order.begin(), order.end(), 0);
    if (style.sort_keys && container.is(Type::dict)) {
      std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) {
        return is_less(container.keys()[a], container.keys()[b], budget);
      });
    }
    return order;
  }

  void write(const Value& value, int level) {
    if (value.is(Type::string)) return quote(value.text());
    if (value.is(Type::none)) return budget.append(text, "null");
    if (value.is(Type::boolean)) return budget.append(text, value.truthy() ? "true" : "false");
    if (value.is_number()) return budget.append(text, budget.print(value));
    const bool is_dict = value.is(Type::dict);
    if (!is_dict && !value.is_array()) fail("cannot write ", value.described(), " as JSON");
    budget.append(text, is_dict ? "{" : "[");
    const std::vector order = order_of(value);
    for (const std::size_t at : order) {
      if (at != order.front()) budget.append(text, after_item);
      break_line(level + 1);
      if (is_dict) {
        quote(value.keys()[at].printed());
        budget.append(text, after_key);
      }
      write(value.items()[at], level + 1);
    }
    if (!value.items().empty()) break_line(level);
    budget.append(text, is_dict ? "}" : "]");
  }
};

std::tm local_calendar(Time time) {
  static std::mutex shared_result;
  const std::lock_guard lock(shared_result);
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  const std::tm* calendar = std::localtime(&seconds);
  require(calendar != nullptr, "the time ", seconds, " has no local date");
  return *calendar;
}

}  // namespace

std::string to_json(const Value& value, const JsonStyle& style, Budget& budget) {
  JsonWriter writer{style, style.indent.is(Type::none) ? ", " : ",", ": ", budget};
  if (!style.separators.is(Type::none)) {
    const std::vector<Value>& pair = style.separators.items();
    require(style.separators.is_array() && pair.size() == 2, "'separators' must be two strings");
    writer.after_item = pair[0].as_string();
    writer.after_key = pair[1].as_string();
  }
  writer.write(value, 0);
  return std::move(writer.text);
}

std::string format_time(std::string_view format, Time time, Budget& budget) {
  budget.spend(100 + 4 * std::ssize(format));  // The C library may read the time zone's file.
  const std::tm calendar = local_calendar(time);
  std::string text;
  for (std::size_t at = 0; (at = format.find('%')) != std::string_view::npos;) {
    text += format.substr(0, at);
    const bool unpadded = format.substr(at).starts_with("%-");
    const std::string_view directive = first_characters(format.substr(at), unpadded ? 3 : 2);
    // C libraries differ on other directives, and some abort.
    const std::string_view known = unpadded ? "dHIjmMS" : "aAbBdFHIjmMpSTyY%";
    require(directive.size() > 1 && known.find(directive.back()) != std::string_view::npos,
            "the time format '", directive, "' is not supported");
    // MinGW's lacks the two shorthands.
    const std::string spelled = directive == "%F"   ? "%Y-%m-%d"
                                : directive == "%T" ? "%H:%M:%S"
                                                    : concat('%', directive.back());
    char field[64];
    std::string_view written(field, std::strftime(field, sizeof field, spelled.c_str(), &calendar));
    while (unpadded && written.size() > 1 && written[0] == '0') written.remove_prefix(1);
    text += written;
    format.remove_prefix(at + directive.size());
  }
  return concat(text, format);
}

}  // namespace flashmoon::text::jinja
