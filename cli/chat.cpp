// flashmoon chat
#include "flashmoon/chat.h"

#include <cmath>
#include <cstdio>

#include "bench/measure.h"
#include "core/message.h"
#include "model_arguments.h"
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
/reset          forget the conversation
/help           this list
/quit           leave, as Ctrl-D does
Ctrl-C stops a reply. End a line with \ to go on. Begin with // to send a leading /.)";

/// On a GPU the model must pass the MATCH gate. With `auto`, a GPU that fails gives way to the CPU.
Model load_checked(const ModelArguments& arguments) {
  const ModelFiles files = open_model(arguments.model);
  std::string warning;
  try {
    if (const ModelOptions options = arguments.options(); options.device) {
      Model model(files, options);
      const Agreement gate = model.check_against_cpu();
      require(gate.matches(), "MISMATCH: ", options.device->info().name,
              " differs from the CPU at ", gate.op, ", by ", gate.error, " (tolerance ",
              gate.tolerance, ")");
      note(concat(arguments.model, " on ", bench::describe(options.device)));
      note(concat("MATCH: the GPU agrees with the CPU to ", gate.error));
      return model;
    }
  } catch (const Error& error) {
    if (arguments.device != "auto") throw;
    warning = concat("Warning: ", error.what(), "\nGoing on with the CPU.");
  }
  // If the fault is the model's, this throws it again, and the GPU is not blamed.
  Model model(files,
              {.threads = arguments.threads, .weights = arguments.weights, .on_warning = note});
  if (!warning.empty()) note(warning);
  note(concat(arguments.model, " on ", bench::describe(std::nullopt, arguments.threads)));
  return model;
}

template <class Number>
Number parse(std::string_view command, const std::string& text) {
  Number value{};
  require(!text.empty() && CLI::detail::lexical_cast(text, value), command, " needs a ",
          std::integral<Number> ? "whole number" : "number", ", not '", text, "'");
  return value;
}

class Session {
 public:
  explicit Session(const ReplyArguments& arguments)
      : settings_(arguments),
        model_(load_checked(arguments.model)),
        chat_(arguments.start_chat(model_)) {}

  /// False if a message failed.
  bool run() {
    Prompt prompt;
    if (prompt.interactive())
      note(concat("Context: ", chat_.context(), " tokens. Type /help for commands."));
    bool flawless = true;
    while (const std::optional<std::string> message = prompt.read()) {
      const std::string trimmed = CLI::detail::trim_copy(*message);
      if (trimmed == "/quit") break;
      try {
        // Pasted code may well begin with a slash, but a command is one line.
        const bool slash = message->starts_with('/') && message->find('\n') == std::string::npos;
        if (message->starts_with("/system") || (slash && !message->starts_with("//"))) {
          obey(trimmed);
        } else if (!trimmed.empty()) {
          answer(message->substr(slash ? 1 : 0));
        }
      } catch (const Error& error) {
        std::fprintf(stderr, "flashmoon: %s\n", printable(error.what()).c_str());
        flawless = false;
      }
    }
    return flawless || prompt.interactive();
  }

 private:
  void answer(std::string_view message) {
    const InterruptGuard guard;
    const Reply reply = send(message);
    print_reply("\n", false);
    if (reply.dropped_messages > 0) {
      note(concat("The context is full, so the oldest ", reply.dropped_messages,
                  " messages were dropped."));
    }
    const auto rate = [](int64_t tokens, double seconds) {
      if (tokens <= 0 || seconds <= 0) return std::string();
      return concat(" at ", std::round(10 * static_cast<double>(tokens) / seconds) / 10,
                    " tokens/s");
    };
    constexpr std::array kEndings{"", "; cut short by the token limit (/max)",
                                  "; cut short because the context is full", "; stopped"};
    const int64_t fresh = reply.prompt_tokens - reply.reused_tokens;
    note(concat("[", reply.ids.size(), " tokens",
                rate(std::ssize(reply.ids) - 1, reply.decode_seconds), "; ", fresh, " read",
                rate(fresh, reply.prefill_seconds), kEndings[static_cast<int>(reply.finish_reason)],
                "]"));
  }

  /// A lost GPU is opened again, once for each message.
  Reply send(std::string_view message) {
    try {
      return chat_.send(message, settings_.options(model_));
    } catch (const DeviceLost& loss) {
      print_reply("\n", false);
      note(
          concat("Warning: ", loss.what(), "\nLoading the model again; the conversation is kept."));
    }
    model_ = load_checked(settings_.model);
    Chat reopened(model_, settings_.sequence);
    reopened.messages = std::move(chat_.messages);
    reopened.thinking = chat_.thinking;
    chat_ = std::move(reopened);
    return chat_.send(message, settings_.options(model_));
  }

  void obey(const std::string& line) {
    const std::string command = line.substr(0, line.find_first_of(" \t\n"));
    const std::string value = CLI::detail::trim_copy(line.substr(command.size()));
    if (command == "/help") {
      note(kHelp);
    } else if (command == "/max") {
      const auto limit = parse<int64_t>(command, value);
      require(limit >= 0, "/max is ", limit, ", but must not be negative");
      settings_.max_tokens = limit > 0 ? std::optional(limit) : std::nullopt;
    } else if (command == "/think") {
      require(value == "on" || value == "off", "/think takes on or off");
      require(chat_.can_switch_thinking(), "this model's template has no switch for thinking");
      chat_.thinking = value == "on";
    } else if (command == "/system") {
      set_system(value);
    } else if (command == "/reset") {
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
      changed.temperature = parse<double>(command, value);
    } else if (command == "/topk") {
      changed.top_k = parse<int>(command, value);
    } else {
      require(command == "/topp", "there is no command ", command, "; try /help");
      changed.top_p = parse<double>(command, value);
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
  command.callback([arguments] {
    arguments->sampling.over({});  // Refuses a bad value before the model loads.
    if (!Session(*arguments).run()) throw CLI::RuntimeError(1);
  });
}

}  // namespace flashmoon::cli
