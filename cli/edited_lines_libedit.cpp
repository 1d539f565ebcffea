// Line editing by libedit, which gets its keys from a Keyboard.
#include <histedit.h>

#include <clocale>
#include <cwchar>

#include "history.h"
#include "keyboard.h"
#include "os/terminal.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

/// Ctrl-], which libedit has no use for.
constexpr wchar_t kRedrawKey = 0x1d;

class LibeditLines final : public LineSource {
 public:
  LibeditLines() {
    // libedit drops every character that the locale lacks, and the model takes UTF-8.
    if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
    editor_.reset(el_init("flashmoon", stdin, stdout, stderr));
    EditLine* editor = editor_.get();
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, HistoryFile::kMostEntries);
    for (const std::string& entry : file_.read()) offer(printable(entry));
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, history_.get());
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_PROMPT, +[](EditLine* asking) { return owner_of(asking).prompt_; });
    el_set(
        editor, EL_GETCFN,
        +[](EditLine* asking, wchar_t* key) { return owner_of(asking).next_key(*key) ? 1 : 0; });
    el_set(editor, EL_BIND, "^I", "ed-insert", nullptr);
    el_set(editor, EL_BIND, "^]", "ed-redisplay", nullptr);
    el_set(editor, EL_BIND, "\\e[1;5D", "ed-prev-word", nullptr);
    el_set(editor, EL_BIND, "\\e[1;5C", "em-next-word", nullptr);
    // The modes while editing (-d) and between lines (-x). In its canonical mode a terminal cuts a
    // line at 4095 bytes, or fewer; with icrnl, CR LF would be two line ends.
    el_set(editor, EL_SETTY, "-d", "-icrnl", "-inlcr", nullptr);
    el_set(editor, EL_SETTY, "-x", "-icrnl", "-icanon", "-echo", "+noflsh", nullptr);
  }

  std::optional<Line> read(const char* prompt) override {
    prompt_ = prompt;
    end_ = LineEnd::enter;
    int count = 0;
    const char* text = el_gets(editor_.get(), &count);
    if (text == nullptr || count <= 0) return std::nullopt;
    Line line{text, end_};
    if (line.text.ends_with('\n')) line.text.pop_back();
    return line;
  }

  void remember(const std::string& entry) override {
    if (entry.empty() || entry == latest_) return;
    offer(entry);
    file_.append(entry);
  }

  void collect_keys() override { keyboard_.collect(); }

 private:
  static LibeditLines& owner_of(EditLine* editor) {
    LibeditLines* owner = nullptr;
    el_get(editor, EL_CLIENTDATA, &owner);
    return *owner;
  }

  void offer(std::string entry) {
    HistEvent event;
    history(history_.get(), &event, H_ENTER, entry.c_str());
    latest_ = std::move(entry);
  }

  /// False if there is none to come.
  bool next_key(wchar_t& key) {
    constexpr auto kUnfinished = static_cast<std::size_t>(-2);
    constexpr auto kInvalid = static_cast<std::size_t>(-1);
    for (std::mbstate_t decoder{};;) {
      const Stroke stroke = keyboard_.next();
      el_resize(editor_.get());
      switch (stroke.kind) {
        case Stroke::Kind::none: return false;
        case Stroke::Kind::idle:
          if (os::BorrowedTerminal::was_resumed()) el_set(editor_.get(), EL_REFRESH);
          break;
        case Stroke::Kind::paste:
          el_insertstr(editor_.get(), printable(stroke.bytes).c_str());
          key = kRedrawKey;
          return true;
        case Stroke::Kind::line_end:
          end_ = stroke.end;
          key = L'\n';
          return true;
        case Stroke::Kind::byte:
          const std::size_t size = std::mbrtowc(&key, stroke.bytes.data(), 1, &decoder);
          if (size == kInvalid) key = L'\uFFFD';
          if (size != kUnfinished) return true;
      }
    }
  }

  os::BorrowedTerminal terminal_;
  Keyboard keyboard_;
  HistoryFile file_;
  std::string latest_;
  std::unique_ptr<History, decltype(&history_end)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{nullptr, el_end};
  const char* prompt_ = "";
  LineEnd end_ = LineEnd::enter;
};

}  // namespace

std::unique_ptr<LineSource> edited_lines() { return std::make_unique<LibeditLines>(); }

}  // namespace flashmoon::cli
