#include "text/template/string_methods.h"

#include <algorithm>

#include "core/message.h"
#include "text/template/characters.h"
#include "text/template/interpolation.h"
#include "text/template/letter_case.h"
#include "text/template/operators.h"

namespace flashmoon::text::jinja {
namespace {

constexpr int64_t kUnlimited = -1;

/// Cuts at separators from one end. A negative `limit` on the cuts is none.
std::vector<Value> split(std::string_view text, std::string_view separator, int64_t limit,
                         Ends from, Budget& budget) {
  require(!separator.empty(), "an empty separator or pattern is not supported");
  budget.search(text, separator);
  const bool forward = from == Ends::left;
  std::vector<Value> pieces;
  while (limit-- != 0) {
    const std::size_t at = forward ? text.find(separator) : text.rfind(separator);
    if (at == kNowhere) break;
    const std::string_view before = text.substr(0, at), after = text.substr(at + separator.size());
    pieces.push_back(budget.string(forward ? before : after));
    text = forward ? after : before;
  }
  pieces.push_back(budget.string(text));
  if (!forward) std::ranges::reverse(pieces);
  return pieces;
}

std::vector<Value> split_words(std::string_view text, int64_t limit, Budget& budget) {
  budget.read(text);
  std::vector<Value> words;
  while (!(text = strip(text, Ends::left)).empty()) {
    std::size_t size = limit-- == 0 ? text.size() : 0;
    while (size < text.size() && !is_space(first_characters(text.substr(size), 1))) {
      size += first_characters(text.substr(size), 1).size();
    }
    words.push_back(budget.string(text.substr(0, size)));
    text.remove_prefix(size);
  }
  return words;
}

std::vector<Value> split_lines(std::string_view text, bool keep_ends, Budget& budget) {
  budget.read(text);
  std::vector<Value> lines;
  while (!text.empty()) {
    std::size_t size = 0;
    while (size < text.size() && line_break_at(text.substr(size)).empty()) ++size;
    const std::size_t with_end = size + line_break_at(text.substr(size)).size();
    lines.push_back(budget.string(text.substr(0, keep_ends ? with_end : size)));
    text.remove_prefix(with_end);
  }
  return lines;
}

/// split, rsplit, partition and rpartition.
Value cut(std::string_view name, std::string_view text, Arguments& arguments, Budget& budget) {
  const Ends from = name[0] == 'r' ? Ends::right : Ends::left;
  const Value separator = arguments.take_or_none("sep");
  if (name.ends_with("partition")) {
    const std::vector parts = split(text, separator.as_string(), 1, from, budget);
    if (parts.size() == 2) return budget.container(Type::tuple, {parts[0], separator, parts[1]});
    std::vector all(3, budget.string(""));
    (from == Ends::left ? all.front() : all.back()) = parts[0];
    return budget.container(Type::tuple, std::move(all));
  }
  const int64_t limit = arguments.take_integer("maxsplit", kUnlimited);
  if (!separator.is(Type::none))
    return budget.container(Type::list, split(text, separator.as_string(), limit, from, budget));
  require(from == Ends::left || limit < 0, "'rsplit' at white space with a limit is not supported");
  return budget.container(Type::list, split_words(text, limit, budget));
}

/// find, rfind, index and rindex.
Value position_of(std::string_view name, std::string_view text, const Value& part, Budget& budget) {
  budget.search(text, part.as_string());
  const std::size_t at = name[0] == 'r' ? text.rfind(part.text()) : text.find(part.text());
  require(at != kNowhere || name.ends_with("find"), "'", name, "' does not find '", part.text(),
          "'");
  return Value::integer(at == kNowhere ? -1 : count_characters(text.substr(0, at)));
}

/// isalnum, isalpha and isdigit.
bool consists_of(std::string_view name, std::string_view text, Budget& budget) {
  budget.read(text);
  const auto may_fit = [digits = name != "isalpha", letters = name != "isdigit"](char byte) {
    const bool is_letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
    return !is_ascii(byte) || (digits && byte >= '0' && byte <= '9') || (letters && is_letter);
  };
  if (text.empty() || !std::ranges::all_of(text, may_fit)) return false;
  require(std::ranges::all_of(text, is_ascii), "'", name, "' is not supported beyond ASCII");
  return true;
}

Value replace(std::string_view text, std::string_view old, std::string_view fresh, int64_t limit,
              Budget& budget) {
  return join(split(text, old, limit, Ends::left, budget), fresh, budget);
}

Value indent(const Value& subject, Arguments& arguments, Budget& budget) {
  const Value width = arguments.take("width").value_or(Value::integer(4));
  const Value margin =
      width.is(Type::string) ? width : operate("*", budget.string(" "), width, budget);
  const bool first = arguments.take_flag("first"), blank = arguments.take_flag("blank");
  const std::vector lines = split_lines(subject.as_string() + '\n', false, budget);
  std::string text;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) text += '\n';
    if (is_first ? first : blank || line.truthy()) budget.append(text, margin.text());
    text += line.text();
  }
  return budget.string(text);
}

}  // namespace

