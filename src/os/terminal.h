// A POSIX terminal on standard input and output, for a program that reads it key by key.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace flashmoon::os {

/// While one lives, the terminal is asked to mark pastes, and the program may change its modes. It
/// gets its own state back however the program ends, and for as long as Ctrl-Z has stopped it.
class BorrowedTerminal {
 public:
  BorrowedTerminal();
  BorrowedTerminal(const BorrowedTerminal&) = delete;
  BorrowedTerminal& operator=(const BorrowedTerminal&) = delete;
  ~BorrowedTerminal();

  /// Whether the program has been stopped and continued since the last call.
  static bool was_resumed();
};

/// Some bytes of standard input: "" if the time or a signal comes first, and nullopt at its end.
std::optional<std::string> read_input(std::chrono::milliseconds within);

}  // namespace flashmoon::os
