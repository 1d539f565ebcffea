#include "terminal.h"

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

#include "core/message.h"
#include "io/utf8.h"
#include "os/os.h"

namespace flashmoon::cli {
namespace {

volatile std::sig_atomic_t interrupt_flag = 0;
void (*unguarded_handler)(int) = nullptr;
bool status_shown = false;

void on_interrupt(int /*signal*/) {
  interrupt_flag = 1;
  std::signal(SIGINT, unguarded_handler);
}

void write(std::FILE* stream, std::string_view text, bool dim) {
  show_status("");
  const std::string styled = dim ? "\x1b[2m" + std::string(text) + "\x1b[0m" : std::string(text);
  std::fwrite(styled.data(), 1, styled.size(), stream);
  if (stream == stdout) flush_output();
}

}  // namespace

std::string printable(std::string_view bytes) {
  // Some terminals take a stray byte for a control. The space ends an unfinished character.
  std::string padded = std::string(bytes) + ' ';
  std::string text = io::take_characters(padded);
  text.pop_back();
  std::string safe;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are controls too.
    const bool c1 = byte == 0xc2 && static_cast<unsigned char>(text[i + 1]) < 0xa0;
    if (c1) ++i;
    if (c1 || byte == 0x7f || (byte < 0x20 && byte != '\n' && byte != '\t')) {
      safe += io::kReplacementCharacter;
    } else {
      safe += text[i];
    }
  }
  return safe;
}

void print_aside(std::string_view text) { write(stderr, printable(text), os::is_terminal(stderr)); }

void note(std::string_view text) {
  print_aside(text);
  std::fputc('\n', stderr);
}

void complain(std::string_view message) {
  write(stderr, concat("flashmoon: ", printable(message), '\n'), false);
}

void show_status(std::string_view text) {
  if ((text.empty() && !status_shown) || !os::is_terminal(stderr)) return;
  std::fputs(concat("\r\x1b[2m", text, "\x1b[0m\x1b[K").c_str(), stderr);
  status_shown = !text.empty();
}

void show_reading(std::int64_t read, std::int64_t total) {
  constexpr std::int64_t kShortPrompt = 256;
  const bool shown = read < total && (status_shown || total - read > kShortPrompt);
  show_status(shown ? concat("Reading: ", read, " of ", total, " tokens") : "");
}

void flush_output() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return;
  throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
}

void print_reply(std::string_view text, bool dim) {
  if (!os::is_terminal(stdout)) return write(stdout, text, false);
  std::string shown(text);
  std::erase(shown, '\r');
  write(stdout, printable(shown), dim);
}

InterruptGuard::InterruptGuard() {
  interrupt_flag = 0;
  unguarded_handler = std::signal(SIGINT, on_interrupt);
}

InterruptGuard::~InterruptGuard() { std::signal(SIGINT, unguarded_handler); }

bool InterruptGuard::interrupted() { return interrupt_flag != 0; }

DownloadProgress download_bar() {
  using Clock = std::chrono::steady_clock;
  return [current = std::string(), finished = false, drawn = Clock::time_point()](
             std::string_view file, std::int64_t done, std::int64_t total) mutable {
    if (total == 0 || (finished && file == current)) return;
    const bool fresh = std::exchange(current, file) != file;
    finished = done == total;
    const std::string name = printable(file);
    const double megabytes = static_cast<double>(total) * 1e-6;
    if (!os::is_terminal(stderr)) {
      if (fresh) std::fprintf(stderr, "Downloading %s (%.1f MB)\n", name.c_str(), megabytes);
    } else if (finished || Clock::now() - drawn > std::chrono::milliseconds(100)) {
      drawn = Clock::now();
      constexpr int kWidth = 24;
      const double share = static_cast<double>(done) / static_cast<double>(total);
      const std::string bar(static_cast<std::size_t>(share * kWidth), '#');
      std::array<char, 128> line{};
      std::snprintf(line.data(), line.size(), "%-28.28s [%-*s] %7.1f / %.1f MB", name.c_str(),
                    kWidth, bar.c_str(), share * megabytes, megabytes);
      (finished ? note : show_status)(line.data());
    }
  };
}

}  // namespace flashmoon::cli
