#include "terminal.h"

#include <chrono>
#include <csignal>
#include <cstdio>
#include <utility>

#include "io/utf8.h"
#include "os/os.h"

namespace flashmoon::cli {
namespace {

volatile std::sig_atomic_t interrupt_flag = 0;

void on_interrupt(int /*signal*/) {
  interrupt_flag = 1;
  std::signal(SIGINT, SIG_DFL);
}

void write(std::FILE* stream, std::string_view text, bool dim) {
  const std::string styled = dim ? "\x1b[2m" + std::string(text) + "\x1b[0m" : std::string(text);
  std::fwrite(styled.data(), 1, styled.size(), stream);
  std::fflush(stream);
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

void note(std::string_view text) {
  write(stderr, printable(text), os::is_terminal(stderr));
  std::fputc('\n', stderr);
}

void print_reply(std::string_view text, bool dim) {
  if (!os::is_terminal(stdout)) return write(stdout, text, false);
  std::string shown(text);
  std::erase(shown, '\r');
  write(stdout, printable(shown), dim);
}

InterruptGuard::InterruptGuard() {
  interrupt_flag = 0;
  std::signal(SIGINT, on_interrupt);
}

InterruptGuard::~InterruptGuard() { std::signal(SIGINT, SIG_DFL); }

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
      std::fprintf(stderr, "\r%-28.28s [%-*s] %7.1f / %.1f MB%s", name.c_str(), kWidth, bar.c_str(),
                   share * megabytes, megabytes, finished ? "\n" : "");
    }
  };
}

}  // namespace flashmoon::cli
