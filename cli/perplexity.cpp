// flashmoon perplexity
#include "llm/perplexity.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "bench/measure.h"
#include "llm/model_state.h"
#include "model_arguments.h"
#include "terminal.h"
#include "text_arguments.h"

namespace flashmoon::cli {
namespace {

struct PerplexityArguments {
  ModelArguments model;
  TextArguments text;
  SequenceOptions sequence;
  bool json = false;
};

void perplexity(const PerplexityArguments& arguments) {
  const std::string text = as_typed(arguments.text.read());
  refuse_wide_text(text, "the text");
  const ModelOptions where = arguments.model.options();
  const Model model(open_model(arguments.model.model), where);
  const std::vector<Token> tokens = model.tokenizer().encode(text);
  const auto show_progress = [&](int64_t done) {
    show_status(done < std::ssize(tokens) ? concat(done, " of ", tokens.size(), " tokens") : "");
  };
  const llm::Network& network = llm::Access::state(model).network;
  const llm::Perplexity result =
      llm::perplexity(network, tokens, arguments.sequence, show_progress).get();
  if (arguments.json) {
    const nlohmann::ordered_json report{{"perplexity", result.value},
                                        {"tokens", tokens.size()},
                                        {"scored_tokens", result.scored_tokens},
                                        {"weight_bytes", network.weight_bytes()},
                                        {"device", bench::describe(where.device, where.threads)}};
    std::puts(report.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace).c_str());
  } else {
    std::printf("Perplexity %.4f over %lld tokens, with %.0f MB of weights\n", result.value,
                static_cast<long long>(result.scored_tokens),
                static_cast<double>(network.weight_bytes()) * 1e-6);
  }
}

}  // namespace

void add_perplexity(CLI::App& app) {
  const auto arguments = std::make_shared<PerplexityArguments>();
  CLI::App& command = *app.add_subcommand(
      "perplexity", "Measure how well a model predicts a text; lower is better");
  arguments->text.add_to(command, "TEXT")->excludes("TEXT");
  arguments->model.add_to(command);
  add_arithmetic_options(command, arguments->sequence);
  command.add_flag("--json", arguments->json, "Print a JSON object");
  command.callback([arguments] { perplexity(*arguments); });
}

}  // namespace flashmoon::cli