Value join(const std::vector<Value>& pieces, std::string_view separator, Budget& budget) {
  budget.read(separator);  // The caller may have copied it, even for no pieces.
  std::string text;
  for (const Value& piece : pieces) {
    if (&piece != pieces.data()) budget.append(text, separator);
    budget.append(text, budget.print(piece));
  }
  return budget.string(text);
}

Value string_method(std::string_view name, std::string_view text, Arguments& arguments,
                    Budget& budget) {
  if (is_any(name, {"strip", "lstrip", "rstrip"})) {
    const Ends ends = name == "strip" ? Ends::both : name == "lstrip" ? Ends::left : Ends::right;
    const Value set = arguments.take_or_none("chars");
    budget.search(text, set.text());
    return budget.string(set.is(Type::none) ? strip(text, ends)
                                            : strip(text, ends, set.as_string()));
  }
  if (is_any(name, {"startswith", "endswith"})) {
    const Value given = arguments.need("affix");
    const std::vector affixes = given.is(Type::tuple) ? iterate(given, budget) : std::vector{given};
    return Value::boolean(std::ranges::any_of(affixes, [&](const Value& affix) {
      budget.read(affix.as_string());
      return name == "startswith" ? text.starts_with(affix.text()) : text.ends_with(affix.text());
    }));
  }
  if (is_any(name, {"removeprefix", "removesuffix"})) {
    const Value given = arguments.need("affix");
    const std::string_view affix = given.as_string();
    budget.read(affix);
    if (name == "removeprefix" && text.starts_with(affix)) text.remove_prefix(affix.size());
    if (name == "removesuffix" && text.ends_with(affix)) text.remove_suffix(affix.size());
    return budget.string(text);
  }
  if (is_any(name, {"split", "rsplit", "partition", "rpartition"}))
    return cut(name, text, arguments, budget);
  if (name == "splitlines")
    return budget.container(Type::list, split_lines(text, arguments.take_flag("keepends"), budget));
  if (is_any(name, {"find", "rfind", "index", "rindex"}))
    return position_of(name, text, arguments.need("sub"), budget);
  if (name == "count") {
    const Value part = arguments.need("sub");
    return Value::integer(
        std::ssize(split(text, part.as_string(), kUnlimited, Ends::left, budget)) - 1);
  }
  if (name == "replace") {
    const Value old = arguments.need("old"), fresh = arguments.need("new");
    return replace(text, old.as_string(), fresh.as_string(),
                   arguments.take_integer("count", kUnlimited), budget);
  }
  if (name == "join") return join(iterate(arguments.need("iterable"), budget), text, budget);
  if (name == "format") return format_braces(text, arguments.take_rest(), budget);
  if (name == "zfill")
    return budget.string(pad_number(text, arguments.need("width").as_integer(), '0', budget));
  if (name == "lower") return budget.string(lower(text, budget));
  if (name == "upper") return budget.string(upper(text, budget));
  if (name == "capitalize") return budget.string(capitalize(text, budget));
  if (name == "title") return budget.string(python_title(text, budget));
  if (is_any(name, {"islower", "isupper"})) {
    const bool stays_lower = lower(text, budget) == text, stays_upper = upper(text, budget) == text;
    return Value::boolean(stays_lower != stays_upper && stays_lower == (name == "islower"));
  }
  if (name == "isspace") {
    budget.read(text);
    return Value::boolean(!text.empty() && strip(text, Ends::left).empty());
  }
  if (is_any(name, {"isalnum", "isalpha", "isdigit"}))
    return Value::boolean(consists_of(name, text, budget));
  fail("the method '", name, "' of a string is not supported");
}

std::optional<Value> string_filter(std::string_view name, const Value& subject,
                                   Arguments& arguments, Budget& budget) {
  if (is_any(name, {"trim", "lower", "upper", "capitalize"}))
    return string_method(name == "trim" ? "strip" : name, budget.print(subject), arguments, budget);
  if (name == "string") return budget.string(budget.print(subject));
  if (name == "title") return budget.string(jinja_title(budget.print(subject), budget));
  if (name == "indent") return indent(subject, arguments, budget);
  if (name == "replace") {
    const Value old = arguments.need("old"), fresh = arguments.need("new");
    const Value count = arguments.take_or_none("count");
    return replace(budget.print(subject), budget.print(old), budget.print(fresh),
                   count.is(Type::none) ? kUnlimited : count.as_integer(), budget);
  }
  if (name == "format" && arguments.named.empty())
    return format_percent(budget.print(subject), arguments.take_rest().positional, budget);
  return std::nullopt;
}

}  // namespace flashmoon::text::jinja
