#include "text/template/builtins.h"

#include <utility>

#include "core/message.h"
#include "text/template/collections.h"
#include "text/template/numbers.h"
#include "text/template/operators.h"
#include "text/template/string_methods.h"

namespace flashmoon::text::jinja {
namespace {

/// The operator that a test stands for. Empty if there is none.
std::string_view operator_of(std::string_view test) {
  if (is_any(test, {"==", "eq", "equalto"})) return "==";
  if (is_any(test, {"!=", "ne"})) return "!=";
  if (is_any(test, {"<", "lt", "lessthan"})) return "<";
  if (is_any(test, {">", "gt", "greaterthan"})) return ">";
  if (is_any(test, {"<=", "le"})) return "<=";
  if (is_any(test, {">=", "ge"})) return ">=";
  return test == "in" ? test : "";
}

/// `dict` and `namespace`, which take a dict to start from, and then entries by name.
Value mapping(Type type, Arguments& arguments, Budget& budget) {
  Value result = budget.container(type, {});
  if (!arguments.positional.empty()) {
    const Value start = arguments.need("mapping");
    require(start.is(Type::dict), "making ", type, " of ", start.described(), " is not supported");
    result = budget.container(type, start.items(), start.keys());
  }
  for (const auto& [name, value] : std::exchange(arguments.named, {})) {
    const Value key = budget.string(name);
    result.put(find_key(result, key, budget), key, value);
  }
  return result;
}

Value range(Arguments& arguments, Budget& budget) {
  const int64_t first = arguments.need("start").as_integer();
  const std::optional second = arguments.take("stop");
  const int64_t step = arguments.take_integer("step", 1);
  require(step != 0, "the step of a range cannot be zero");
  const int64_t stop = second ? second->as_integer() : first;
  std::vector<Value> numbers;
  for (int64_t n = second ? first : 0; step > 0 ? n < stop : n > stop; n += step) {
    budget.spend(1);
    numbers.push_back(Value::integer(n));
  }
  return budget.container(Type::list, std::move(numbers));
}

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, Arguments& arguments,
                   Budget& budget) {
  for (const auto kind : {string_filter, collection_filter, number_filter}) {
    if (std::optional result = kind(name, subject, arguments, budget)) return *std::move(result);
  }
  if (is_any(name, {"default", "d"})) {
    const Value otherwise = arguments.take("default_value").value_or(budget.string(""));
    const bool if_false = arguments.take_flag("boolean");
    return subject.is(Type::undefined) || (if_false && !subject.truthy()) ? otherwise : subject;
  }
  if (name == "safe") return budget.string(budget.print(subject));
  if (name == "tojson") {
    const JsonStyle style{arguments.take_flag("ensure_ascii"), arguments.take_or_none("indent"),
                          arguments.take_or_none("separators"), arguments.take_flag("sort_keys")};
    return budget.string(to_json(subject, style, budget));
  }
  fail("the filter '", name, "' of ", subject.type(), " is not supported");
}

bool apply_test(std::string_view name, const Value& subject, Arguments& arguments, Budget& budget) {
  const bool is_sequence =
      subject.is_array() || subject.is(Type::undefined, Type::string, Type::dict);
  if (name == "defined") return !subject.is(Type::undefined);
  if (name == "undefined") return subject.is(Type::undefined);
  if (name == "none") return subject.is(Type::none);
  if (name == "boolean") return subject.is(Type::boolean);
  if (name == "integer") return subject.is(Type::integer);
  if (name == "float") return subject.is(Type::real);
  if (name == "number") return subject.is_number();
  if (name == "string") return subject.is(Type::string);
  if (name == "mapping") return subject.is(Type::dict);
  if (name == "sequence") return is_sequence;
  if (name == "iterable") return is_sequence || subject.is(Type::view, Type::iterator, Type::loop);
  if (name == "true") return subject.is(Type::boolean) && subject.truthy();
  if (name == "false") return subject.is(Type::boolean) && !subject.truthy();
  if (name == "callable")
    return subject.is(Type::undefined, Type::loop, Type::function, Type::macro);
  if (is_any(name, {"even", "odd", "divisibleby"})) {
    const Value divisor = name == "divisibleby" ? arguments.need("num") : Value::integer(2);
    return operate("%", subject, divisor, budget).as_real() == (name == "odd" ? 1 : 0);
  }
  if (is_any(name, {"lower", "upper"}))
    return string_method(concat("is", name), budget.print(subject), arguments, budget).truthy();
  if (name == "sameas") {
    const Value other = arguments.need("other");
    require(other.is(Type::none, Type::boolean), "'sameas' ", other.type(), " is not supported");
    return subject.type() == other.type() && subject.number() == other.number();
  }
  if (const std::string_view symbol = operator_of(name); !symbol.empty())
    return operate(symbol, subject, arguments.need(name == "in" ? "seq" : "other"), budget)
        .truthy();
  fail("the test '", name, "' is not supported");
}

Value call_method(std::string_view name, const Value& subject, Arguments& arguments,
                  Budget& budget) {
  if (subject.is(Type::string)) return string_method(name, subject.text(), arguments, budget);
  if (subject.is(Type::dict)) return dict_method(name, subject, arguments, budget);
  if (subject.is_array()) return array_method(name, subject, arguments, budget);
  if (subject.is(Type::loop) && name == "cycle") {
    const std::vector choices = arguments.take_rest().positional;
    require(!choices.empty(), "'cycle' has nothing to choose from");
    return choices[subject.number() % std::ssize(choices)];
  }
  fail("the method '", name, "' of ", subject.described(), " is not supported");
}

bool is_function(std::string_view name) {
  return is_any(name, {"cycler", "dict", "joiner", "lipsum", "namespace", "raise_exception",
                       "range", "strftime_now"});
}

Value call_function(std::string_view name, Arguments& arguments, Time now, Budget& budget) {
  if (name == "raise_exception") fail(arguments.need("message").printed());
  if (name == "range") return range(arguments, budget);
  if (name == "strftime_now") {
    return budget.string(format_time(arguments.need("format").as_string(), now, budget));
  }
  if (name == "dict") return mapping(Type::dict, arguments, budget);
  if (name == "namespace") return mapping(Type::names, arguments, budget);
  fail("the function '", name, "' is not supported");
}

}  // namespace flashmoon::text::jinja
