#include "text/template/collections.h"

#include <algorithm>
#include <numeric>

#include "core/message.h"
#include "text/template/builtins.h"
#include "text/template/characters.h"
#include "text/template/letter_case.h"
#include "text/template/operators.h"
#include "text/template/string_methods.h"

namespace flashmoon::text::jinja {
namespace {

using Values = std::vector<Value>;

Values entries_of(const Value& dict, Budget& budget) {
  Values pairs;
  pairs.reserve(dict.keys().size());
  for (std::size_t at = 0; at < dict.keys().size(); ++at)
    pairs.push_back(budget.container(Type::tuple, {dict.keys()[at], dict.items()[at]}));
  return pairs;
}

/// Follows a filter's `attribute`: an index, a path such as "calls.0.name", or none to stay put.
/// Unless `otherwise` is none, it stands in for each part that is undefined.
Value follow(Value owner, const Value& path, Budget& budget,
             const Value& otherwise = Value::none()) {
  const auto enter = [&](const Value& key) {
    owner = item(owner, key, budget);
    if (owner.is(Type::undefined) && !otherwise.is(Type::none)) owner = otherwise;
  };
  if (!path.is(Type::string)) {
    if (!path.is(Type::none)) enter(path);
    return owner;
  }
  for (std::string_view rest = path.text();;) {
    const std::string_view part = rest.substr(0, rest.find('.'));
    const std::optional index = parse_count(part);
    enter(index ? Value::integer(*index) : budget.string(part));
    if (part.size() == rest.size()) return owner;
    rest.remove_prefix(part.size() + 1);
  }
}

/// What the filters that sort or compare go by, for each item.
Values keys_of(Values items, const Value& path, bool case_sensitive, Budget& budget) {
  for (Value& each : items) {
    each = follow(each, path, budget);
    if (!case_sensitive && each.is(Type::string)) each = budget.string(lower(each.text(), budget));
  }
  return items;
}

/// The same, from the arguments `case_sensitive` and `attribute`.
Values keys_of(const Values& items, Arguments& arguments, Budget& budget) {
  const bool case_sensitive = arguments.take_flag("case_sensitive");
  const Value path = arguments.take_or_none("attribute");
  budget.read(path.text());
  require(path.text().find(',') == std::string::npos, "going by several attributes, '", path.text(),
          "', is not supported");
  return keys_of(items, path, case_sensitive, budget);
}

/// Items with equal keys keep their order, also in reverse.
Value sorted(const Values& items, const Values& keys, bool reverse, Budget& budget) {
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) {
    return !equal(keys[a], keys[b], budget) &&
           is_less(keys[reverse ? b : a], keys[reverse ? a : b], budget);
  });
  Values result;
  result.reserve(order.size());
  for (const std::size_t at : order) result.push_back(items[at]);
  return budget.container(Type::list, std::move(result));
}

Value sort_dict(const Value& dict, Arguments& arguments, Budget& budget) {
  const bool case_sensitive = arguments.take_flag("case_sensitive");
  const Value by = arguments.take("by").value_or(budget.string("key"));
  require(is_any(by.as_string(), {"key", "value"}), "'dictsort' cannot sort by '", by.text(), "'");
  const Values pairs = entries_of(dict, budget);
  const Values keys = keys_of(pairs, Value::integer(by.text() == "value"), case_sensitive, budget);
  return sorted(pairs, keys, arguments.take_flag("reverse"), budget);
}

Value unique(const Values& items, Arguments& arguments, Budget& budget) {
  const Values keys = keys_of(items, arguments, budget);
  Values seen, kept;
  for (std::size_t at = 0; at < items.size(); ++at) {
    const auto is_same = [&](const Value& key) { return equal(key, keys[at], budget); };
    if (std::ranges::any_of(seen, is_same)) continue;
    seen.push_back(keys[at]);
    kept.push_back(items[at]);
  }
  return budget.container(Type::iterator, std::move(kept));
}

Value extreme(bool greatest, const Values& items, Arguments& arguments, Budget& budget) {
  const Values keys = keys_of(items, arguments, budget);
  const auto best = std::ranges::min_element(keys, [&](const Value& a, const Value& b) {
    return is_less(greatest ? b : a, greatest ? a : b, budget);
  });
  return items.empty() ? Value() : items[best - keys.begin()];
}

/// Jinja's `select` and `map` take none, and all else that is false, for an empty list.
Values iterate_if_true(const Value& subject, Budget& budget) {
  return subject.truthy() ? iterate(subject, budget) : Values();
}

