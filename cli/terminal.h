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

/// An error's line on stderr.
void complain(std::string_view message);

/// If stderr is a terminal, a line there that the next status, note or reply replaces.
void show_status(std::string_view text);

/// The status of a long prompt, for `GenerateOptions::on_prompt`.
void show_reading(std::int64_t read, std::int64_t total);

/// Throws if stdout has failed. That is no Error, after which a chat would go on.
void flush_output();

/// Writes a reply's text to stdout at once. A terminal gets it printable, and dim if asked.
void print_reply(std::string_view text, bool dim);

/// Writes a reply's text to stderr, as a note but without a line end.
void print_aside(std::string_view text);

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
