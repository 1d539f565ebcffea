#include "io/numbers.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "core/message.h"

namespace flashmoon::io {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

bool is_hex_digit(char character) {
  return std::isxdigit(static_cast<unsigned char>(character)) != 0;
}

/// Without the space around it, nor a _ or ' between two digits.
std::string bare(std::string_view text) {
  const std::string inner(trimmed(text));
  std::string kept;
  for (std::size_t at = 0; at < inner.size(); ++at) {
    const bool separates = (inner[at] == '_' || inner[at] == '\'') && at > 0 &&
                           is_hex_digit(inner[at - 1]) && is_hex_digit(inner[at + 1]);
    if (!separates) kept += inner[at];
  }
  return kept;
}

/// Such as 32,768. In a whole number, those commas can only be between thousands.
bool is_in_thousands(std::string_view digits) {
  if (digits.starts_with('0') || digits.size() % 4 == 0) return false;
  for (std::size_t at = 0; at < digits.size(); ++at) {
    if ((digits.size() - at) % 4 == 0 ? digits[at] != ',' : !is_digit(digits[at])) return false;
  }
  return true;
}

/// That of 0x1f, 0o17 or 0b11; otherwise 10.
int named_base(std::string_view digits) {
  const int letter = digits.size() > 2 && digits[0] == '0'
                         ? std::tolower(static_cast<unsigned char>(digits[1]))
                         : 0;
  const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
  const auto is_in_base = [&](char digit) {
    return base == 16 ? is_hex_digit(digit) : digit >= '0' && digit < '0' + base;
  };
  return base != 10 && std::ranges::all_of(digits.substr(2), is_in_base) ? base : 10;
}

bool has_comma(std::string_view text) { return text.find(',') != std::string::npos; }

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::int64_t whole_number(std::string_view name, std::string_view text) {
  std::string number = plain_whole_number(name, text);
  const std::size_t start = number.starts_with('-') ? 1 : 0;
  const int base = named_base(std::string_view(number).substr(start));
  if (base != 10) number.erase(start, 2);
  std::int64_t value = 0;
  require(
      std::from_chars(number.data(), number.data() + number.size(), value, base).ec == std::errc(),
      name, " is ", text, ", which is out of range");
  return value;
}

double real_number(std::string_view name, std::string_view text) {
  return std::strtod(plain_real_number(name, text).c_str(), nullptr);
}

std::string plain_whole_number(std::string_view name, std::string_view text) {
  std::string digits = bare(text);
  const std::string sign = digits.starts_with('-') ? "-" : "";
  if (digits.starts_with('-') || digits.starts_with('+')) digits.erase(0, 1);
  if (named_base(digits) != 10) return sign + digits;
  if (is_in_thousands(digits)) std::erase(digits, ',');
  require(!digits.empty() && std::ranges::all_of(digits, is_digit), name,
          " needs a whole number, not '", text, "'",
          has_comma(text) ? ": a comma can only separate thousands" : "");
  return sign + digits.substr(std::min(digits.find_first_not_of('0'), digits.size() - 1));
}

std::string plain_real_number(std::string_view name, std::string_view text) {
  std::string number = bare(text);
  char* end = nullptr;
  std::strtod(number.c_str(), &end);
  require(!number.empty() && end == number.c_str() + number.size(), name, " needs a number, not '",
          text, "'", has_comma(text) ? ": write it with a decimal point, and no comma" : "");
  return number;
}

}  // namespace flashmoon::io
