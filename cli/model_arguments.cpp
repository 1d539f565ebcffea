#include "model_arguments.h"

#include <random>

#include "bench/measure.h"
#include "core/message.h"
#include "hub/any_model.h"
#include "io/numbers.h"
#include "terminal.h"
#include "text_arguments.h"

namespace flashmoon::cli {
namespace {

class TerminalHost final : public llm::LoadHost {
 public:
  explicit TerminalHost(const ModelArguments& arguments) : arguments_(arguments) {}

  Async<std::optional<gpu::Device>> open_device() override {
    co_return select_device(arguments_.device);
  }
  int threads(const std::optional<gpu::Device>& /*device*/) const override {
    return arguments_.threads;
  }
  void warn(std::string_view warning) override { note(warning); }
  void warn_of_fallback(const std::string& warning) override { note("Warning: " + warning); }

 private:
  const ModelArguments& arguments_;
};

std::pair<Token, float> parse_bias(std::string_view text) {
  constexpr std::string_view kName = "--logit-bias";
  const std::size_t sign = text.find('=');
  require(sign != std::string_view::npos, kName, " takes ID=BIAS, not '", text, "'");
  const int64_t token = io::whole_number(kName, text.substr(0, sign));
  require(token >= 0 && token <= INT32_MAX, kName, ": ", token, " is no token's id");
  return {static_cast<Token>(token),
          static_cast<float>(io::real_number(kName, text.substr(sign + 1)))};
}

}  // namespace

void add_model_option(CLI::App& command, std::string& model) {
  command
      .add_option(
          "--model", model,
          "A folder, a GGUF file or its URL, or a Hugging Face id: OWNER/NAME[@REVISION][:TAG]")
      ->type_name("MODEL")
      ->default_val("Qwen/Qwen3-0.6B");
}

ModelFiles open_model(const std::string& model) {
  return hub::open_model(model, download_bar(), note);
}

void ModelArguments::add_to(CLI::App& command) {
  add_model_option(command, model);
  add_device_option(command, device);
  add_threads_option(command, threads);
  add_choice(
      command, "--weights", {"q8", "q4"},
      [this](const std::string& name) { weights = name == "q8" ? DType::q8 : DType::q4; },
      "Quantize the weights as they load (default: keep them as stored)");
}

ModelOptions ModelArguments::options() const {
  return {select_device(device), threads, weights, note};
}

llm::CheckedModel ModelArguments::load_checked() const {
  TerminalHost host(*this);
  return llm::load_checked(llm::sources_of(open_model(model)), weights, device == "auto", host)
      .get();
}

void ModelArguments::announce(const llm::CheckedModel& loaded) const {
  note(concat(hub::shown_name(model), " on ", bench::describe(loaded.device, threads)));
  if (loaded.gate) note(concat("MATCH: the GPU agrees with the CPU to ", loaded.gate->error));
}

void add_arithmetic_options(CLI::App& command, SequenceOptions& sequence) {
  add_choice(
      command, "--kv", {"f16", "f32", "q8"},
      [&sequence](const std::string& name) {
        sequence.kv = name == "f32" ? DType::f32 : name == "q8" ? DType::q8 : DType::f16;
      },
      "The KV cache's type (default: f16)");
  add_precision_option(command, sequence.precision, "fast unless the cache is f32");
}

void add_sampling_options(CLI::App& command, llm::SamplingChoices& sampling, const char* group) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    command.add_option(name, value, help)->group(group);
  };
  add("--temperature", sampling.temperature, "0 is greedy");
  add("--top-k", sampling.top_k, "Keep this many tokens; 0 keeps all");
  add("--top-p", sampling.top_p, "Keep tokens up to this probability");
  add("--min-p", sampling.min_p, "Keep tokens at least this share as likely as the likeliest");
  add("--repetition-penalty", sampling.repetition_penalty, "1 is none");
  add("--presence-penalty", sampling.presence_penalty,
      "Taken from the logits of the reply's tokens");
  add("--frequency-penalty", sampling.frequency_penalty, "The same, for each time that they came");
  add("--seed", sampling.seed, "Makes sampling repeatable");
}

Sampling sampling_for(const llm::SamplingChoices& choices, Sampling defaults) {
  defaults.seed = std::random_device()();
  return choices.over(defaults);
}

void ReplyArguments::add_to(CLI::App& command) {
  const auto positive = between(1, INT32_MAX);
  model.add_to(command);
  add_arithmetic_options(command, sequence);
  command
      .add_option("--context", sequence.context,
                  "The most tokens in the prompt and reply (default: suits the memory at hand)")
      ->check(positive);
  command
      .add_option("--max-tokens", max_tokens,
                  "The longest reply (default: the model's, or else fills the context)")
      ->check(positive);
  // Were it bound to the vector, CLI11 would take [END] for a list, and {} for an empty one.
  command.add_option("--stop", "End the reply before this text; may be repeated")
      ->type_name("TEXT")
      ->take_all()
      ->each([this](const std::string& text) { stop.push_back(text); });
  command.add_option("--system", system, "A system message");
  add_choice(
      command, "--think", {"on", "off"},
      [this](const std::string& state) { thinking = state == "on"; },
      "Thinking, for models that have it (default: as their template has it)");
  add_choice(
      command, "--speculate", {"auto", "on", "off"},
      [this](const std::string& name) {
        sequence.speculate = name == "on"    ? Speculation::on
                             : name == "off" ? Speculation::off
                                             : Speculation::automatic;
      },
      "Draft tokens from the text so far (default: auto, while that pays)");
  constexpr const char* kGroup = "Sampling (defaults come from generation_config.json)";
  add_sampling_options(command, sampling, kGroup);
  command.add_option("--logit-bias", "Add to a token's logit; may be repeated")
      ->type_name("ID=BIAS")
      ->group(kGroup)
      ->take_all()
      ->each([this](const std::string& text) {
        const auto [token, bias] = parse_bias(text);
        logit_bias[token] = bias;
      });
}

Chat ReplyArguments::start_chat(const Model& loaded) const {
  if (system) check_encoding(*system, "--system");
  Chat chat(loaded, sequence);
  chat.keep_unanswered = false;
  if (system) chat.messages.push_back({"system", *system});
  chat.thinking = thinking;
  if (thinking && !chat.can_switch_thinking())
    note("This model's template has no switch for thinking.");
  return chat;
}

GenerateOptions ReplyArguments::options(const Model& loaded) const {
  return {.sampling = sampling_for(sampling, loaded.default_sampling()),
          .max_tokens = max_tokens,
          .stop = stop,
          .on_text = [](const Piece& piece) { print_reply(piece.text, piece.thinking); },
          .cancelled = InterruptGuard::interrupted,
          .on_prompt = show_reading,
          .logit_bias = logit_bias};
}

}  // namespace flashmoon::cli
