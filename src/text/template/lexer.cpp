#include "text/template/lexer.h"

#include <algorithm>
#include <charconv>

#include "io/utf8.h"
#include "text/template/characters.h"

namespace flashmoon::text::jinja {
namespace {

constexpr std::size_t kMaxSourceBytes = 128 * 1024;

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

/// Every line break becomes \n, and one at the very end is dropped.
std::string normalize_newlines(std::string_view source) {
  std::string text;
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (source.substr(at, 2) != "\r\n") text += source[at] == '\r' ? '\n' : source[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    for (text(); !rest_.empty(); text()) {
      const std::string_view opener = take(2);
      if (!skip("-")) skip("+");
      if (opener == "{#") {
        comment();
      } else {
        tag(opener, opener == "{{" ? "}}" : "%}");
      }
    }
    emit(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    return taken;
  }

  bool skip(std::string_view prefix) {
    return rest_.starts_with(prefix) && !take(prefix.size()).empty();
  }
  void skip_space() { take(rest_.size() - strip(rest_, Ends::left).size()); }
  void emit(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, line_, std::string(text)});
  }

  /// Up to the next tag, less the white space that the tag removes.
  void text() {
    const bool starts_line =
        rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
    std::size_t at = rest_.find('{');
    while (at != kNowhere && rest_.substr(at + 1, 1).find_first_of("{%#") == kNowhere) {
      at = rest_.find('{', at + 1);
    }
    std::string_view kept = take(at);
    const std::string_view sign = rest_.empty() ? "+" : rest_.substr(2, 1);
    if (sign == "-") {
      kept = strip(kept, Ends::right);
    } else if (sign != "+" && !rest_.starts_with("{{")) {
      const std::size_t indent = kept.rfind('\n') + 1;
      if ((indent > 0 || starts_line) && strip(kept.substr(indent), Ends::left).empty()) {
        kept = kept.substr(0, indent);
      }
    }
    if (!kept.empty()) emit(Token::Kind::text, kept);
  }

  /// Takes `closer` if it comes next, and the white space that it removes.
  bool close(std::string_view closer) {
    const bool is_block = closer != "}}";
    if (skip(concat('-', closer))) {
      skip_space();
    } else if (skip(closer)) {
      if (is_block) skip("\n");
    } else {
      return is_block && skip(concat('+', closer));
    }
    return true;
  }

  void comment() {
    if (rest_.find("#}") == kNowhere) fail_at(line_, "a comment is never closed");
    while (!close("#}")) take(1);
  }

  void tag(std::string_view opener, std::string_view closer) {
    emit(Token::Kind::word, opener);
    const int first_line = line_;
    int open_braces = 0;  // `}}` may close two dicts.
    for (skip_space(); open_braces > 0 || !close(closer); skip_space()) {
      if (rest_.empty()) fail_at(first_line, "'", opener, "' is never closed");
      open_braces += (rest_[0] == '{') - (rest_[0] == '}');
      token();
    }
    tokens_.push_back({Token::Kind::word, tokens_.back().line, std::string(closer)});
  }

  void token() {
    const char first = rest_[0];
    if (first == '"' || first == '\'') return string();
    if (is_digit(first)) return number();
    std::size_t size = first_characters(rest_, 1).size();
    if (starts_name(first)) {
      while (size < rest_.size() && (starts_name(rest_[size]) || is_digit(rest_[size]))) ++size;
    }
    for (const char* pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest_.starts_with(pair)) size = 2;
    }
    emit(Token::Kind::word, take(size));
  }

  /// The parser reads its value. After a dot it is an index, as in `rows.0.1`, with no fraction.
  void number() {
    const auto is_digit_at = [&](std::size_t at) {
      return at < rest_.size() && is_digit(rest_[at]);
    };
    const auto end_of_digits = [&](std::size_t at) {
      return std::min(rest_.find_first_not_of("0123456789_", at), rest_.size());
    };
    const auto is_at = [&](std::size_t at, std::string_view bytes) {
      return rest_.substr(at, 1).find_first_of(bytes) == 0;
    };
    std::size_t size = end_of_digits(0);
    if (source_[source_.size() - rest_.size() - 1] != '.') {
      if (is_at(size, ".") && is_digit_at(size + 1)) size = end_of_digits(size + 1);
      if (is_at(size, "eE")) {
        const std::size_t exponent = size + (is_at(size + 1, "+-") ? 2 : 1);
        if (is_digit_at(exponent)) size = end_of_digits(exponent);
      }
    }
    emit(Token::Kind::number, take(size));
  }

  void string() {
    Token token{Token::Kind::string, line_, ""};
    for (const std::string_view quote = take(1); !skip(quote);) {
      if (rest_.empty()) fail_at(token.line, "a string is never closed");
      token.text += skip("\\") ? escape() : std::string(take(1));
    }
    tokens_.push_back(std::move(token));
  }

  /// What follows a backslash, by Python's rules.
  std::string escape() {
    constexpr std::string_view kLetters = "abfnrtv\\'\"", kMeanings = "\a\b\f\n\r\t\v\\'\"";
    const std::string_view letter = take(first_characters(rest_, 1).size());
    if (letter.empty() || letter == "\n") return "";
    if (const std::size_t at = kLetters.find(letter); at != kNowhere) return {kMeanings[at]};
    if (const std::size_t at = std::string_view("xuU").find(letter); at != kNowhere) {
      const std::ptrdiff_t wanted = std::ptrdiff_t{2} << at;
      const std::string digits(take(first_characters(rest_, wanted).size()));
      std::uint32_t code = 0;
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
      if (end - digits.data() != wanted || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
        fail_at(line_, "the escape '\\", letter, digits, "' is not a character");
      }
      return io::to_utf8(code);
    }
    if (letter.size() > 1 || letter == "N" || is_digit(letter[0])) {
      fail_at(line_, "the escape '\\", letter, "' is not supported");
    }
    return concat('\\', letter);
  }

  std::string_view source_, rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

bool starts_name(char first) {
  return first == '_' || (first >= 'a' && first <= 'z') || (first >= 'A' && first <= 'Z');
}

std::vector<Token> tokenize(std::string_view source) {
  require(source.size() <= kMaxSourceBytes, "the chat template has ", source.size(),
          " bytes, and the limit is ", kMaxSourceBytes);
  return Lexer(normalize_newlines(source)).run();
}

}  // namespace flashmoon::text::jinja
