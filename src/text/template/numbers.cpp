#include "text/template/numbers.h"

#include <cmath>

#include "core/message.h"
#include "text/template/characters.h"
#include "text/template/letter_case.h"
#include "text/template/numerals.h"

namespace flashmoon::text::jinja {
namespace {

Value integer_arithmetic(std::string_view symbol, int64_t left, int64_t right) {
  if (symbol == "+") return Value::integer(left + right);
  if (symbol == "-") return Value::integer(left - right);
  if (symbol == "*") return Value::integer(left * right);
  const int64_t floor = left / right - (left % right != 0 && (left < 0) != (right < 0));
  return Value::integer(symbol == "//" ? floor : left - floor * right);
}

double real_arithmetic(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "/") return left / right;
  // The remainder takes the divisor's sign, and the quotient is the one that goes with it.
  const double truncated = std::fmod(left, right);
  const bool wraps = truncated != 0 && (truncated < 0) != (right < 0);
  if (symbol == "%") return std::copysign(wraps ? truncated + right : truncated, right);
  return std::copysign(std::round((left - truncated) / right) - wraps, left / right);
}

/// Empty if Python finds no finite number in it.
std::optional<double> number_in(const Value& subject, Budget& budget) {
  if (subject.is(Type::undefined)) fail("cannot make a number of ", subject.described());
  if (subject.is_number()) return subject.as_real();
  if (!subject.is(Type::string)) return std::nullopt;
  budget.spend(Budget::kStepsPerFloat);
  budget.read(subject.text(), 4);
  const std::string_view text = strip(subject.text(), Ends::both);
  // Other scripts have digits too. If the text would be a number with them, there is no telling.
  std::string guess(text);
  for (char& byte : guess) byte = is_ascii(byte) ? byte : '0';
  const std::optional number = parse_decimal(guess);
  require(!number || guess == text, "reading a number is not supported beyond ASCII");
  return number;
}

Value to_integer(const Value& subject, Arguments& arguments, Budget& budget) {
  const Value otherwise = arguments.take("default").value_or(Value::integer(0));
  const std::optional number = number_in(subject, budget);
  return number ? Value::truncated(*number) : otherwise;
}

Value to_real(const Value& subject, Arguments& arguments, Budget& budget) {
  Value otherwise = arguments.take("default").value_or(Value::real(0));
  if (const std::optional number = number_in(subject, budget)) return Value::real(*number);
  const std::string word =
      lower(strip(strip(subject.text(), Ends::both), Ends::left, "+-"), budget);
  require(!is_any(word, {"inf", "infinity", "nan"}), "a float that is not finite is not supported");
  return otherwise;
}

Value round(const Value& subject, Arguments& arguments, Budget& budget) {
  const double number = subject.as_real();
  const int64_t places = arguments.take_integer("precision", 0);
  const std::optional method = arguments.take("method");
  if (!method || method->as_string() == "common") {
    budget.spend(Budget::kStepsPerFloat);
    const double rounded = *parse_decimal(fixed_decimal(number, places));
    return subject.is_whole() ? Value::truncated(rounded) : Value::real(rounded);
  }
  require(is_any(method->text(), {"ceil", "floor"}), "'round' has no method '", method->text(),
          "'");
  const double scale = std::pow(10.0, static_cast<double>(places));
  const double whole =
      method->text() == "ceil" ? std::ceil(number * scale) : std::floor(number * scale);
  return Value::real(whole == 0 ? 0 : whole / scale);  // Python's is an integer, so never -0.
}

}  // namespace

Value arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  const bool are_whole = left.is_whole() && right.is_whole();
  if (symbol == "**") {
    const double power = std::pow(left.as_real(), right.as_real());
    return are_whole && right.number() >= 0 ? Value::truncated(std::round(power))
                                            : Value::real(power);
  }
  require(!is_any(symbol, {"/", "//", "%"}) || right.truthy(), "division by zero");
  if (are_whole && symbol != "/") {
    return integer_arithmetic(symbol, left.as_integer(), right.as_integer());
  }
  return Value::real(real_arithmetic(symbol, left.as_real(), right.as_real()));
}

Value with_sign(std::string_view sign, const Value& number) {
  return arithmetic("*", Value::integer(sign == "-" ? -1 : 1), number);
}

std::optional<Value> number_filter(std::string_view name, const Value& subject,
                                   Arguments& arguments, Budget& budget) {
  if (name == "int") return to_integer(subject, arguments, budget);
  if (name == "float") return to_real(subject, arguments, budget);
  if (name == "round") return round(subject, arguments, budget);
  if (name == "abs") return with_sign(std::signbit(subject.as_real()) ? "-" : "+", subject);
  return std::nullopt;
}

}  // namespace flashmoon::text::jinja
