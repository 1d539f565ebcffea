#include "text/template/value.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/message.h"
#include "text/template/numerals.h"
#include "text/template/repr.h"

namespace flashmoon::text::jinja {

std::string to_string(Type type) {
  static constexpr const char* kNames[] = {
      "undefined", "none",        "a boolean", "an integer",    "a float",
      "a string",  "a list",      "a tuple",   "a dict's view", "an iterator",
      "a dict",    "a namespace", "a loop",    "a function",    "a macro"};
  return kNames[static_cast<int>(type)];
}

Value Value::integer(int64_t number) {
  require(number >= -kMaxInteger && number <= kMaxInteger, "the integer ", number,
          " is past the limit of ", kMaxInteger);
  return Value(Type::integer, number);
}

Value Value::real(double number) {
  require(std::isfinite(number), "a float that is not finite is not supported");
  return Value(Type::real, std::bit_cast<int64_t>(number));
}

Value Value::truncated(double number) {
  require(std::abs(number) < kMaxInteger + 1, "the integer ", number, " is past the limit of ",
          kMaxInteger);
  return integer(static_cast<int64_t>(number));
}

Value Value::string(std::string text, Type type) {
  Value value(type);
  value.contents_ = std::make_shared<Contents>();
  value.contents_->text = std::move(text);
  return value;
}

Value Value::container(Type type, std::vector<Value> items, std::vector<Value> keys) {
  Value value(type);
  value.contents_ = std::make_shared<Contents>();
  for (const Value& item : items) value.make_room_for(item);
  value.contents_->items = std::move(items);
  value.contents_->keys = std::move(keys);
  return value;
}

const Value::Contents& Value::contents() const {
  static const Contents empty;
  return contents_ ? *contents_ : empty;
}

// Comparing and destroying values recurse, so they must be shallow and free of cycles.
void Value::make_room_for(const Value& item) const {
  require(!item.is(Type::names), "a namespace inside another value is not supported");
  contents_->depth = std::max(contents_->depth, item.contents().depth + 1);
  require(contents_->depth <= kMaxValueDepth, "values nest deeper than ", kMaxValueDepth,
          " levels");
}

void Value::put(std::size_t position, const Value& key, const Value& item) const {
  require(key.is(Type::string, Type::integer), "a key that is ", key.type(), " is not supported");
  make_room_for(item);
  if (position < keys().size()) {
    contents_->items[position] = item;
  } else {
    contents_->keys.push_back(key);
    contents_->items.push_back(item);
  }
}

void Value::use_up_iterator() const {
  require(!contents_->used_up, "using an iterator twice is not supported");
  contents_->used_up = true;
}

Value Value::loop_at(int64_t position) const {
  Value loop(Type::loop, position);
  loop.contents_ = contents_;
  return loop;
}

int64_t Value::as_integer() const {
  if (!is_whole()) fail("expected an integer but got ", described());
  return integer(number_).number_;
}

double Value::as_real() const {
  if (!is_number()) fail("expected a number but got ", described());
  return is_whole() ? static_cast<double>(number_) : std::bit_cast<double>(number_);
}

const std::string& Value::as_string() const {
  if (!is(Type::string)) fail("expected a string but got ", described());
  return text();
}

bool Value::truthy() const {
  if (is(Type::undefined, Type::none)) return false;
  if (is_number()) return as_real() != 0;
  if (is(Type::string)) return !text().empty();
  return is(Type::iterator, Type::names, Type::function, Type::macro) || !items().empty();
}

std::string Value::printed() const {
  switch (type_) {
    case Type::undefined: return "";
    case Type::none: return "None";
    case Type::boolean: return number_ != 0 ? "True" : "False";
    case Type::integer: return std::to_string(number_);
    case Type::real: return shortest_decimal(as_real());
    case Type::string: return text();
    default: fail("printing ", type_, " is not supported");
  }
}

std::string Value::described() const {
  return is(Type::undefined) && !text().empty() ? concat("the undefined '", text(), "'")
                                                : to_string(type_);
}

void Budget::spend(int64_t steps) {
  require(steps <= limit_ - spent_, "rendering passes its limit of ", limit_,
          " steps of time and memory");
  spent_ += steps;
}

void Budget::search(std::string_view text, std::string_view needle) {
  spend((1 + std::ssize(text) / kBytesPerStep) * (1 + std::ssize(needle) / kBytesPerStep));
}

std::string Budget::print(const Value& value) {
  if (value.is_array() || value.is(Type::dict)) return to_python(value, *this);
  if (value.is(Type::real)) spend(kStepsPerFloat);
  return value.printed();
}

void Budget::append(std::string& text, std::string_view piece) {
  read(piece);
  text += piece;
}

Value Budget::string(std::string_view text, Type type) {
  spend(kStepsPerAllocation + std::ssize(text) / kBytesPerStep);
  return Value::string(std::string(text), type);
}

Value Budget::container(Type type, std::vector<Value> items, std::vector<Value> keys) {
  spend(kStepsPerAllocation + std::ssize(items) + std::ssize(keys));
  return Value::container(type, std::move(items), std::move(keys));
}

}  // namespace flashmoon::text::jinja
