// Text that is given on the command line or in a file.
#pragma once

#include "commands.h"

namespace flashmoon::cli {

/// The most that a prompt file or a line of piped input may hold.
inline constexpr std::size_t kMaxPromptBytes = 64 << 20;

struct TextArguments {
  std::optional<std::string> text;
  std::optional<std::filesystem::path> file;

  /// Gives the option of the file.
  CLI::Option* add_to(CLI::App& command, const std::string& name);
  /// The exact bytes of the file, or without one of the argument. Throws if they are not UTF-8, or
  /// if the file has more than `most`.
  std::string read(std::size_t most = std::size_t{1} << 30) const;
};

/// Throws if it has more than `most` bytes.
std::string read_file(const std::filesystem::path& path, std::size_t most);

/// Throws if the bytes start as UTF-16 or UTF-32 does, with a byte order mark or without.
void refuse_wide_text(std::string_view bytes, std::string_view name);

/// Throws an Error that says where the bytes stop being UTF-8, and what they may be instead.
void check_encoding(std::string_view bytes, std::string_view name);

/// As people mean it: without a byte order mark, and with LF line ends.
std::string as_typed(std::string text);

}  // namespace flashmoon::cli
