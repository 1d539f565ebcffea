// flashmoon generate, tokenize and verify: the commands that use a model once.
#include <cstdio>
#include <nlohmann/json.hpp>

#include "bench/measure.h"
#include "core/message.h"
#include "core/stopwatch.h"
#include "flashmoon/chat.h"
#include "given_request.h"
#include "llm/prompt.h"
#include "llm/sizing.h"
#include "llm/source.h"
#include "llm/tokenizer_files.h"
#include "model_arguments.h"
#include "requested_reply.h"
#include "terminal.h"
#include "text_arguments.h"

namespace flashmoon::cli {
namespace {

struct GenerateArguments {
  ReplyArguments reply;
  TextArguments prompt;
  RequestFiles files;
  bool raw = false;
  bool json = false;
  int top_logprobs = 0;
};

void print_json(const Exchange& exchange, const std::string& device, double load_seconds) {
  const Generation& result = exchange.result;
  nlohmann::ordered_json report{{"prompt_ids", exchange.prompt},
                                {"ids", result.ids},
                                {"logprobs", result.logprobs},
                                {"text", result.text},
                                {"finish_reason", to_string(result.finish_reason)},
                                {"seed", exchange.seed},
                                {"drafted_tokens", result.drafted_tokens},
                                {"accepted_tokens", result.accepted_tokens},
                                {"device", device},
                                {"timings",
                                 {{"load_seconds", load_seconds},
                                  {"prefill_seconds", result.prefill_seconds},
                                  {"decode_seconds", result.decode_seconds}}}};
  for (const std::vector<TokenLogprob>& likeliest : result.top_logprobs) {
    auto& list = report["top_logprobs"].emplace_back(nlohmann::ordered_json::array());
    for (const auto& [token, logprob] : likeliest)
      list.push_back({{"id", token}, {"logprob", logprob}});
  }
  if (!exchange.message.is_null()) report["message"] = exchange.message;
  show_status("");
  std::puts(report.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace).c_str());
}

/// With both a file and an argument: the file, a blank line, then the argument.
std::string read_prompt(const GenerateArguments& arguments) {
  if (!arguments.prompt.file) return arguments.prompt.read();
  const std::string request = arguments.prompt.text.value_or("");
  check_encoding(request, "the argument");
  std::string text = as_typed(arguments.prompt.read(kMaxPromptBytes));
  refuse_wide_text(text, "the prompt file");
  // Some editors end the last line, and some do not. Only in text to be continued does it matter.
  while (!(arguments.raw && request.empty()) && text.ends_with('\n')) text.pop_back();
  require(!text.empty(), "the prompt file is empty");
  return request.empty() ? text : concat(text, "\n\n", request);
}

Exchange continue_text(const Model& model, const ReplyArguments& arguments, std::string_view text,
                       const GenerateOptions& options) {
  Sequence sequence(model, arguments.sequence);
  llm::check_prompt_bytes(text, sequence.context());
  const std::vector<Token> prompt = model.tokenizer().encode(text);
  return {prompt, sequence.generate(prompt, options)};
}

Exchange answer_message(const Model& model, const ReplyArguments& arguments, std::string_view text,
                        const GenerateOptions& options) {
  Chat chat = arguments.start_chat(model);
  return {chat.prompt_for(text), chat.send(text, options)};
}

Exchange answer_prompt(const Model& model, const GenerateArguments& arguments,
                       std::string_view text) {
  GenerateOptions options = arguments.reply.options(model);
  options.logprobs = arguments.json;
  options.top_logprobs = arguments.top_logprobs;
  if (arguments.json) options.on_text = {};
  Exchange exchange =
      (arguments.raw ? continue_text : answer_message)(model, arguments.reply, text, options);
  exchange.seed = options.sampling.value().seed;
  if (!arguments.json) print_reply("\n", false);
  return exchange;
}

/// Null for a plain prompt.
completion::Json read_request(const GenerateArguments& arguments) {
  const auto& [messages, schema] = arguments.files;
  if (!messages && !schema) return nullptr;
  require((messages == "-") + (schema == "-") + (arguments.prompt.file == "-") <= 1,
          "only one of --messages, --schema and --file can read standard input");
  const bool has_prompt = !messages || arguments.prompt.text || arguments.prompt.file;
  completion::Json request = given_request(
      arguments.files, has_prompt ? std::optional(read_prompt(arguments)) : std::nullopt,
      arguments.reply);
  if (arguments.json) request["logprobs"] = true;
  if (arguments.top_logprobs > 0) request["top_logprobs"] = arguments.top_logprobs;
  return request;
}

void report_ending(const Exchange& exchange, bool is_report) {
  const FinishReason reason = exchange.result.finish_reason;
  // The status that shells give a command ended by Ctrl-C.
  if (reason == FinishReason::cancelled) throw CLI::RuntimeError(130);
  if (reason == FinishReason::context) note("Cut short: the context is full.");
  if (reason == FinishReason::length && !exchange.message.is_null()) {
    note("Cut short by the token limit (--max-tokens).");
  }
  require(is_report || !exchange.is_incomplete, "the reply ended before its JSON did");
}

void generate(const GenerateArguments& arguments) {
  require(arguments.json || arguments.top_logprobs == 0, "--top-logprobs needs --json");
  const completion::Json request = read_request(arguments);
  const std::string text = request.is_null() ? read_prompt(arguments) : "";
  sampling_for(arguments.reply.sampling);  // Refuses a bad value before the model loads.
  const Stopwatch loading;
  const llm::CheckedModel loaded = arguments.reply.model.load_checked();
  const double load_seconds = loading.seconds();
  if (loaded.gate) arguments.reply.model.announce(loaded);

  const InterruptGuard guard;
  const Exchange exchange =
      request.is_null() ? answer_prompt(loaded.model, arguments, text)
                        : answer_request(Engine(loaded.model, llm::alone(arguments.reply.sequence)),
                                         request, !arguments.json);
  if (arguments.json) {
    print_json(exchange, bench::describe(loaded.device, arguments.reply.model.threads),
               load_seconds);
  }
  report_ending(exchange, arguments.json);
}

void verify(const ModelArguments& arguments) {
  const ModelOptions where = arguments.options();
  const Model model(open_model(arguments.model), where);
  note(concat("Comparing each op on ", bench::describe(where.device, where.threads),
              " with the f64 reference"));
  const Agreement agreement = model.check_against_reference();
  require(agreement.matches(), "MISMATCH: the first op that differs is ", agreement.op, ", by ",
          agreement.error, " (tolerance ", agreement.tolerance, ")");
  std::printf("MATCH: the worst op is %s, by %.1e (tolerance %.0e)\n", agreement.op.c_str(),
              agreement.error, agreement.tolerance);
}

}  // namespace

