// JavaScript values, seen from wasm. web/src/core/values.ts holds them and is the other half.
// For the thread that made the instance.
#pragma once

#include <array>
#include <concepts>
#include <coroutine>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "flashmoon/error.h"

namespace flashmoon::js {

/// An index into JavaScript's table of values. Its negation stands for throwing that value.
using Handle = std::int32_t;

/// As `typeof`, but that null is undefined.
enum class Type : std::uint8_t { undefined, boolean, number, string, object, other };

/// A property's name. JavaScript remembers it by its address, so it is a literal.
struct Key {
  consteval Key(const char* literal) : text(literal) {}

  const char* text;
};

struct Property;

class Value {
 public:
  Value() = default;
  Value(std::same_as<bool> auto flag) : handle_(flag ? kTrue : kFalse) {}
  template <class Number>
    requires std::is_arithmetic_v<Number> && (!std::same_as<Number, bool>)
  Value(Number number) : Value(from_number(static_cast<double>(number))) {}
  Value(std::string_view text);
  Value(const std::string& text) : Value(std::string_view(text)) {}
  Value(const char* text) : Value(std::string_view(text)) {}
  template <class T>
  Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}

  Value(const Value& other);
  Value(Value&& other) noexcept : handle_(std::exchange(other.handle_, kUndefined)) {}
  Value& operator=(Value other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Value();

  /// Takes over a handle that JavaScript gave. Throws if it stands for an exception.
  static Value adopt(Handle handle);
  static Value object(std::initializer_list<Property> properties = {});
  static Value array();
  template <class Range>
  static Value array(const Range& items) {
    const Value list = array();
    for (const auto& item : items) list.call("push", item);
    return list;
  }
  /// A Uint8Array over the heap itself. Any allocation may leave it empty, so use it at once.
  static Value view(std::span<const std::byte> bytes);

  Handle handle() const { return handle_; }
  Type type() const;
  bool is_undefined() const { return handle_ == kUndefined; }
  bool is_true() const { return handle_ == kTrue; }
  bool is_same(const Value& other) const;
  double number() const;
  std::int64_t integer() const { return static_cast<std::int64_t>(number()); }
  /// UTF-8, with U+FFFD for a lone surrogate.
  std::string text() const;

  Value operator[](Key key) const;
  Value at(std::int64_t index) const;

  template <class... Arguments>
  Value call(Key method, const Arguments&... arguments) const {
    const std::array<Value, sizeof...(Arguments)> values{Value(arguments)...};
    return call_with(method, values);
  }

  /// Of a typed array or DataView: copies from or to its bytes, starting at `offset`.
  void read_bytes(std::int64_t offset, std::span<std::byte> to) const;
  void write_bytes(std::int64_t offset, std::span<const std::byte> from) const;

 private:
  static constexpr Handle kUndefined = 0;
  static constexpr Handle kFalse = 1;
  static constexpr Handle kTrue = 2;

  static Value from_number(double number);
  Value call_with(Key method, std::span<const Value> arguments) const;

  Handle handle_ = kUndefined;
};

struct Property {
  Key key;
  Value value;
};

/// What JavaScript threw, on its way through C++. A lack of memory becomes OutOfMemory instead.
class Thrown : public Error {
 public:
  explicit Thrown(Value thrown) : Error(thrown.text()), value(std::move(thrown)) {}

  /// An ErrorCode of web/src/error.ts, if it has one.
  static std::string code_of(const Value& thrown) {
    return thrown.type() == Type::object ? thrown["code"].text() : "";
  }

  Value value;
};

/// `co_await promise` gives its value, or throws Thrown.
struct Awaiter {
  bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> suspended);
  Value await_resume() const { return Value::adopt(outcome); }

  Handle promise = 0;
  Handle outcome = 0;
  std::coroutine_handle<> waiter{};
};

inline Awaiter operator co_await(const Value& promise) { return {promise.handle()}; }

/// What the host does for the core: web/src/core/services.ts.
Value services();

}  // namespace flashmoon::js
