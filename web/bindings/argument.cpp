#include "argument.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace flashmoon::web {
namespace {

constexpr std::int64_t kMaxSafeInteger = (std::int64_t{1} << 53) - 1;

/// An Error would have its C++ names respelt, and here the names are the caller's own.
[[noreturn]] void refuse_as_typed(const std::string& message) {
  throw js::Thrown(js::services().call("invalid", message));
}

bool is_integer_within(const js::Value& value, std::int64_t limit) {
  if (value.type() != js::Type::number) return false;
  const double number = value.number();
  return number == std::trunc(number) && std::abs(number) <= static_cast<double>(limit);
}

std::int64_t integer_within(const Argument& argument, std::int64_t limit) {
  if (!is_integer_within(argument.value, limit)) {
    argument.refuse(concat("an integer of size ", limit, " or less"));
  }
  return argument.value.integer();
}

std::int64_t length_of(const Argument& list) {
  if (list.value.type() != js::Type::object || list.value["length"].type() != js::Type::number) {
    list.refuse("an array");
  }
  return list.value["length"].integer();
}

Argument item_of(const Argument& list, std::int64_t index) {
  return {list.value.at(index), concat(list.name, "[", index, "]")};
}

template <class Integer>
std::vector<Integer> integers_within(const Argument& list, std::int64_t limit) {
  const std::int64_t length = length_of(list);
  std::vector<Integer> all;
  for (std::int64_t index = 0; index < length; ++index) {
    // Only an item that will be refused needs its name.
    const js::Value item = list.value.at(index);
    const bool fits = is_integer_within(item, limit);
    all.push_back(
        static_cast<Integer>(fits ? item.integer() : integer_within(item_of(list, index), limit)));
  }
  return all;
}

}  // namespace

Argument Argument::operator[](js::Key key) const {
  if (value.type() != js::Type::object) refuse("an object");
  return {value[key], name.empty() ? key.text : concat(name, '.', key.text)};
}

std::vector<Argument> Argument::items() const {
  const std::int64_t length = length_of(*this);
  std::vector<Argument> all(length);
  for (std::int64_t index = 0; index < length; ++index) all[index] = item_of(*this, index);
  return all;
}

void Argument::allow_only(std::initializer_list<std::string_view> keys) const {
  if (value.type() != js::Type::object) refuse("an object");
  const js::Value given = js::services().call("keysOf", value);
  for (std::int64_t index = given["length"].integer(); index-- > 0;) {
    const std::string key = given.at(index).text();
    if (std::ranges::find(keys, key) != keys.end()) continue;
    std::string known;
    for (const std::string_view each : keys) known += concat(known.empty() ? "" : ", ", each);
    refuse_as_typed(concat(name, " has no property '", key, "'; it takes ", known));
  }
}

void Argument::refuse(std::string_view expected) const {
  const std::string given = js::services().call("describe", value).text();
  refuse_as_typed(concat(name, " must be ", expected, ", not ", given));
}

template <>
bool Argument::as() const {
  if (value.type() != js::Type::boolean) refuse("true or false");
  return value.is_true();
}

template <>
int Argument::as() const {
  return static_cast<int>(integer_within(*this, std::numeric_limits<int>::max()));
}

template <>
std::int64_t Argument::as() const {
  return integer_within(*this, kMaxSafeInteger);
}

template <>
double Argument::as() const {
  if (value.type() != js::Type::number) refuse("a number");
  return value.number();
}

template <>
std::string Argument::as() const {
  if (value.type() != js::Type::string) refuse("a string");
  return value.text();
}

template <>
std::vector<int> Argument::as() const {
  return integers_within<int>(*this, std::numeric_limits<int>::max());
}

template <>
std::vector<std::int64_t> Argument::as() const {
  return integers_within<std::int64_t>(*this, kMaxSafeInteger);
}

}  // namespace flashmoon::web
