// The terminal's side of the commands: output, progress and Ctrl-C.
#pragma once

#include <string>
#include <string_view>

#include "flashmoon/hub.h"

namespace flashmoon::cli {

/// Replaces invalid UTF-8 and control characters, but for newline and tab, with U+FFFD, so that
/// text from a file or a model cannot drive the terminal.
std::string printable(std::string_view bytes);

/// A line on stderr: dim on a terminal, and never mixed into the results on stdout.
void note(std::string_view text);

/// Writes a reply's text to stdout at once. A terminal gets it printable, and dim if asked.
void print_reply(std::string_view text, bool dim);

/// While one lives, Ctrl-C sets a flag rather than ending the program; a second Ctrl-C still does.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

  static bool interrupted();
};

/// A bar on stderr; without a terminal, a line for each file.
DownloadProgress download_bar();

}  // namespace flashmoon::cli
