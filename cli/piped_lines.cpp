// Lines that end in LF, CR LF or CR.
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "core/message.h"
#include "line_source.h"
#include "os/os.h"
#include "text_arguments.h"

namespace flashmoon::cli {
namespace {

constexpr std::size_t kTerminalLineBytes = 4095;

/// Its failures are no Errors, since no line can be read after them.
class PipedLines final : public LineSource {
 public:
  std::optional<Line> read(const char* /*prompt*/) override {
    const std::string name = concat("line ", ++lines_, " of standard input");
    std::string bytes;
    int byte = next_byte();
    if (std::exchange(after_cr_, false) && byte == '\n') byte = next_byte();
    if (byte == EOF) return std::nullopt;
    for (; byte != EOF && byte != '\n' && byte != '\r'; byte = next_byte()) {
      if (bytes.size() == kMaxPromptBytes) {
        throw std::length_error(
            concat(name, " has more than the limit of ", kMaxPromptBytes, " bytes"));
      }
      bytes += static_cast<char>(byte);
    }
    // To look for its LF now would wait for a writer that waits for the reply.
    after_cr_ = byte == '\r';
    if (lines_ == 1) stop_at_wide_text(bytes);
    // Only when the output is redirected. Linux has then dropped the rest of such a line.
    require(bytes.size() != kTerminalLineBytes || !os::is_terminal(stdin), "the terminal cut ",
            name, " at ", kTerminalLineBytes,
            " bytes; pipe the text in, or leave the output on the terminal");
    check_encoding(bytes, name);
    return Line{as_typed(std::move(bytes))};
  }

 private:
  static int next_byte() {
    const int byte = std::getchar();
    if (byte == EOF && std::ferror(stdin) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot read standard input");
    }
    return byte;
  }

  static void stop_at_wide_text(std::string_view start) {
    try {
      refuse_wide_text(start, "standard input");
    } catch (const Error& error) {
      throw std::invalid_argument(error.what());
    }
  }

  std::int64_t lines_ = 0;
  bool after_cr_ = false;
};

}  // namespace

std::unique_ptr<LineSource> piped_lines() { return std::make_unique<PipedLines>(); }

}  // namespace flashmoon::cli
