// Text that is given on the command line or in a file.
#pragma once

#include "commands.h"

namespace flashmoon::cli {

struct TextArguments {
  std::optional<std::string> text;
  std::optional<std::filesystem::path> file;

  void add_to(CLI::App& command, const std::string& name);
  /// The exact bytes. Throws if a file has more than `most`.
  std::string read(std::size_t most = std::size_t{1} << 30) const;
};

/// As people mean it: without a byte order mark, and with LF line ends.
std::string as_typed(std::string text);

}  // namespace flashmoon::cli
