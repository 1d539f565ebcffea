// Reads the user's messages, with line editing on a terminal.
#pragma once

#include "line_source.h"

namespace flashmoon::cli {

class Prompt {
 public:
  Prompt();

  bool interactive() const { return interactive_; }

  /// Empty at the end of the input. A message goes on past a line that ends in a backslash, and on
  /// a terminal past pasted line ends. Ctrl-C abandons it, and gives an empty message.
  std::optional<std::string> read();

  /// Keeps what is typed or pasted during a reply, for the next `read`.
  void collect_keys() { lines_->collect_keys(); }

 private:
  std::optional<std::string> join_lines();

  bool interactive_;
  std::unique_ptr<LineSource> lines_;
};

}  // namespace flashmoon::cli
