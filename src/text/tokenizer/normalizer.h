// Rewrites a text before it is cut into words.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/setting.h"

namespace flashmoon::text {

/// Puts one string in the place of another, wherever that occurs.
struct Replacement {
  std::string from;  ///< Not empty.
  std::string to;

  /// Of a normalizer's or a decoder's Replace step.
  static Replacement read(const Setting& step);
  std::string apply(std::string_view text) const;
};

/// Any NFC, Prepend and Replace steps.
class Normalizer {
 public:
  explicit Normalizer(const Setting& normalizer);

  /// The result is the text itself, or lies in `storage`.
  std::string_view apply(std::string_view text, std::string& storage) const;

 private:
  struct Step {
    enum class Kind : std::uint8_t { nfc, prepend, replace };
    Kind kind;
    Replacement strings;  // Prepend has only `to`.
  };

  std::vector<Step> steps_;
};

}  // namespace flashmoon::text
