// Typed access to a JSON object's fields, with errors that name the file and the field.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <span>

#include "core/arithmetic.h"
#include "core/message.h"
#include "io/json.h"

namespace flashmoon::llm {

/// A null counts as absent, as it does in transformers.
class Fields {
 public:
  Fields(io::Json object, std::string source)
      : object_(std::move(object)), source_(std::move(source)) {
    require(object_.is_object(), source_, " is not a JSON object");
  }

  static Fields parse(std::string_view text, const char* file) {
    return {io::parse_json(text, file), file};
  }

  /// Compared as a double: the library's own comparison takes 2^64 - 1 for -1.
  static bool is_whole_in(const io::Json& value, Range allowed) {
    if (!value.is_number()) return false;
    const auto number = value.get<double>();
    return std::floor(number) == number && number >= static_cast<double>(allowed.begin) &&
           number < static_cast<double>(allowed.end);
  }

  const std::string& source() const { return source_; }
  const io::Json& json() const { return object_; }
  const io::Json& raw(const char* key) const { return io::member(object_, key); }
  bool has(const char* key) const { return !raw(key).is_null(); }

  int64_t integer(const char* key, Range allowed, std::optional<int64_t> fallback = {}) const {
    const io::Json value = or_default(key, fallback);
    expect(is_whole_in(value, allowed), key,
           concat("a whole number from ", allowed.begin, " to ", allowed.end - 1));
    return value.get<int64_t>();
  }

  /// Kernels compute in f32, where it must be neither 0 nor infinite.
  double positive(const char* key, std::optional<double> fallback = {}) const {
    using F32 = std::numeric_limits<float>;
    const double value = number(key, fallback);
    expect(value >= F32::min() && value <= F32::max(), key, "above 0, and within f32's range");
    return value;
  }

  double number(const char* key, std::optional<double> fallback = {}) const {
    const io::Json value = or_default(key, fallback);
    expect(value.is_number(), key, "a number");
    return value.get<double>();
  }

  bool flag(const char* key, bool fallback) const {
    const io::Json value = or_default(key, std::optional(fallback));
    expect(value.is_boolean(), key, "true or false");
    return value.get<bool>();
  }

  std::string text(const char* key, const std::optional<std::string>& fallback = {}) const {
    const io::Json value = or_default(key, fallback);
    expect(value.is_string(), key, "a string");
    return value.get<std::string>();
  }

  /// Empty if it is absent.
  Fields object(const char* key) const {
    return {has(key) ? raw(key) : io::Json::object(), concat(source_, ": ", key)};
  }

  /// With these fields where it leaves them out.
  Fields with(io::Json defaults) const {
    defaults.update(object_);
    return {std::move(defaults), source_};
  }

  /// A value or a list of them, as a list.
  std::span<const io::Json> list(const char* key) const {
    const io::Json& value = raw(key);
    if (value.is_array()) return value.get_ref<const io::Json::array_t&>();
    return {&value, value.is_null() ? 0U : 1U};
  }

  void expect(bool condition, const char* key, std::string_view wanted) const {
    if (condition) return;
    require(has(key), source_, " has no ", key, ", and what its other fields imply is not ",
            wanted);
    fail(source_, ": ", key, " is ", io::excerpt_of(raw(key)), ", but must be ", wanted);
  }

  void refuse_if(bool condition, const char* key) const {
    if (condition) fail(source_, ": ", key, " = ", io::excerpt_of(raw(key)), " is not supported");
  }

 private:
  template <class T>
  io::Json or_default(const char* key, const std::optional<T>& fallback) const {
    if (has(key)) return raw(key);
    require(fallback.has_value(), source_, " has no ", key);
    return *fallback;
  }

  io::Json object_;
  std::string source_;
};

}  // namespace flashmoon::llm