void add_generate(CLI::App& app) {
  const auto arguments = std::make_shared<GenerateArguments>();
  CLI::App& command = *app.add_subcommand("generate", "Answer one prompt or conversation");
  command.footer("With both --file and PROMPT, the model gets the file, a blank line, and PROMPT.");
  arguments->prompt.add_to(command, "PROMPT");
  arguments->reply.add_to(command);
  command
      .add_option("--messages", arguments->files.messages,
                  "Answer this list of messages or request, in OpenAI's JSON; - is standard input")
      ->type_name("FILE");
  command
      .add_option("--schema", arguments->files.schema,
                  "Print only JSON that follows this schema; - is standard input")
      ->type_name("FILE");
  command.add_flag("--raw", arguments->raw, "Continue the text, without the chat template")
      ->excludes("--messages")
      ->excludes("--schema")
      ->excludes("--system")
      ->excludes("--think");
  command.add_flag("--json", arguments->json, "Print ids, log-probabilities and timings as JSON");
  command
      .add_option("--top-logprobs", arguments->top_logprobs,
                  "Add this many of the likeliest tokens at each position")
      ->check(between(0, ops::kMaxAlternatives));
  command.callback([arguments] { generate(*arguments); });
}

void add_tokenize(CLI::App& app) {
  struct Arguments {
    std::string model;
    TextArguments text;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("tokenize", "Print a text's token ids as a JSON list");
  arguments->text.add_to(command, "TEXT")->excludes("TEXT");
  add_model_option(command, arguments->model);
  command.callback([arguments] {
    const std::string text = arguments->text.read();
    const Tokenizer tokenizer =
        llm::read_tokenizer(llm::sources_of(open_model(arguments->model))).get();
    std::puts(nlohmann::json(tokenizer.encode(text, false)).dump().c_str());
  });
}

void add_verify(CLI::App& app) {
  const auto arguments = std::make_shared<ModelArguments>();
  CLI::App& command =
      *app.add_subcommand("verify", "Compare a model, op by op, with the f64 reference");
  arguments->add_to(command);
  command.callback([arguments] { verify(*arguments); });
}

}  // namespace flashmoon::cli
