// Release 0.1.0: the tokenizer, the model runner and chat. Structs are filled by position, so that
// a member which moves is noticed. The tokens are those of transformers for the tiny Qwen3.
#include <flashmoon/chat.h>
#include <flashmoon/hub.h>

#include "check.h"

using namespace flashmoon;

namespace {

using Tokens = std::vector<Token>;

constexpr const char* kFolder = "tests/model/golden/qwen3";

/// A host's own files, which cannot be mapped.
class OwnFile final : public File {
 public:
  explicit OwnFile(std::shared_ptr<const File> file) : file_(std::move(file)) {}
  std::int64_t size() const override { return file_->size(); }
  void read(std::int64_t offset, std::span<std::byte> bytes) const override {
    file_->read(offset, bytes);
  }

 private:
  std::shared_ptr<const File> file_;
};

std::shared_ptr<const File> own_files(std::string_view name, bool required) {
  const auto file = folder_files(kFolder)(name, required);
  return file ? std::make_shared<OwnFile>(file) : nullptr;
}

void tokenizing() {
  const auto file = folder_files(kFolder)("tokenizer.json", true);
  const Tokenizer tokenizer(
      {reinterpret_cast<const char*>(file->data()), static_cast<std::size_t>(file->size())});
  const Tokens ids = tokenizer.encode("é<|end|>", false);
  check(ids.size() == 3 && ids[2] == tokenizer.find("<|end|>") && !tokenizer.find("absent"));
  check(tokenizer.decode(ids) == "é" && tokenizer.decode(ids, false) == "é<|end|>");
  StreamDecoder decoder(tokenizer, true);
  check(decoder.push(ids[0]).empty() && decoder.push(ids[1]) == "é" && decoder.finish().empty());
}

void generating() {
  const Model model(own_files, {std::nullopt, 1, std::nullopt, [](std::string_view) {}});
  check(model.max_context() == 1024 && model.default_sampling().temperature == 0);
  const Agreement agreement = model.check_against_reference();
  check(agreement.matches() && agreement.error <= agreement.tolerance && !agreement.op.empty());
  check(model.check_against_cpu().matches());

  Sequence sequence(model, {DType::f32, 64});
  check(sequence.context() == 64 && sequence.model().max_context() == 1024);
  std::string streamed;
  const auto on_text = [&](const Piece& piece) {
    check(!piece.thinking && piece.tokens > 0);
    streamed += piece.text;
  };
  const GenerateOptions options{Sampling{0, 0, 1, 1, 7}, 5, {"never"}, true, on_text,
                                [] { return false; }};
  const Tokens prompt{25, 203, 150, 82, 176, 104, 124, 54, 146};
  const Generation first = sequence.generate(prompt, options);
  check(first.ids == Tokens{108, 235, 209, 77, 93} && first.logprobs.size() == 5);
  check(first.text == streamed && first.text == model.tokenizer().decode(first.ids));
  check(first.finish_reason == FinishReason::length && to_string(first.finish_reason) == "length");
  check(first.prompt_tokens == 9 && first.prefill_seconds > 0 && first.decode_seconds > 0);
  check(first.reused_tokens == 0 && sequence.generate(prompt, options).reused_tokens == 8);
  check(sequence.generate(prompt).finish_reason == FinishReason::context);
}

void chatting() {
  Chat chat(Model(folder_files(kFolder)), {.kv = DType::f32});
  check(chat.can_switch_thinking() && !chat.thinking && chat.context() == 1024);
  const Tokens prompt = chat.prompt_for("Hello there");
  const Reply reply = chat.send("Hello there", {.max_tokens = 4});
  check(reply.ids == Tokens{96, 43, 193, 193} && reply.prompt_tokens == std::ssize(prompt));
  check(reply.dropped_messages == 0 && chat.messages.at(0) == ChatMessage{"user", "Hello there"});
  const auto [role, content] = chat.messages.at(1);
  check(role == "assistant" && content == reply.text);

  // Even a turn that is cancelled before its reply starts stays in the conversation.
  const Reply none = chat.send("Go on", {.cancelled = [] { return true; }});
  check(none.finish_reason == FinishReason::cancelled && chat.messages.size() == 4);
}

void downloading() {
  const DownloadProgress progress = [](std::string_view, std::int64_t, std::int64_t) {};
  check(throws<Error>([&] { hub_files("this is no id", progress); }));
}

}  // namespace

int main() { return status_of(tokenizing, generating, chatting, downloading); }
