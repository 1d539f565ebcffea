// flashmoon generate, tokenize and verify: the commands that use a model once.
#include <cstdio>
#include <nlohmann/json.hpp>

#include "bench/measure.h"
#include "core/message.h"
#include "core/stopwatch.h"
#include "flashmoon/chat.h"
#include "llm/prompt.h"
#include "llm/source.h"
#include "model_arguments.h"
#include "terminal.h"
#include "text_arguments.h"

namespace flashmoon::cli {
namespace {

constexpr std::size_t kMaxPromptFileBytes = 64 << 20;

struct GenerateArguments {
  ReplyArguments reply;
  TextArguments prompt;
  bool raw = false;
  bool json = false;
};

void print_json(const Generation& result, const std::vector<Token>& prompt,
                const Sampling& sampling, const ModelOptions& where, double load_seconds) {
  const nlohmann::ordered_json report{{"prompt_ids", prompt},
                                      {"ids", result.ids},
                                      {"logprobs", result.logprobs},
                                      {"text", result.text},
                                      {"finish_reason", to_string(result.finish_reason)},
                                      {"seed", sampling.seed},
                                      {"device", bench::describe(where.device, where.threads)},
                                      {"timings",
                                       {{"load_seconds", load_seconds},
                                        {"prefill_seconds", result.prefill_seconds},
                                        {"decode_seconds", result.decode_seconds}}}};
  std::puts(report.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace).c_str());
}

std::string read_prompt(const GenerateArguments& arguments) {
  if (!arguments.prompt.file) return arguments.prompt.read();
  std::string text = as_typed(arguments.prompt.read(kMaxPromptFileBytes));
  // Some editors end the last line, and some do not. Only in text to be continued does it matter.
  while (!arguments.raw && text.ends_with('\n')) text.pop_back();
  require(!text.empty(), "the prompt file is empty");
  return text;
}

void generate(const GenerateArguments& arguments) {
  const std::string text = read_prompt(arguments);
  arguments.reply.sampling.over({});  // Refuses a bad value before the model loads.
  const Stopwatch loading;
  const ModelOptions where = arguments.reply.model.options();
  const Model model(open_model(arguments.reply.model.model), where);
  const double load_seconds = loading.seconds();

  Sequence sequence(model, arguments.reply.sequence);
  llm::check_prompt_bytes(text, sequence.context());
  const std::vector<Token> prompt = arguments.raw
                                        ? model.tokenizer().encode(text)
                                        : arguments.reply.start_chat(model).prompt_for(text);
  GenerateOptions options = arguments.reply.options(model);
  options.logprobs = arguments.json;
  if (arguments.json) options.on_text = {};
  const InterruptGuard guard;
  const Generation result = sequence.generate(prompt, options);
  if (arguments.json) {
    print_json(result, prompt, *options.sampling, where, load_seconds);
  } else {
    print_reply("\n", false);
  }
  if (result.finish_reason == FinishReason::context) note("Cut short: the context is full.");
  // The status that shells give a command ended by Ctrl-C.
  if (result.finish_reason == FinishReason::cancelled) throw CLI::RuntimeError(130);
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
  CLI::App& command = *app.add_subcommand("generate", "Answer one prompt");
  arguments->prompt.add_to(command, "PROMPT");
  arguments->reply.add_to(command);
  command.add_flag("--raw", arguments->raw, "Continue the text, without the chat template")
      ->excludes("--system")
      ->excludes("--think");
  command.add_flag("--json", arguments->json, "Print ids, log-probabilities and timings as JSON");
  command.callback([arguments] { generate(*arguments); });
}

void add_tokenize(CLI::App& app) {
  struct Arguments {
    std::string model;
    TextArguments text;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("tokenize", "Print a text's token ids as a JSON list");
  arguments->text.add_to(command, "TEXT");
  add_model_option(command, arguments->model);
  command.callback([arguments] {
    const std::string text = arguments->text.read();
    const Tokenizer tokenizer(
        llm::read_text(llm::sources_of(open_model(arguments->model)), "tokenizer.json").get());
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
