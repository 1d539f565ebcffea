// All that needs Unicode's tables. In JavaScript the host's `normalize` and web/src/regex do the
// work. Every text here is valid UTF-8.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace flashmoon::text {

std::string to_nfc(std::string_view text);

/// Receives a part of the text that was passed with it.
using TextVisitor = std::function<void(std::string_view)>;

/// Immutable, and safe to use from several threads.
class Regex {
 public:
  /// The pattern keeps to the syntax that PCRE2 and JavaScript share: see pattern.h.
  explicit Regex(std::string_view pattern);

  /// Visits the matches from left to right, and moves on one character after an empty one. It
  /// throws an Error rather than do more than a fixed amount of work for each byte.
  void for_each_match(std::string_view text, const TextVisitor& visit) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace flashmoon::text
