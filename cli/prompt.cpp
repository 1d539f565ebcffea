#include "prompt.h"

#include "os/os.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

/// Commands typed ahead during a reply arrive together, as a paste does, but are not one message.
bool stands_alone(std::string_view line) {
  const std::string_view word = line.substr(0, line.find(' '));
  return word.size() > 1 && word[0] == '/' && word != "/system" &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1) == std::string_view::npos;
}

}  // namespace

Prompt::Prompt()
    : interactive_(os::is_terminal(stdin) && os::is_terminal(stdout)),
      lines_(interactive_ ? edited_lines() : piped_lines()) {}

std::optional<std::string> Prompt::read() {
  std::optional<std::string> message = join_lines();
  if (message) lines_->remember(*message);
  return message;
}

std::optional<std::string> Prompt::join_lines() {
  std::optional<InterruptGuard> guard;
  if (interactive_) guard.emplace();
  std::optional<std::string> message;
  bool in_paste = false;
  while (std::optional<Line> line = lines_->read(message ? "  " : "> ")) {
    if (guard && InterruptGuard::interrupted()) break;
    auto& [text, end] = *line;
    if (!message && end != LineEnd::pasted && stands_alone(text)) return text;
    const bool pasted =
        end == LineEnd::pasted || end == LineEnd::followed || (end == LineEnd::hurried && in_paste);
    // The Enter after a paste's last line end adds no line.
    if (in_paste && !pasted && text.empty()) return message;
    const bool continued = !pasted && text.ends_with('\\');
    if (continued) text.pop_back();
    if (message) {
      message->append('\n' + text);
    } else {
      message = text;
    }
    if (!pasted && !continued) return message;
    in_paste = pasted;
  }
  if (interactive_) std::puts("");
  return guard && InterruptGuard::interrupted() ? "" : message;
}

}  // namespace flashmoon::cli
