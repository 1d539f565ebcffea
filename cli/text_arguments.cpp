#include "text_arguments.h"

#include <fstream>
#include <iostream>

#include "core/message.h"
#include "os/os.h"

namespace flashmoon::cli {
namespace {

/// A pipe does not tell its size beforehand.
std::string read_stream(std::istream& stream, const std::string& name, std::size_t most) {
  std::string bytes;
  for (std::array<char, 1 << 16> piece{}; stream;) {
    stream.read(piece.data(), piece.size());
    const auto count = static_cast<std::size_t>(stream.gcount());
    require(bytes.size() + count <= most, name, " has more than the limit of ", most, " bytes");
    bytes.append(piece.data(), count);
  }
  require(stream.eof(), "cannot read ", name);
  return bytes;
}

}  // namespace

void TextArguments::add_to(CLI::App& command, const std::string& name) {
  CLI::Option* given = command.add_option_function<std::string>(
      name, [this](const std::string& value) { text = value; }, "The text");
  command.add_option("--file", file, "Take the text from this UTF-8 file; - is standard input")
      ->type_name("FILE")
      ->excludes(given);
}

std::string TextArguments::read(std::size_t most) const {
  if (text) return *text;
  require(file.has_value(), "give the text as an argument or with --file");
  if (*file == "-") return read_stream(std::cin, "standard input", most);
  const std::string name = os::display(*file);
  require(!std::filesystem::is_directory(*file), "cannot read ", name, ": it is a folder");
  std::ifstream stream(*file, std::ios::binary);
  if (!stream) fail("cannot read ", name, ": ", std::generic_category().message(errno));
  std::error_code unknown;
  const std::uintmax_t size = std::filesystem::file_size(*file, unknown);
  require(unknown || size <= most, name, " has ", size, " bytes, but the limit is ", most);
  return read_stream(stream, name, most);
}

std::string as_typed(std::string text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::string typed;
  typed.reserve(text.size());
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    typed += text[i] == '\r' ? '\n' : text[i];
  }
  return typed;
}

}  // namespace flashmoon::cli
