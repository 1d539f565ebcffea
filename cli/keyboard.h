// Sorts what a terminal sends into keys, pasted text and line ends.
#pragma once

#include <string_view>

#include "line_source.h"

namespace flashmoon::cli {

struct Stroke {
  enum class Kind : std::uint8_t {
    byte,      ///< Of a key, which may be a command to the editor.
    paste,     ///< Text within one line, of which nothing is a command.
    line_end,  ///< CR, LF, or both.
    idle,      ///< Nothing came for a moment.
    none,      ///< The input has ended, or Ctrl-C has discarded it.
  };

  Kind kind;
  std::string bytes{};
  LineEnd end = LineEnd::enter;
};

class Keyboard {
 public:
  /// Keeps what has arrived for `next`, without waiting.
  void collect();

  Stroke next();

 private:
  std::string_view unread() const { return std::string_view(received_).substr(taken_); }
  bool receive(std::chrono::milliseconds within);
  /// Waits as long as the rest of a paste or of a key's sequence might take.
  bool receive_rest();
  bool has_more() { return !unread().empty() || receive_rest(); }
  bool comes_next(std::string_view mark);
  std::string take(std::size_t count);
  Stroke take_pasted_text();
  Stroke take_line_end();

  std::string received_;
  std::size_t taken_ = 0;
  bool ended_ = false;
  bool between_marks_ = false;
  /// Whether there has been a marked paste since the last Enter, so that speed need not decide.
  bool saw_marks_ = false;
  /// Whether there has been a pause since the last line end.
  bool paused_ = true;
};

}  // namespace flashmoon::cli
