#include "prompt.h"

#include <clocale>
#include <cstdlib>
#include <iostream>

#include "os/os.h"
#include "terminal.h"
#include "text_arguments.h"

#ifdef FLASHMOON_LIBEDIT
#include <histedit.h>
#endif

namespace flashmoon::cli {
namespace {

/// Commands typed ahead during a reply arrive together, as a paste does, but are not one message.
bool stands_alone(std::string_view line) {
  const std::string_view word = line.substr(0, line.find(' '));
  return word.size() > 1 && word[0] == '/' && word != "/system" &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1) == std::string_view::npos;
}

}  // namespace

#ifdef FLASHMOON_LIBEDIT
class Prompt::Editor {
 public:
  Editor() {
    // libedit drops every character that the locale lacks, and the model takes UTF-8.
    if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
    line_.reset(el_init("flashmoon", stdin, stdout, stderr));
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, 1000);
    el_set(line_.get(), EL_EDITOR, "emacs");
    el_set(line_.get(), EL_SIGNAL, 1);
    el_set(line_.get(), EL_HIST, history, history_.get());
    el_set(line_.get(), EL_CLIENTDATA, this);
    el_set(line_.get(), EL_PROMPT, &Editor::prompt_of);
    el_set(line_.get(), EL_BIND, "^I", "ed-insert", nullptr);
    el_set(line_.get(), EL_BIND, "\\e[1;5D", "ed-prev-word", nullptr);
    el_set(line_.get(), EL_BIND, "\\e[1;5C", "em-next-word", nullptr);
  }

  std::optional<std::string> read(const char* prompt) {
    prompt_ = prompt;
    int count = 0;
    const char* text = el_gets(line_.get(), &count);
    if (text == nullptr || count <= 0) return std::nullopt;
    std::string line = text;
    if (line.ends_with('\n')) line.pop_back();
    HistEvent event;
    if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
    return line;
  }

 private:
  static const char* prompt_of(EditLine* line) {
    Editor* editor = nullptr;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor->prompt_;
  }

  std::unique_ptr<History, decltype(&history_end)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> line_{nullptr, el_end};
  const char* prompt_ = "";
};
#else
class Prompt::Editor {
 public:
  std::optional<std::string> read(const char* prompt) {
    std::cout << prompt << std::flush;
    std::cin.clear();
    std::string line;
    return std::getline(std::cin, line) ? std::optional(line) : std::nullopt;
  }
};
#endif

Prompt::Prompt() : interactive_(os::is_terminal(stdin) && os::is_terminal(stdout)) {
  if (interactive_) editor_ = std::make_unique<Editor>();
}

Prompt::~Prompt() = default;

std::optional<std::string> Prompt::read_line(const char* prompt) {
  if (editor_) return editor_->read(prompt);
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  line = as_typed(line + '\n');
  line.pop_back();
  return line;
}

std::optional<std::string> Prompt::read() {
  // Nobody types the next line this soon after Enter.
  constexpr std::chrono::milliseconds kPasteGap{30};
  std::optional<InterruptGuard> guard;
  if (interactive_) guard.emplace();
  std::optional<std::string> message;
  while (std::optional<std::string> line = read_line(message ? "  " : "> ")) {
    if (!message && stands_alone(*line)) return line;
    const bool pasted = interactive_ && os::input_arrives(kPasteGap);
    const bool continued = !pasted && line->ends_with('\\');
    message =
        (message ? *message + '\n' : "") + line->substr(0, line->size() - (continued ? 1 : 0));
    if (!pasted && !continued) return message;
  }
  if (interactive_) std::puts("");
  return guard && InterruptGuard::interrupted() ? "" : message;
}

}  // namespace flashmoon::cli
