// The one reader of calls, for all syntaxes. A call begins once its head has named a known tool;
// until then its text is held back, and it is content if the head goes wrong.
#include "completion/tool_syntax.h"

#include <algorithm>
#include <utility>

#include "completion/syntaxes/pattern.h"

namespace flashmoon::completion {
namespace {

class AnswerReader final : public CallReader {
 public:
  AnswerReader(const ToolSyntax& syntax, std::span<const Tool> tools, AnswerListener& listener)
      : syntax_(syntax), tools_(tools), listener_(listener), tails_read_(syntax.tails.size()) {
    for (const std::string_view head : syntax.heads) {
      heads_.push_back(concat(' ', syntax.opening, ' ', head));
      if (syntax.may_be_bare) bare_heads_.push_back(concat(' ', head));
    }
  }

  void push(std::string_view text) override {
    held_ += text;
    read(false);
  }
  void finish() override { read(true); }

 private:
  void read(bool is_last) {
    std::string_view text = held_;
    while (step(text, is_last)) {
    }
    held_.erase(0, held_.size() - text.size());
    hand_over();
  }

  /// False if there is nothing to do until more text comes.
  bool step(std::string_view& text, bool is_last) {
    if (arguments_ && arguments_->has_ended()) arguments_.reset();
    if (arguments_) return arguments_->step(text, is_last, json_);
    if (text.empty()) return false;
    return tails_read_ < syntax_.tails.size() ? skip_tail(text, is_last) : seek_call(text, is_last);
  }

  bool skip_tail(std::string_view& text, bool is_last) {
    const Match tail = match(syntax_.tails[tails_read_], text, is_last);
    if (tail.is_undecided()) return false;
    text.remove_prefix(tail.bytes);
    ++tails_read_;
    return true;
  }

  bool seek_call(std::string_view& text, bool is_last) {
    for (const auto heads : {std::span(heads_), std::span(bare_heads_)}) {
      if (follows_content_ && heads.data() == bare_heads_.data()) break;
      for (const std::string& pattern : heads) {
        const Match head = match(pattern, text, is_last);
        if (head.is_undecided()) return false;
        const auto tool = head ? std::ranges::find(tools_, head.name, &Tool::name) : tools_.end();
        if (tool == tools_.end()) continue;
        text.remove_prefix(head.bytes - (pattern.ends_with('{') ? 1 : 0));
        begin_call(*tool);
        return true;
      }
    }
    const bool is_space = std::string_view(" \t\r\n").find(text[0]) != std::string_view::npos;
    if (!is_space || follows_content_ || !has_called_) content_ += text[0];
    follows_content_ |= !is_space;
    text.remove_prefix(1);
    return true;
  }

  void begin_call(const Tool& tool) {
    hand_over();
    listener_.on_call(tool.name);
    arguments_ = syntax_.arguments_of(tool);
    tails_read_ = 0;
    has_called_ = true;
    follows_content_ = false;
  }

  void hand_over() {
    if (!json_.empty()) listener_.on_arguments(std::exchange(json_, {}));
    if (!content_.empty()) listener_.on_content(std::exchange(content_, {}));
  }

  const ToolSyntax& syntax_;
  std::span<const Tool> tools_;
  AnswerListener& listener_;
  std::vector<std::string> heads_;
  std::vector<std::string> bare_heads_;

  std::string held_;
  /// What the listener is yet to get.
  std::string json_;
  std::string content_;
  /// Null outside a call's arguments.
  std::unique_ptr<ArgumentReader> arguments_;
  std::size_t tails_read_;
  bool has_called_ = false;
  /// Since the start or the latest call, apart from white space.
  bool follows_content_ = false;
};

}  // namespace

std::unique_ptr<CallReader> ToolSyntax::reader(std::span<const Tool> tools,
                                               AnswerListener& listener) const {
  return std::make_unique<AnswerReader>(*this, tools, listener);
}

}  // namespace flashmoon::completion