/// select, reject, selectattr and rejectattr.
Value select(std::string_view name, const Value& subject, Arguments& arguments, Budget& budget) {
  const Value path = name.ends_with("attr") ? arguments.need("attribute") : Value::none();
  const std::optional test = arguments.take("test");
  const Arguments operands = arguments.take_rest();
  Values kept;
  for (const Value& each : iterate_if_true(subject, budget)) {
    const Value tested = follow(each, path, budget);
    Arguments given = operands;
    const bool passes =
        test ? apply_test(test->as_string(), tested, given, budget) : tested.truthy();
    given.check_all_taken(name);
    if (passes == name.starts_with("select")) kept.push_back(each);
  }
  return budget.container(Type::iterator, std::move(kept));
}

Value map(const Value& subject, Arguments& arguments, Budget& budget) {
  Values items = iterate_if_true(subject, budget);
  if (arguments.positional.empty()) {
    const Value path = arguments.need("attribute"), otherwise = arguments.take_or_none("default");
    for (Value& each : items) each = follow(each, path, budget, otherwise);
  } else {
    const Value filter = arguments.need("filter");
    // It would recurse as deep as its list of arguments is long.
    require(filter.as_string() != "map", "'map' of 'map' is not supported");
    const Arguments operands = arguments.take_rest();
    for (Value& each : items) {
      budget.spend(1 + operands.size());
      Arguments given = operands;
      each = apply_filter(filter.text(), each, given, budget);
      given.check_all_taken(filter.text());
    }
  }
  return budget.container(Type::iterator, std::move(items));
}

}  // namespace

Value dict_method(std::string_view name, const Value& dict, Arguments& arguments, Budget& budget) {
  if (name == "get") {
    const std::size_t at = find_key(dict, arguments.need("key"), budget);
    const Value otherwise = arguments.take_or_none("default");
    return at < dict.items().size() ? dict.items()[at] : otherwise;
  }
  if (name == "keys") return budget.container(Type::view, dict.keys());
  if (name == "values") return budget.container(Type::view, dict.items());
  if (name == "items") return budget.container(Type::view, entries_of(dict, budget));
  fail("the method '", name, "' of a dict is not supported");
}

Value array_method(std::string_view name, const Value& array, Arguments& arguments,
                   Budget& budget) {
  require(is_any(name, {"count", "index"}), "the method '", name, "' of ", array.type(),
          " is not supported");
  const Value wanted = arguments.need("value");
  const Values& items = array.items();
  const auto matches = [&](const Value& each) { return equal(each, wanted, budget); };
  if (name == "count") return Value::integer(std::ranges::count_if(items, matches));
  const auto found = std::ranges::find_if(items, matches);
  require(found != items.end(), "'index' does not find its value in ", array.type());
  return Value::integer(found - items.begin());
}

std::optional<Value> collection_filter(std::string_view name, const Value& subject,
                                       Arguments& arguments, Budget& budget) {
  if (is_any(name, {"length", "count"})) return Value::integer(length(subject, budget));
  if (is_any(name, {"select", "reject", "selectattr", "rejectattr"}))
    return select(name, subject, arguments, budget);
  if (name == "map") return map(subject, arguments, budget);
  if (name == "items" && subject.is(Type::dict, Type::undefined))
    return budget.container(Type::iterator, entries_of(subject, budget));
  if (name == "dictsort" && subject.is(Type::dict)) return sort_dict(subject, arguments, budget);
  if (!is_any(name,
              {"list", "first", "last", "reverse", "join", "sum", "sort", "unique", "min", "max"}))
    return std::nullopt;

  Values items = iterate(subject, budget);
  if (name == "list") return budget.container(Type::list, std::move(items));
  if (name == "first") return items.empty() ? Value() : items.front();
  if (name == "last") return items.empty() ? Value() : items.back();
  if (name == "reverse") {
    std::ranges::reverse(items);
    if (subject.is(Type::string)) return join(items, "", budget);
    return budget.container(subject.is(Type::iterator) ? Type::list : Type::iterator,
                            std::move(items));
  }
  if (name == "join") {
    const std::string separator = budget.print(arguments.take("d").value_or(Value()));
    return join(keys_of(items, arguments.take_or_none("attribute"), true, budget), separator,
                budget);
  }
  if (name == "sum") {
    const Values terms = keys_of(items, arguments.take_or_none("attribute"), true, budget);
    Value total = arguments.take("start").value_or(Value::integer(0));
    for (const Value& term : terms) total = operate("+", total, term, budget);
    return total;
  }
  if (name == "sort") {
    const bool reverse = arguments.take_flag("reverse");
    return sorted(items, keys_of(items, arguments, budget), reverse, budget);
  }
  if (name == "unique") return unique(items, arguments, budget);
  return extreme(name == "max", items, arguments, budget);
}

}  // namespace flashmoon::text::jinja
