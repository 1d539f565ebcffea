#include "numbers.h"

#include <algorithm>
#include <cstdlib>

namespace flashmoon::cli {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

bool is_hex_digit(char character) {
  return std::isxdigit(static_cast<unsigned char>(character)) != 0;
}

/// Without the space around it, nor a _ or ' between two digits.
std::string bare(const std::string& text) {
  const std::string trimmed = CLI::detail::trim_copy(text);
  std::string kept;
  for (std::size_t at = 0; at < trimmed.size(); ++at) {
    const bool separates = (trimmed[at] == '_' || trimmed[at] == '\'') && at > 0 &&
                           is_hex_digit(trimmed[at - 1]) && is_hex_digit(trimmed[at + 1]);
    if (!separates) kept += trimmed[at];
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

/// Such as 0x1f, 0o17 or 0b11.
bool is_in_named_base(const std::string& digits) {
  const std::string lower = CLI::detail::to_lower(digits);
  const std::size_t base = lower.starts_with("0x")   ? 16
                           : lower.starts_with("0o") ? 8
                           : lower.starts_with("0b") ? 2
                                                     : 0;
  return lower.size() > 2 &&
         lower.find_first_not_of("0123456789abcdef", 2, base) == std::string::npos;
}

bool has_comma(const std::string& text) { return text.find(',') != std::string::npos; }

}  // namespace

std::string plain_whole_number(std::string_view name, const std::string& text) {
  std::string digits = bare(text);
  const std::string sign = digits.starts_with('-') ? "-" : "";
  if (digits.starts_with('-') || digits.starts_with('+')) digits.erase(0, 1);
  if (is_in_named_base(digits)) return sign + digits;
  if (is_in_thousands(digits)) std::erase(digits, ',');
  require(!digits.empty() && std::ranges::all_of(digits, is_digit), name,
          " needs a whole number, not '", text, "'",
          has_comma(text) ? ": a comma can only separate thousands" : "");
  return sign + digits.substr(std::min(digits.find_first_not_of('0'), digits.size() - 1));
}

std::string plain_real_number(std::string_view name, const std::string& text) {
  std::string number = bare(text);
  char* end = nullptr;
  std::strtod(number.c_str(), &end);
  require(!number.empty() && end == number.c_str() + number.size(), name, " needs a number, not '",
          text, "'", has_comma(text) ? ": write it with a decimal point, and no comma" : "");
  return number;
}

}  // namespace flashmoon::cli
