// Cuts text into the words that BPE encodes one by one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/setting.h"
#include "text/tokenizer/unicode.h"

namespace flashmoon::text {

/// Which pieces of a text get a space before them, unless they have one.
enum class Prefix : std::uint8_t { never, first, always };

/// What the Metaspace pre-tokenizer and decoder share.
struct Metaspace {
  explicit Metaspace(const Setting& step);

  std::string mark;  ///< The character that stands for a space.
  Prefix prefix;
};

/// Any Split and Digits steps, among them perhaps one Metaspace, and then perhaps one ByteLevel.
class PreTokenizer {
 public:
  explicit PreTokenizer(const Setting& pre_tokenizer);

  /// If so, words come out as bytes, not yet spelled.
  bool is_byte_level() const { return is_byte_level_; }

  /// `is_first` says that nothing came before the text, not even an added token. No word is empty.
  void for_each_word(std::string_view text, bool is_first, const TextVisitor& visit) const {
    rewrite(0, text, is_first, visit);
  }

 private:
  /// What becomes of a match.
  enum class Behavior : std::uint8_t { isolated, removed, with_previous, with_next, contiguous };

  /// Respells the spaces of each piece from the step before, and then cuts it at its matches.
  struct Step {
    std::string space = " ";
    Prefix prefix = Prefix::never;
    std::optional<Regex> regex{};
    std::string literal{};  // Sought if there is no regex, unless it is empty.
    Behavior behavior = Behavior::isolated;
    bool invert = false;

    void for_each_match(std::string_view piece, const TextVisitor& visit) const;
    bool joins(bool after_match, bool is_match) const;
  };

  static Step read_step(const Setting& step);
  static Step read_split(const Setting& step);
  void rewrite(std::size_t step, std::string_view piece, bool is_first,
               const TextVisitor& visit) const;
  void cut(std::size_t step, std::string_view piece, bool is_first, const TextVisitor& visit) const;

  std::vector<Step> steps_;
  bool is_byte_level_ = false;
};

}  // namespace flashmoon::text
