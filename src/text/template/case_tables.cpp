// utf8proc maps one character to one. The few mappings that do more are derived here.
#include "text/template/case_tables.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "io/utf8.h"

namespace flashmoon::text::jinja {
namespace {

using Point = utf8proc_int32_t;

std::vector<Point> decode(std::string_view text) {
  std::vector<Point> points;
  while (!text.empty()) {
    text.remove_prefix(utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                        std::ssize(text), &points.emplace_back()));
  }
  return points;
}

bool has_case(Point point) {
  const utf8proc_category_t category = utf8proc_category(point);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
         utf8proc_tolower(point) != utf8proc_toupper(point);
}

/// Marks, and the punctuation that may stand inside a word.
bool is_case_ignorable(Point point) {
  switch (utf8proc_category(point)) {
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_ME:
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_SK: return true;
    default: {
      constexpr std::u32string_view kInsideWords = U"'.:\u00B7\u0387\u2018\u2019";
      return kInsideWords.find(static_cast<char32_t>(point)) != std::u32string_view::npos;
    }
  }
}

template <class Iterator>
bool starts_with_letter(const Iterator& begin, const Iterator& end) {
  const Iterator first = std::find_if_not(begin, end, is_case_ignorable);
  return first != end && has_case(*first);
}

}  // namespace

std::string to_lower(std::string_view text) {
  const std::vector<Point> points = decode(text);
  std::string lower;
  for (auto at = points.begin(); at != points.end(); ++at) {
    if (*at == U'İ') {
      lower += "i\u0307";
    } else if (*at == U'Σ' && starts_with_letter(std::reverse_iterator(at), points.rend()) &&
               !starts_with_letter(at + 1, points.end())) {
      lower += "ς";
    } else {
      lower += io::to_utf8(utf8proc_tolower(*at));
    }
  }
  return lower;
}

std::string to_upper(std::string_view text) {
  std::string upper;
  for (const Point point : decode(text)) {
    // A letter that has no single capital, such as ß or ﬁ, folds to the letters that it stands for.
    std::array<Point, 4> parts{};
    auto count =
        utf8proc_decompose_char(point, parts.data(), parts.size(), UTF8PROC_CASEFOLD, nullptr);
    if (count < 2 || utf8proc_category(point) == UTF8PROC_CATEGORY_LU) {
      parts[0] = point;
      count = 1;
    }
    for (const Point part : std::span(parts).first(count))
      upper += io::to_utf8(utf8proc_toupper(part));
  }
  return upper;
}

}  // namespace flashmoon::text::jinja
