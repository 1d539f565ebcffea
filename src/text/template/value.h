// The Python values that a template handles, and the budget that pays for them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace flashmoon::text::jinja {

using std::int64_t;

/// Arithmetic stays within this on either side of zero, so that no product of two overflows. A
/// larger integer that a template is given can be compared and printed.
inline constexpr int64_t kMaxInteger = int64_t{1} << 31;
inline constexpr int kMaxValueDepth = 32;

enum class Type : std::uint8_t {
  undefined,  ///< `text` is the name that was missing.
  none,
  boolean,
  integer,
  real,  ///< Python's float, but always finite.
  string,
  list,
  tuple,
  view,      ///< A dict's keys, values or items: it can be counted and iterated.
  iterator,  ///< Stands for Python's generators: it can only be iterated, and only once.
  dict,
  names,     ///< What `namespace()` makes: the one value that a template can change.
  loop,      ///< `items` are those of the loop, and `number` is the position in them.
  function,  ///< A built-in one, named by `text`.
  macro,     ///< `number` says which.
};

std::string to_string(Type type);

/// Copies share their contents.
class Value {
 public:
  Value() = default;
  explicit Value(Type type, int64_t number = 0) : type_(type), number_(number) {}
  static Value none() { return Value(Type::none); }
  static Value boolean(bool truth) { return Value(Type::boolean, truth); }
  static Value integer(int64_t number);
  static Value real(double number);
  /// The integer that is left of a number without its fraction.
  static Value truncated(double number);
  static Value string(std::string text, Type type = Type::string);
  /// A dict or a namespace has a key for each item.
  static Value container(Type type, std::vector<Value> items, std::vector<Value> keys = {});

  Type type() const { return type_; }
  template <class... Types>
  bool is(Types... types) const {
    return ((type_ == types) || ...);
  }
  bool is_whole() const { return is(Type::boolean, Type::integer); }
  bool is_number() const { return is_whole() || is(Type::real); }
  bool is_array() const { return is(Type::list, Type::tuple); }

  // Each is zero or empty in a type that has no use for it.
  int64_t number() const { return is(Type::real) ? 0 : number_; }
  const std::string& text() const { return contents().text; }
  const std::vector<Value>& items() const { return contents().items; }
  const std::vector<Value>& keys() const { return contents().keys; }

  // These throw if the value is of another type.
  int64_t as_integer() const;
  double as_real() const;
  const std::string& as_string() const;

  bool truthy() const;
  /// Python's `str`, of all but containers.
  std::string printed() const;
  /// The type, for messages.
  std::string described() const;

  /// The `loop` variable for the item at `position`.
  Value loop_at(int64_t position) const;
  /// Sets the entry at `position`, or adds one if that is the end.
  void put(std::size_t position, const Value& key, const Value& item) const;
  void use_up_iterator() const;

 private:
  struct Contents {
    std::string text;
    std::vector<Value> items, keys;
    int depth = 0;
    bool used_up = false;
  };
  const Contents& contents() const;
  void make_room_for(const Value& item) const;

  Type type_ = Type::undefined;
  int64_t number_ = 0;  // Of a float, its bits.
  std::shared_ptr<Contents> contents_;
};

using Variables = std::map<std::string, Value, std::less<>>;

/// One count bounds both time and memory: a step is a node of the template, an item of a list, or
/// 32 bytes read or written. Whatever can grow faster than its input pays before it grows.
class Budget {
 public:
  /// Finding a float's digits, or its remainder, can take a thousand rounds.
  static constexpr int64_t kStepsPerFloat = 32;

  explicit Budget(int64_t steps) : limit_(steps) {}

  void spend(int64_t steps);
  /// Pays for going through a text, or for writing `times` as much.
  void read(std::string_view text, int64_t times = 1) {
    spend(1 + times * std::ssize(text) / kBytesPerStep);
  }
  /// Pays for the slowest search that texts of these sizes allow.
  void search(std::string_view text, std::string_view needle);
  /// Python's `str`. The caller pays for what it does with the text.
  std::string print(const Value& value);
  void append(std::string& text, std::string_view piece);
  Value string(std::string_view text, Type type = Type::string);
  Value container(Type type, std::vector<Value> items, std::vector<Value> keys = {});

 private:
  static constexpr int64_t kBytesPerStep = 32;
  static constexpr int64_t kStepsPerAllocation = 4;

  int64_t limit_;
  int64_t spent_ = 0;
};

}  // namespace flashmoon::text::jinja
