// Each function adds a subcommand, with its options and its action.
#pragma once

#include <CLI/CLI.hpp>

#include "core/precision.h"
#include "flashmoon/gpu.h"
#include "terminal.h"

namespace flashmoon::cli {

void add_devices(CLI::App& app);
void add_attend(CLI::App& app);
void add_demo(CLI::App& app);
void add_chat(CLI::App& app);
void add_generate(CLI::App& app);
void add_serve(CLI::App& app);
void add_tokenize(CLI::App& app);
void add_perplexity(CLI::App& app);
void add_verify(CLI::App& app);
void add_pull(CLI::App& app);
void add_models(CLI::App& app);
void add_remove(CLI::App& app);
void add_bench_attention(CLI::App& bench);
void add_bench_ceilings(CLI::App& bench);
void add_bench_kernels(CLI::App& bench);
void add_bench_layouts(CLI::App& bench);
void add_bench_model(CLI::App& bench);
void add_bench_engine(CLI::App& bench);

inline CLI::Option* add_device_option(CLI::App& command, std::string& device) {
  return command
      .add_option("--device", device,
                  "auto (a hardware GPU if there is one, else the CPU), cpu, gpu, or gpu:N from "
                  "`flashmoon devices`")
      ->type_name("DEVICE")
      ->default_val("auto");
}

/// Follows `--device`. A device's warnings become notes.
inline std::optional<gpu::Device> select_device(std::string_view name,
                                                gpu::DeviceOptions options = {}) {
  options.on_warning = [](std::string_view warning) { note(concat("Warning: ", warning)); };
  return gpu::Device::select(name, options);
}

/// An option that takes one of a few words, and whose help shows them.
inline CLI::Option* add_choice(CLI::App& command, const std::string& name,
                               const std::vector<std::string>& words,
                               const std::function<void(const std::string&)>& choose,
                               const std::string& description) {
  return command.add_option_function(name, choose, description)
      ->check(CLI::IsMember(words).description(""))
      ->type_name(CLI::detail::join(words, "|"));
}

inline void add_dtype_option(CLI::App& command, DType& dtype, const std::string& description) {
  const auto choose = [&dtype](const std::string& name) {
    dtype = name == "f32" ? DType::f32 : name == "f16" ? DType::f16 : DType::bf16;
  };
  add_choice(command, "--dtype", {"f32", "f16", "bf16"}, choose, description)->default_str("f32");
}

/// `when_fast` says what `auto` does.
inline void add_precision_option(CLI::App& command, Precision& precision,
                                 const std::string& when_fast) {
  add_choice(
      command, "--precision", {"auto", "exact", "fast"},
      [&precision](const std::string& name) { precision = precision_named(name); },
      "fast lets matrix units round to 16 bits. The default, auto, is " + when_fast);
}

inline CLI::Validator between(std::int64_t least, std::int64_t most) {
  return CLI::Range(least, most).description("");
}

inline void add_threads_option(CLI::App& command, int& threads) {
  command
      .add_option("--threads", threads,
                  "CPU threads (default: one for each core, within a container's quota)")
      ->check(between(1, 1024));
}

}  // namespace flashmoon::cli
