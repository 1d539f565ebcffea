#include "text_arguments.h"

#include <cerrno>
#include <fstream>
#include <iostream>

#include "core/message.h"
#include "io/utf8.h"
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
  // std::cin takes a failure for the end, but leaves it on record in stdin.
  require(stream.eof() && std::ferror(stdin) == 0, "cannot read ", name, ": ",
          std::generic_category().message(errno));
  return bytes;
}

}  // namespace

std::string read_file(const std::filesystem::path& path, std::size_t most) {
  const std::string name = os::display(path);
  require(!std::filesystem::is_directory(path), "cannot read ", name, ": it is a folder");
  std::ifstream stream(path, std::ios::binary);
  if (!stream) fail("cannot read ", name, ": ", std::generic_category().message(errno));
  std::error_code unknown;
  const std::uintmax_t size = std::filesystem::file_size(path, unknown);
  require(unknown || size <= most, name, " has ", size, " bytes, but the limit is ", most);
  return read_stream(stream, name, most);
}

CLI::Option* TextArguments::add_to(CLI::App& command, const std::string& name) {
  command.add_option_function<std::string>(
      name, [this](const std::string& value) { text = value; }, "The text");
  return command
      .add_option("--file", file, "Take the text from this UTF-8 file; - is standard input")
      ->type_name("FILE");
}

std::string TextArguments::read(std::size_t most) const {
  require(file || text, "give the text as an argument or with --file");
  if (!file) {
    check_encoding(*text, "the argument");
    return *text;
  }
  const bool piped = *file == "-";
  const std::string name = piped ? "standard input" : os::display(*file);
  std::string bytes = piped ? read_stream(std::cin, name, most) : read_file(*file, most);
  check_encoding(bytes, name);
  return bytes;
}

void refuse_wide_text(std::string_view bytes, std::string_view name) {
  // Without a mark, Latin letters give it away: x is any byte but 0.
  std::string zeros;
  for (const char byte : bytes.substr(0, 4)) zeros += byte == 0 ? '0' : 'x';
  const bool marked = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  const bool utf32 = (marked && zeros == "xx00") || (zeros == "00xx" && bytes[2] == '\xFE');
  require(!marked && !utf32 && zeros != "x0x0" && zeros != "0x0x", name, " is ",
          utf32 ? "UTF-32" : "UTF-16", "; save it as UTF-8");
}

void check_encoding(std::string_view bytes, std::string_view name) {
  try {
    io::require_utf8(bytes, name);
  } catch (const Error& error) {
    refuse_wide_text(bytes, name);
    fail(error.what(), ". It may be Latin-1 or Windows-1252; save it as UTF-8");
  }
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
