#include "keyboard.h"

#include <utility>

#include "os/terminal.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kPasteStart = "\x1b[200~";
constexpr std::string_view kPasteEnd = "\x1b[201~";

}  // namespace

void Keyboard::collect() {
  while (receive(0ms)) {
  }
}

Stroke Keyboard::next() {
  while (!InterruptGuard::interrupted()) {
    if (!has_more()) {
      paused_ = true;
      if (!receive(250ms)) return {ended_ ? Stroke::Kind::none : Stroke::Kind::idle};
    }
    if (comes_next(kPasteStart)) {
      take(kPasteStart.size());
      between_marks_ = saw_marks_ = true;
    } else if (comes_next(kPasteEnd)) {
      take(kPasteEnd.size());
      between_marks_ = false;
    } else if (unread()[0] == '\r' || unread()[0] == '\n') {
      return take_line_end();
    } else {
      return between_marks_ ? take_pasted_text() : Stroke{Stroke::Kind::byte, take(1)};
    }
  }
  *this = {};
  return {Stroke::Kind::none};
}

bool Keyboard::receive(std::chrono::milliseconds within) {
  const std::optional<std::string> bytes = os::read_input(within);
  ended_ = !bytes;
  if (ended_ || bytes->empty()) return false;
  received_.erase(0, std::exchange(taken_, 0));
  received_ += *bytes;
  return true;
}

bool Keyboard::receive_rest() { return receive(between_marks_ ? 1000ms : kPasteGap); }

bool Keyboard::comes_next(std::string_view mark) {
  while (unread().size() < mark.size() && mark.starts_with(unread()) && receive_rest()) {
  }
  return unread().starts_with(mark);
}

std::string Keyboard::take(std::size_t count) {
  std::string bytes(unread().substr(0, count));
  taken_ += bytes.size();
  return bytes;
}

/// Up to a line end or a possible mark, so that no character is split.
Stroke Keyboard::take_pasted_text() {
  std::string text = take(1);
  do {
    text += take(unread().find_first_of("\r\n\x1b"));
  } while (unread().empty() && receive_rest());
  return {Stroke::Kind::paste, text};
}

Stroke Keyboard::take_line_end() {
  const bool cr = take(1) == "\r";
  bool more = has_more();
  if (more && cr && unread()[0] == '\n') {
    take(1);
    more = has_more();
  }
  const bool paused = std::exchange(paused_, false);
  LineEnd end = LineEnd::enter;
  if (between_marks_) {
    end = LineEnd::pasted;
  } else if (!std::exchange(saw_marks_, false)) {
    if (!paused) end = LineEnd::hurried;
    if (more && !comes_next(kPasteStart)) end = LineEnd::followed;
  }
  return {.kind = Stroke::Kind::line_end, .end = end};
}

}  // namespace flashmoon::cli
