// Gemma 4. Keys have no quotes, and strings have a token for them and no escapes:
//
//     <|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>
//
// Under a grammar the arguments are JSON, whose strings are read too.
#include <utility>

#include "completion/syntaxes/json_arguments.h"
#include "completion/syntaxes/pattern.h"

namespace flashmoon::completion {
namespace {

constexpr std::string_view kGemmaQuote = R"(<|"|>)";

class GemmaArguments final : public ArgumentReader {
 public:
  bool has_ended() const override { return has_begun_ && closers_.empty(); }

  bool step(std::string_view& text, bool is_last, std::string& json) override {
    if (text.empty()) {
      if (is_last) end_word(json);
      return false;
    }
    has_begun_ = true;
    if (quoting_ == Quoting::json) {
      read_json_string(text[0], json);
      text.remove_prefix(1);
      return true;
    }
    const Match quote = match(kGemmaQuote, text, is_last);
    if (quote.is_undecided()) return false;
    if (quote) {
      end_word(json);
      json += '"';
      quoting_ = quoting_ == Quoting::none ? Quoting::own : Quoting::none;
    } else if (quoting_ == Quoting::own) {
      append_escaped(json, text[0]);
    } else if (text[0] == '<') {
      // The model has left a bracket open, and this is a marker.
      while (!has_ended()) read_outside_strings(closers_.back(), json);
      return true;
    } else {
      read_outside_strings(text[0], json);
    }
    text.remove_prefix(quote ? quote.bytes : 1);
    return true;
  }

 private:
  enum class Quoting : std::uint8_t { none, own, json };

  void read_json_string(char byte, std::string& json) {
    const bool was_escaped = std::exchange(is_escaped_, !is_escaped_ && byte == '\\');
    if (byte == '"' && !was_escaped) quoting_ = Quoting::none;
    static_cast<std::uint8_t>(byte) < ' ' ? append_escaped(json, byte) : json.push_back(byte);
  }

  void read_outside_strings(char byte, std::string& json) {
    const bool opens = byte == '{' || byte == '[';
    const bool closes = byte == '}' || byte == ']';
    if (!opens && !closes && byte != ',' && byte != '"' && !(byte == ':' && is_key_)) {
      word_ += byte;
      return;
    }
    end_word(json);
    json += byte;
    if (opens) closers_ += byte == '{' ? '}' : ']';
    if (closes) closers_.pop_back();
    if (byte == '"') {
      quoting_ = Quoting::json;
    } else {
      is_key_ = byte == '{' || (byte == ',' && closers_.back() == '}');
    }
  }

  void end_word(std::string& json) {
    std::string word = std::exchange(word_, {});
    word.resize(word.find_last_not_of(" \t\r\n") + 1);
    if (word.empty()) return;
    word.erase(0, word.find_first_not_of(" \t\r\n"));
    const Json value = is_key_ ? Json(Json::value_t::discarded) : value_in(word);
    json += value.is_discarded() ? json_string(word) : value.is_number() ? word : text_of(value);
  }

  bool has_begun_ = false;
  /// The brackets that would close what is open, the outermost first.
  std::string closers_;
  bool is_key_ = false;
  Quoting quoting_ = Quoting::none;
  bool is_escaped_ = false;
  /// A key, a number or a constant, so far.
  std::string word_;
};

}  // namespace

const ToolSyntax& gemma_syntax() {
  static const ToolSyntax syntax{
      .signature = "<|tool_call>call:@{",
      .opening = "<|tool_call>",
      .before_name = "call:",
      .after_name = "",
      .closing = "<tool_call|>",
      .separator = "",
      .heads = {"call:@{"},
      .tails = {" <tool_call|>"},
      .arguments_of = [](const Tool& /*tool*/) -> std::unique_ptr<ArgumentReader> {
        return std::make_unique<GemmaArguments>();
      },
      .markers = {"<|tool_call>", "<tool_call|>", kGemmaQuote},
      .end_of_turn = "<|tool_response>"};
  return syntax;
}

}  // namespace flashmoon::completion
