#include "text/template/formats.h"

#include <algorithm>
#include <ctime>
#include <mutex>

#include "core/message.h"
#include "io/json.h"
#include "text/template/characters.h"

namespace flashmoon::text::jinja {
namespace {

// The JSON library can neither put spaces after separators on one line nor keep to a budget.
struct JsonWriter {
  bool ascii;
  const Value& indent;
  Budget& budget;
  std::string text{};

  void quote(const std::string& string) {
    budget.read(string, 6);  // One byte may become \u0001.
    text += io::Json(string).dump(-1, ' ', ascii, io::Json::error_handler_t::replace);
  }

  void break_line(int level) {
    if (indent.is(Type::none)) return;
    budget.append(text, "\n");
    for (int64_t n = 0; n < level * indent.as_integer(); ++n) budget.append(text, " ");
  }

  void write(const Value& value, int level) {
    if (value.is(Type::string)) return quote(value.text());
    if (value.is(Type::none)) return budget.append(text, "null");
    if (value.is(Type::boolean)) return budget.append(text, value.truthy() ? "true" : "false");
    if (value.is(Type::integer)) return budget.append(text, value.printed());
    const bool is_dict = value.is(Type::dict);
    if (!is_dict && !value.is_array()) fail("cannot write ", value.described(), " as JSON");
    budget.append(text, is_dict ? "{" : "[");
    for (std::size_t at = 0; at < value.items().size(); ++at) {
      if (at > 0) budget.append(text, indent.is(Type::none) ? ", " : ",");
      break_line(level + 1);
      if (is_dict) {
        quote(value.keys()[at].printed());
        budget.append(text, ": ");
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

std::string to_json(const Value& value, bool ascii, const Value& indent, Budget& budget) {
  JsonWriter writer{ascii, indent, budget};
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
