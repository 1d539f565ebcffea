// Each family marks its thoughts with tokens of its own. A reply's text has <think> and </think> in
// their place, so that hosts know only those, and a template gets the family's own back.
#pragma once

#include <string>
#include <string_view>

#include "flashmoon/tokenizer.h"

namespace flashmoon::llm {

inline constexpr std::string_view kThoughtStart = "<think>";
inline constexpr std::string_view kThoughtEnd = "</think>";

/// Views of a reply's text.
struct PartedReply {
  std::optional<std::string_view> thought;
  std::string_view answer;
};

struct ThoughtMarkers {
  std::string_view start;
  /// Plain text that follows `start`, and is no part of the thought.
  std::string_view label;
  std::string_view end;
  /// `end` with the white space that models write around it. It closes a thought that was cut
  /// short.
  std::string_view early_end;
  /// The white space that they write before a thought's first word.
  std::string_view lead;

  /// The first known pair of which the tokenizer has both, or else <think>'s.
  static const ThoughtMarkers& of(const Tokenizer& tokenizer);
  /// That pair's `start`, or nothing if the tokenizer has no pair.
  static std::string_view start_in(const Tokenizer& tokenizer);
  /// Null if no pair starts so.
  static const ThoughtMarkers* starting_with(std::string_view start);

  /// A thought from a reply's text as the model wrote it, and closed: a template would take an open
  /// one for the answer.
  std::string for_template(std::string_view thought) const;

  /// Takes the thought that opens a Chat's reply apart from its answer, and puts them together
  /// again. That gives the same text, if the thought had its start and the usual white space.
  PartedReply part(std::string_view reply) const;
  std::string join(std::string_view thought, std::string_view answer) const;
};

/// Follows a reply's tokens in and out of its thoughts.
struct ThoughtTracker {
  /// Absent if the tokenizer lacks them.
  std::optional<Token> start, end;
  bool is_open = false;

  ThoughtTracker(const Tokenizer& tokenizer, std::span<const Token> prompt);

  /// Whether this next token belongs to a thought, as its markers do.
  bool push(Token token);
};

}  // namespace flashmoon::llm
