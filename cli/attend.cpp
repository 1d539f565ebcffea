// flashmoon attend
#include <set>

#include "attention/problem.h"
#include "commands.h"
#include "core/message.h"
#include "flashmoon/gpu_attention.h"
#include "io/diagnosis.h"
#include "io/safetensors.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

struct AttendArguments {
  std::filesystem::path input;
  std::filesystem::path output;
  std::string device;
  AttentionOptions options;
  bool lse = false;
};

Tensor compute(std::string_view device, const TensorView& q, const TensorView& k,
               const TensorView& v, const AttentionOptions& options) {
  if (device == "reference") return convert(reference::attention(q, k, v, options), q.dtype);
  const std::optional<gpu::Device> gpu = select_device(device);
  return gpu ? attention(*gpu, q, k, v, options) : attention(q, k, v, options);
}

using OptionalInput = std::optional<TensorView> AttentionOptions::*;

constexpr std::array<std::pair<std::string_view, OptionalInput>, 11> kOptionalInputs{
    {{"mask", &AttentionOptions::mask},
     {"kv_lengths", &AttentionOptions::kv_lengths},
     {"sinks", &AttentionOptions::sinks},
     {"q_lengths", &AttentionOptions::q_lengths},
     {"q_offsets", &AttentionOptions::q_offsets},
     {"kv_offsets", &AttentionOptions::kv_offsets},
     {"page_table", &AttentionOptions::page_table},
     {"k_scales", &AttentionOptions::k_scales},
     {"v_scales", &AttentionOptions::v_scales},
     {"alibi_slopes", &AttentionOptions::alibi_slopes},
     {"step", &AttentionOptions::step}}};

std::string optional_names() {
  std::string names;
  for (const auto& [name, input] : kOptionalInputs)
    names += concat(names.empty() ? "" : ", ", name);
  return names;
}

/// A mask under another name would otherwise be left out in silence.
void warn_of_unused(const io::SafetensorsFile& file) {
  std::set<std::string_view> inputs{"q", "k", "v"};
  for (const auto& [name, input] : kOptionalInputs) inputs.insert(name);
  for (const std::string& name : file.header().names()) {
    if (inputs.contains(name)) continue;
    note(concat("Warning: the tensor '", io::excerpt(name), "' is not used; attend reads q, k, v, ",
                optional_names(), "."));
  }
}

/// Unmaps the input before returning, since the output may replace it.
std::map<std::string, Tensor> results_of(const AttendArguments& arguments) {
  const io::SafetensorsFile file(arguments.input);
  warn_of_unused(file);
  const TensorView q = file.at("q");
  const TensorView k = file.at("k");
  const TensorView v = file.at("v");
  AttentionOptions options = arguments.options;
  for (const auto& [name, input] : kOptionalInputs) options.*input = file.find(std::string(name));

  std::map<std::string, Tensor> results;
  if (arguments.lse) {
    const Shape out = attn::output_shape(q, k, v);
    options.lse =
        results.emplace("lse", Tensor(DType::f32, {out[0], out[1], out[2]})).first->second;
  }
  results.emplace("out", compute(arguments.device, q, k, v, options));
  return results;
}

void attend(const AttendArguments& arguments) {
  const std::map<std::string, Tensor> results = results_of(arguments);
  io::write_safetensors(arguments.output, {results.begin(), results.end()});
}

}  // namespace

void add_attend(CLI::App& app) {
  const auto arguments = std::make_shared<AttendArguments>();
  AttentionOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand("attend", "Compute attention on a file of tensors");
  command.footer(concat(
      "IN holds q [B,H,Sq,D], k [B,HKV,Skv,D] and v [B,HKV,Skv,DV] in f32, f16 or bf16. It may "
      "also hold the tensors of attention's options: ",
      optional_names(), ". OUT gets out [B,H,Sq,DV] in q's dtype."));
  command.add_option("IN", arguments->input, "A safetensors file")->type_name("FILE")->required();
  command.add_option("-o,--output", arguments->output, "The safetensors file to write")
      ->type_name("OUT")
      ->required();
  CLI::Option* device = add_device_option(command, arguments->device);
  device->description(device->get_description() + "; or reference, the f64 oracle");
  command.add_flag("--causal", options.causal, "Row i sees keys 0 to i + Skv - Sq");
  command.add_option("--scale", options.scale, "Multiplies q.k (default: 1/sqrt(D))");
  command.add_option("--softcap", options.softcap, "Turns each score into X tanh(score / X)");
  command.add_option("--window-left", options.window_left, "Keys seen before a row's position");
  command.add_option("--window-right", options.window_right, "Keys seen after a row's position");
  command.add_option("--dropout", options.dropout, "The chance that a weight is dropped");
  command.add_option("--seed", options.seed, "Dropout needs it");
  command.add_option("--block-rows", options.block_rows, "A hint for the queries in a tile");
  command.add_option("--block-cols", options.block_cols, "A hint for the keys in a tile");
  add_precision_option(command, options.precision, "fast if q, k and v are 16-bit");
  command.add_flag("--lse", arguments->lse, "Also write lse [B,H,Sq], each row's log-sum-exp");
  add_threads_option(command, options.threads);
  command.callback([arguments] { attend(*arguments); });
}

}  // namespace flashmoon::cli
