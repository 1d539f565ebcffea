#include "text/template/operators.h"

#include <algorithm>

#include "core/message.h"
#include "text/template/characters.h"
#include "text/template/interpolation.h"
#include "text/template/numbers.h"

namespace flashmoon::text::jinja {
namespace {

bool contains(const Value& whole, const Value& part, Budget& budget) {
  if (whole.is(Type::string)) {
    budget.search(whole.text(), part.as_string());
    return whole.text().find(part.text()) != std::string::npos;
  }
  return std::ranges::any_of(iterate(whole, budget),
                             [&](const Value& each) { return equal(each, part, budget); });
}

/// A string, list or tuple, `times` over.
Value repeat(const Value& sequence, int64_t times, Budget& budget) {
  std::string text;
  std::vector<Value> items;
  for (int64_t n = 0; n < times; ++n) {
    budget.append(text, sequence.text());
    budget.spend(std::ssize(sequence.items()));
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  return sequence.is_array() ? budget.container(sequence.type(), std::move(items))
                             : budget.string(text);
}

Value loop_attribute(const Value& loop, std::string_view name) {
  const int64_t at = loop.number(), size = std::ssize(loop.items());
  if (name == "index") return Value::integer(at + 1);
  if (name == "index0") return Value::integer(at);
  if (name == "revindex") return Value::integer(size - at);
  if (name == "revindex0") return Value::integer(size - at - 1);
  if (name == "length") return Value::integer(size);
  if (name == "first") return Value::boolean(at == 0);
  if (name == "last") return Value::boolean(at == size - 1);
  if (name == "previtem") return at > 0 ? loop.items()[at - 1] : Value();
  if (name == "nextitem") return at < size - 1 ? loop.items()[at + 1] : Value();
  fail("'loop.", name, "' is not supported");
}

/// Python would find a method under these names, where we would find nothing or an entry.
void refuse_method(const Value& owner, const Value& key) {
  std::string_view methods;
  if (owner.is(Type::dict)) methods = " copy fromkeys get items keys values ";
  if (owner.is_array()) methods = " copy count index ";
  if (owner.is(Type::string)) {
    methods =
        " capitalize center count encode endswith find format index isalnum isalpha isdigit islower"
        " isspace isupper join lower lstrip partition removeprefix removesuffix replace rfind "
        "rindex"
        " rpartition rsplit rstrip split splitlines startswith strip title translate upper zfill ";
  }
  require(methods.find(concat(' ', key.text(), ' ')) == std::string_view::npos, "the method '",
          key.text(), "' as a value is not supported");
}

}  // namespace

bool equal(const Value& left, const Value& right, Budget& budget) {
  budget.read(std::string_view(left.text()).substr(0, right.text().size()));
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.type() != right.type()) return false;
  if (left.is(Type::undefined, Type::none)) return true;
  if (left.is(Type::string)) return left.text() == right.text();
  require(left.is_array() || left.is(Type::dict), "comparing ", left.type(), " is not supported");
  const std::size_t size = left.items().size();
  if (size != right.items().size()) return false;
  for (std::size_t at = 0; at < size; ++at) {
    const std::size_t match = left.is_array() ? at : find_key(right, left.keys()[at], budget);
    if (match == size || !equal(left.items()[at], right.items()[match], budget)) return false;
  }
  return true;
}

bool is_less(const Value& left, const Value& right, Budget& budget) {
  budget.read(left.text());
  if (left.is_number() && right.is_number()) return left.as_real() < right.as_real();
  if (left.type() != right.type() || !left.is(Type::string, Type::list, Type::tuple))
    fail("cannot order ", left.described(), " and ", right.described());
  if (left.is(Type::string)) return left.text() < right.text();  // UTF-8 sorts as code points do.
  const auto [ours, theirs] =
      std::ranges::mismatch(left.items(), right.items(),
                            [&](const Value& a, const Value& b) { return equal(a, b, budget); });
  return theirs != right.items().end() &&
         (ours == left.items().end() || is_less(*ours, *theirs, budget));
}

Value operate(std::string_view symbol, const Value& left, const Value& right, Budget& budget) {
  if (symbol == "==") return Value::boolean(equal(left, right, budget));
  if (symbol == "!=") return Value::boolean(!equal(left, right, budget));
  if (symbol == "<") return Value::boolean(is_less(left, right, budget));
  if (symbol == ">") return Value::boolean(is_less(right, left, budget));
  if (symbol == "<=") return Value::boolean(!is_less(right, left, budget));
  if (symbol == ">=") return Value::boolean(!is_less(left, right, budget));
  if (symbol == "in") return Value::boolean(contains(right, left, budget));
  if (symbol == "not in") return Value::boolean(!contains(right, left, budget));
  if (symbol == "~" || (symbol == "+" && left.is(Type::string) && right.is(Type::string)))
    return budget.string(budget.print(left) + budget.print(right));
  if (left.is(Type::real) || right.is(Type::real)) budget.spend(Budget::kStepsPerFloat);
  if (left.is_number() && right.is_number()) return arithmetic(symbol, left, right);
  if (symbol == "+" && left.is_array() && left.type() == right.type()) {
    std::vector<Value> items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return budget.container(left.type(), std::move(items));
  }
  if (symbol == "*" && left.is_whole() != right.is_whole()) {
    const Value& sequence = left.is_whole() ? right : left;
    if (sequence.is(Type::string, Type::list, Type::tuple))
      return repeat(sequence, (left.is_whole() ? left : right).number(), budget);
  }
  if (symbol == "%" && left.is(Type::string))
    return format_percent(
        left.text(), right.is(Type::tuple) ? iterate(right, budget) : std::vector{right}, budget);
  fail("'", symbol, "' between ", left.described(), " and ", right.described(),
       " is not supported");
}

std::vector<Value> iterate(const Value& value, Budget& budget) {
  if (value.is(Type::string)) {
    std::vector<Value> characters;
    for (std::string_view rest = value.text(); !rest.empty();) {
      characters.push_back(budget.string(first_characters(rest, 1)));
      rest.remove_prefix(characters.back().text().size());
    }
    return characters;
  }
  require(value.is_array() || value.is(Type::dict, Type::view, Type::iterator, Type::undefined),
          "cannot iterate over ", value.type());
  if (value.is(Type::iterator)) value.use_up_iterator();
  budget.spend(std::ssize(value.items()));
  return value.is(Type::dict) ? value.keys() : value.items();
}

int64_t length(const Value& value, Budget& budget) {
  budget.read(value.text());
  if (value.is(Type::string)) return count_characters(value.text());
  require(value.is_array() || value.is(Type::dict, Type::view, Type::undefined), "the length of ",
          value.type(), " is not supported");
  return std::ssize(value.items());
}

std::size_t find_key(const Value& dict, const Value& key, Budget& budget) {
  std::size_t at = 0;
  while (at < dict.keys().size() && !equal(dict.keys()[at], key, budget)) ++at;
  return at;
}

Value item(const Value& owner, const Value& key, Budget& budget) {
  budget.read(key.text());
  if (owner.is(Type::undefined, Type::view, Type::iterator)) {
    fail("cannot look up '", key.printed(), "' in ", owner.described());
  }
  if (owner.is(Type::loop)) return loop_attribute(owner, key.text());
  if (owner.is(Type::dict, Type::names)) {
    const std::size_t at = find_key(owner, key, budget);
    if (at < owner.items().size()) return owner.items()[at];
  } else if (key.is_whole() && (owner.is_array() || owner.is(Type::string))) {
    const int64_t size = length(owner, budget);
    const int64_t at = key.number() + (key.number() < 0 ? size : 0);
    if (at >= 0 && at < size) {
      if (owner.is_array()) return owner.items()[at];
      return slice(owner, Value::integer(at), Value::integer(at + 1), Value::none(), budget);
    }
  }
  refuse_method(owner, key);
  return budget.string(key.text(), Type::undefined);
}

Value attribute(const Value& owner, const Value& key, Budget& budget) {
  refuse_method(owner, key);
  return item(owner, key, budget);
}

Value slice(const Value& owner, const Value& start, const Value& stop, const Value& step,
            Budget& budget) {
  if (!owner.is_array() && !owner.is(Type::string)) fail("cannot slice ", owner.described());
  const int64_t size = length(owner, budget);
  const int64_t stride = step.is(Type::none) ? 1 : step.as_integer();
  require(stride != 0, "the step of a slice cannot be zero");
  const int64_t lowest = stride > 0 ? 0 : -1, highest = lowest + size;
  const auto place = [&](const Value& bound, int64_t otherwise) {
    if (bound.is(Type::none)) return otherwise;
    return std::clamp(bound.as_integer() + (bound.number() < 0 ? size : 0), lowest, highest);
  };
  const int64_t begin = place(start, stride > 0 ? lowest : highest);
  const int64_t end = place(stop, stride > 0 ? highest : lowest);

  if (owner.is(Type::string) && stride == 1) {
    const std::string_view head = first_characters(owner.text(), end);
    return budget.string(head.substr(first_characters(head, begin).size()));
  }
  const std::vector<Value> all = iterate(owner, budget);
  std::vector<Value> chosen;
  for (int64_t at = begin; stride > 0 ? at < end : at > end; at += stride)
    chosen.push_back(all[at]);
  if (owner.is_array()) return budget.container(owner.type(), std::move(chosen));
  std::string text;
  for (const Value& character : chosen) text += character.text();
  return budget.string(text);
}

}  // namespace flashmoon::text::jinja
