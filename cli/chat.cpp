// flashmoon chat
#include "flashmoon/chat.h"

#include "completion/console.h"
#include "core/message.h"
#include "history.h"
#include "io/files.h"
#include "model_arguments.h"
#include "os/os.h"
#include "prompt.h"
#include "terminal.h"
#include "text_arguments.h"

namespace flashmoon::cli {
namespace {

Model load(const ModelArguments& arguments) {
  const llm::CheckedModel loaded = arguments.load_checked();
  arguments.announce(loaded);
  return loaded.model;
}

std::optional<std::string> read_if_there(const std::string& name, std::int64_t most) {
  const std::filesystem::path path = CLI::to_path(name);
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (status.type() == std::filesystem::file_type::not_found) return std::nullopt;
  require(!error, "cannot read ", name, ": ", error.message());
  require(is_regular_file(status), "cannot read ", name, ": it is not a regular file");
  return read_file(path, most);
}

void replace_with(const std::string& name, const std::string& text) {
  io::replace_file(CLI::to_path(name), {std::as_bytes(std::span(text))});
}

class Session {
 public:
  explicit Session(const ReplyArguments& arguments)
      : settings_(arguments), model_(load(arguments.model)), chat_(arguments.start_chat(model_)) {}

  /// False if a message failed.
  bool run() {
    if (prompt_.interactive())
      note(concat("Context: ", chat_.context(), " tokens. Type /help for commands."));
    bool flawless = true;
    for (bool more = true; more;) {
      try {
        const std::optional<std::string> message = prompt_.read();
        more = message && respond(*message);
      } catch (const Error& error) {
        complain(error.what());
        flawless = false;
      }
    }
    return flawless || prompt_.interactive();
  }

 private:
  /// False if it asks to leave.
  bool respond(const std::string& line) {
    completion::ConsoleState state{chat_.messages,
                                   chat_.thinking,
                                   settings_.sampling,
                                   settings_.max_tokens,
                                   chat_.can_switch_thinking(),
                                   model_.default_sampling(),
                                   std::string(llm::ThoughtMarkers::start_in(model_.tokenizer())),
                                   {read_if_there, replace_with, os::display(home_folder())}};
    const completion::LineEffect effect = completion::interpret(line, state);
    std::vector<ChatMessage> before = std::exchange(chat_.messages, std::move(state.messages));
    chat_.thinking = state.thinking;
    settings_.sampling = state.sampling;
    settings_.max_tokens = state.max_tokens;
    if (!effect.note.empty()) note(effect.note);
    if (effect.is_retry) {
      retry(effect.message.value(), std::move(before));
    } else if (effect.message) {
      answer(*effect.message, false);
    }
    return !effect.quits;
  }

  void retry(std::string_view message, std::vector<ChatMessage> before) {
    try {
      if (answer(message, true) == FinishReason::cancelled) chat_.messages = std::move(before);
    } catch (const Error&) {
      chat_.messages = std::move(before);
      throw;
    }
  }

  FinishReason answer(std::string_view message, bool is_retry) {
    const InterruptGuard guard;
    const Reply reply = send(message);
    print_reply("\n", false);
    note(completion::summary_of(reply, is_retry));
    return reply.finish_reason;
  }

  GenerateOptions options() {
    GenerateOptions options = settings_.options(model_);
    options.cancelled = [this] {
      prompt_.collect_keys();
      return InterruptGuard::interrupted();
    };
    return options;
  }

  /// A lost GPU is opened again, once for each message.
  Reply send(std::string_view message) {
    try {
      return chat_.send(message, options());
    } catch (const DeviceLost& loss) {
      print_reply("\n", false);
      note(
          concat("Warning: ", loss.what(), "\nLoading the model again; the conversation is kept."));
    }
    model_ = load(settings_.model);
    Chat reopened(model_, settings_.sequence);
    reopened.messages = std::move(chat_.messages);
    reopened.thinking = chat_.thinking;
    reopened.keep_unanswered = chat_.keep_unanswered;
    chat_ = std::move(reopened);
    return chat_.send(message, options());
  }

  /// First, so that it has the terminal for what is pasted while the model loads.
  Prompt prompt_;
  ReplyArguments settings_;
  Model model_;
  Chat chat_;
};

}  // namespace

void add_chat(CLI::App& app) {
  const auto arguments = std::make_shared<ReplyArguments>();
  CLI::App& command = *app.add_subcommand("chat", "Talk with a model");
  command.footer("Each line of piped input is a message or a command. /help lists the commands.");
  arguments->add_to(command);
  command.add_option("MODEL", arguments->model.model, "The same as --model")->excludes("--model");
  command.callback([arguments] {
    arguments->sampling.over({});  // Refuses a bad value before the model loads.
    if (!Session(*arguments).run()) throw CLI::RuntimeError(1);
  });
}

}  // namespace flashmoon::cli
