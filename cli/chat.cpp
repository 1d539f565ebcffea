// flashmoon chat
#include "flashmoon/chat.h"

#include <cmath>

#include "core/message.h"
#include "model_arguments.h"
#include "numbers.h"
#include "prompt.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

constexpr std::string_view kHelp = R"(/max N          the longest reply, in tokens; 0 for no limit
/temp F         the temperature
/topk K         keep the K likeliest tokens; 0 keeps all
/topp F         keep tokens up to probability F
/greedy         always take the likeliest token
/think on|off   thinking, for models that have it
/system [TEXT]  set the system message, or remove it
/reset, /clear  forget the conversation
/help           this list
/quit, /exit    leave, as Ctrl-D does
Ctrl-C stops a reply. End a line with \ to go on. Begin with // to send a leading /.)";

Model load(const ModelArguments& arguments) {
  const CheckedModel loaded = arguments.load_checked();
  loaded.announce(arguments.model);
  return loaded.model;
}

void summarise(const Reply& reply) {
  if (reply.dropped_messages > 0) {
    note(concat("The context is full, so the oldest ", reply.dropped_messages,
                " messages were dropped."));
  }
  const auto rate = [](int64_t tokens, double seconds) {
    if (tokens <= 0 || seconds <= 0) return std::string();
    return concat(" at ", std::round(10 * static_cast<double>(tokens) / seconds) / 10, " tokens/s");
  };
  constexpr std::array kEndings{"", "; cut short by the token limit (/max)",
                                "; cut short because the context is full", "; stopped"};
  const int64_t fresh = reply.prompt_tokens - reply.reused_tokens;
  note(concat("[", reply.ids.size(), " tokens",
              rate(std::ssize(reply.ids) - 1, reply.decode_seconds), "; ", fresh, " read",
              rate(fresh, reply.prefill_seconds), kEndings[static_cast<int>(reply.finish_reason)],
              "]"));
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
  bool respond(const std::string& message) {
    const std::string trimmed = CLI::detail::trim_copy(message);
    if (trimmed == "/quit" || trimmed == "/exit") return false;
    // Pasted code may well begin with a slash, but a command is one line.
    const bool slash = message.starts_with('/') && message.find('\n') == std::string::npos;
    if (message.starts_with("/system") || (slash && !message.starts_with("//"))) {
      obey(trimmed);
    } else if (!trimmed.empty()) {
      answer(message.substr(slash ? 1 : 0));
    }
    return true;
  }

  void answer(std::string_view message) {
    const InterruptGuard guard;
    const Reply reply = send(message);
    print_reply("\n", false);
    if (reply.ids.empty()) return note("[no reply, so the message is forgotten; stopped]");
    summarise(reply);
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

  void obey(const std::string& line) {
    const std::string command = line.substr(0, line.find_first_of(" \t\n"));
    const std::string value = CLI::detail::trim_copy(line.substr(command.size()));
    if (command == "/help") {
      note(kHelp);
    } else if (command == "/max") {
      const auto limit = parse_number<int64_t>(command, value);
      require(limit >= 0, "/max is ", limit, ", but must not be negative");
      settings_.max_tokens = limit > 0 ? limit : INT64_MAX;
    } else if (command == "/think") {
      require(value == "on" || value == "off", "/think takes on or off");
      require(chat_.can_switch_thinking(), "this model's template has no switch for thinking");
      chat_.thinking = value == "on";
    } else if (command == "/system") {
      set_system(value);
    } else if (command == "/reset" || command == "/clear") {
      std::erase_if(chat_.messages,
                    [](const ChatMessage& message) { return message.role != "system"; });
      note("The conversation is forgotten.");
    } else {
      set_sampling(command, value);
    }
  }

  void set_sampling(const std::string& command, const std::string& value) {
    SamplingArguments changed = settings_.sampling;
    if (command == "/greedy") {
      changed.temperature = 0;
    } else if (command == "/temp") {
      changed.temperature = parse_number<double>(command, value);
    } else if (command == "/topk") {
      changed.top_k = parse_number<int>(command, value);
    } else {
      require(command == "/topp", "there is no command ", command, "; try /help");
      changed.top_p = parse_number<double>(command, value);
    }
    const Sampling now = changed.over(model_.default_sampling());
    settings_.sampling = changed;
    note(now.temperature == 0 ? "Greedy; /temp turns sampling on."
                              : concat("Temperature ", now.temperature, ", top-k ", now.top_k,
                                       ", top-p ", now.top_p));
  }

  void set_system(const std::string& text) {
    std::erase_if(chat_.messages,
                  [](const ChatMessage& message) { return message.role == "system"; });
    if (!text.empty()) chat_.messages.insert(chat_.messages.begin(), {"system", text});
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
