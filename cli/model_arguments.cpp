#include "model_arguments.h"

#include <random>

#include "bench/measure.h"
#include "core/message.h"
#include "hub/hub.h"
#include "ops/check.h"
#include "terminal.h"
#include "text_arguments.h"

namespace flashmoon::cli {

void add_model_option(CLI::App& command, std::string& model) {
  command.add_option("--model", model, "A folder, or a Hugging Face id")
      ->type_name("MODEL")
      ->default_val("Qwen/Qwen3-0.6B");
}

ModelFiles open_model(const std::string& model) {
  const std::filesystem::path folder = CLI::to_path(model);
  std::error_code error;
  if (std::filesystem::exists(folder, error)) return folder_files(folder);
  require(hub::is_model_id(model), "'", model,
          "' is neither a folder nor a Hugging Face id such as Qwen/Qwen3-0.6B");
  return hub_files(model, download_bar(), note);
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

CheckedModel ModelArguments::load_checked() const {
  const ModelFiles files = open_model(model);
  std::string warning;
  try {
    if (const ModelOptions on_gpu = options(); on_gpu.device) {
      const Model loaded(files, on_gpu);
      const Agreement gate = loaded.check_against_cpu();
      require(gate.matches(), "MISMATCH: ", on_gpu.device->info().name, " differs from the CPU at ",
              gate.op, ", by ", gate.error, " (tolerance ", gate.tolerance, ")");
      return {loaded, bench::describe(on_gpu.device), gate};
    }
  } catch (const Error& error) {
    if (device != "auto") throw;
    warning = concat("Warning: ", error.what(), "\nGoing on with the CPU.");
  }
  // If the fault is the model's, this throws it again, and the GPU is not blamed.
  const Model loaded(files, {.threads = threads, .weights = weights, .on_warning = note});
  if (!warning.empty()) note(warning);
  return {loaded, bench::describe(std::nullopt, threads), std::nullopt};
}

void CheckedModel::announce(std::string_view name) const {
  note(concat(name, " on ", device));
  if (gate) note(concat("MATCH: the GPU agrees with the CPU to ", gate->error));
}

void add_arithmetic_options(CLI::App& command, SequenceOptions& sequence) {
  add_choice(
      command, "--kv", {"f16", "f32"},
      [&sequence](const std::string& name) {
        sequence.kv = name == "f32" ? DType::f32 : DType::f16;
      },
      "The KV cache's type (default: f16)");
  add_precision_option(command, sequence.precision, "fast unless the cache is f32");
}

void SamplingArguments::add_to(CLI::App& command, const char* group) {
  command.add_option("--temperature", temperature, "0 is greedy")->group(group);
  command.add_option("--top-k", top_k, "Keep this many tokens; 0 keeps all")->group(group);
  command.add_option("--top-p", top_p, "Keep tokens up to this probability")->group(group);
  command.add_option("--repetition-penalty", repetition_penalty, "1 is none")->group(group);
  command.add_option("--seed", seed, "Makes sampling repeatable")->group(group);
}

Sampling SamplingArguments::over(Sampling defaults) const {
  // Asking a greedy model for top-k or top-p is asking it to sample.
  if (defaults.temperature == 0 && (top_k.value_or(0) > 0 || top_p.value_or(1) < 1))
    defaults.temperature = 1;
  const Sampling sampling{temperature.value_or(defaults.temperature),
                          top_k.value_or(defaults.top_k), top_p.value_or(defaults.top_p),
                          repetition_penalty.value_or(defaults.repetition_penalty),
                          seed.value_or(std::random_device()())};
  ops::check_sampling(sampling);
  return sampling;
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
  sampling.add_to(command, "Sampling (defaults come from generation_config.json)");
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
  return {.sampling = sampling.over(loaded.default_sampling()),
          .max_tokens = max_tokens,
          .stop = stop,
          .on_text = [](const Piece& piece) { print_reply(piece.text, piece.thinking); },
          .cancelled = InterruptGuard::interrupted,
          .on_prompt = show_reading};
}

}  // namespace flashmoon::cli
