// One of a request's replies: its text parted into thoughts, content and calls as it arrives.
#pragma once

#include "completion/tool_syntax.h"
#include "llm/reply.h"

namespace flashmoon::completion {

/// A reply, or what has been added to one.
struct Message {
  struct Call {
    /// Among the whole reply's calls.
    std::size_t index = 0;
    /// Empty in an addition to a call that has begun.
    std::string id{};
    std::string name{};
    std::string arguments{};
  };

  struct Scored : TokenLogprob {
    std::vector<TokenLogprob> alternatives{};
    /// The characters of the tokens before it.
    std::int64_t offset = 0;
  };

  std::string reasoning{};
  std::string content{};
  std::vector<Call> calls{};
  /// The tokens outside thoughts, if log-probabilities are asked for.
  std::vector<Scored> tokens{};

  bool is_empty() const {
    return reasoning.empty() && content.empty() && calls.empty() && tokens.empty();
  }
};

class Choice final : AnswerListener {
 public:
  struct Reading {
    llm::ReplyKind kind = llm::ReplyKind::continuation;
    /// Without a syntax, no call is looked for.
    const ToolSyntax* syntax = nullptr;
    std::span<const Tool> tools{};
    std::span<const Token> call_markers{};
    /// What the content starts with.
    std::string echo{};
  };

  /// Submits the job. What `reading` refers to must outlive it.
  Choice(llm::Runner& runner, llm::Job job, const Tokenizer& tokenizer, GenerateOptions options,
         const Reading& reading);
  Choice(const Choice&) = delete;
  Choice& operator=(const Choice&) = delete;

  /// Takes in what the engine has written since, and returns what that adds.
  Async<Message> catch_up();

  const Message& message() const { return whole_; }
  const Generation& generation() const { return reply_.so_far(); }
  std::int64_t read_tokens() const { return reply_.read_tokens(); }
  std::int64_t reasoning_tokens() const { return reasoning_tokens_; }
  /// In OpenAI's words; null until it has ended.
  const char* finish_reason() const;

 private:
  GenerateOptions listening(GenerateOptions options);
  void on_piece(const Piece& piece);
  void on_thought(std::string_view text);
  void on_content(std::string_view text) override;
  void on_call(std::string_view name) override;
  void on_arguments(std::string_view json) override;
  void follow_tokens(std::size_t count);

  const Tokenizer& tokenizer_;
  bool parts_thoughts_;
  llm::ThoughtTracker thought_;
  std::unique_ptr<CallReader> calls_;
  GenerateOptions options_;
  llm::PendingReply reply_;

  Message whole_;
  Message added_;
  /// White space that belongs to the thought only if more of that follows.
  std::string thought_spaces_;
  bool is_after_thought_ = false;
  std::size_t followed_ = 0;
  std::int64_t reasoning_tokens_ = 0;
  std::int64_t offset_ = 0;
  bool has_ended_ = false;
};

}  // namespace flashmoon::completion
