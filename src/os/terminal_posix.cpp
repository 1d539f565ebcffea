#include <termios.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "os/os.h"
#include "os/terminal.h"

namespace flashmoon::os {
namespace {

/// Those that end or stop the program by default.
constexpr std::array kSignals{SIGABRT, SIGBUS,  SIGHUP,  SIGINT, SIGPIPE,
                              SIGQUIT, SIGSEGV, SIGTERM, SIGTSTP};

termios lent_modes;
bool takes_escapes = false;
std::atomic<bool> resumed = false;

void mark_pastes(bool on) {
  const std::string_view request = on ? "\x1b[?2004h" : "\x1b[?2004l";
  if (!takes_escapes) return;
  [[maybe_unused]] const ssize_t written = write(STDOUT_FILENO, request.data(), request.size());
}

void give_back() {
  // In the background the terminal is the shell's, and touching it would stop the program.
  if (const pid_t owner = tcgetpgrp(STDIN_FILENO); owner > 0 && owner != getpgrp()) return;
  mark_pastes(false);
  tcsetattr(STDIN_FILENO, TCSANOW, &lent_modes);
}

/// Lets the signal take its course, with the terminal as it was. Only a stop returns from that.
void on_signal(int number) {
  const int interrupted_errno = errno;
  termios modes{};
  tcgetattr(STDIN_FILENO, &modes);
  give_back();

  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, number);
  std::signal(number, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &blocked, nullptr);
  std::raise(number);

  std::signal(number, on_signal);
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  mark_pastes(true);
  resumed = true;
  errno = interrupted_errno;
}

/// A signal that is ignored, or has another handler, is left alone.
void replace_handlers(void (*from)(int), void (*to)(int)) {
  for (const int number : kSignals) {
    struct sigaction present{};
    if (sigaction(number, nullptr, &present) == 0 && present.sa_handler == from) {
      std::signal(number, to);
    }
  }
}

}  // namespace

BorrowedTerminal::BorrowedTerminal() {
  const char* kind = std::getenv("TERM");
  takes_escapes = kind == nullptr || std::string_view(kind) != "dumb";
  tcgetattr(STDIN_FILENO, &lent_modes);
  replace_handlers(SIG_DFL, on_signal);
  mark_pastes(true);
}

BorrowedTerminal::~BorrowedTerminal() {
  give_back();
  replace_handlers(on_signal, SIG_DFL);
}

bool BorrowedTerminal::was_resumed() { return resumed.exchange(false); }

std::optional<std::string> read_input(std::chrono::milliseconds within) {
  if (!input_arrives(within)) return "";
  std::array<char, 4096> bytes{};
  const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
  if (count > 0) return std::string(bytes.data(), count);
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return "";
  return std::nullopt;
}

}  // namespace flashmoon::os
