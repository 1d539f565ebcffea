#include "llm/gguf_config.h"

#include <algorithm>

#include "llm/families/parts.h"
#include "llm/families/rope.h"
#include "llm/gguf_checkpoint.h"

namespace flashmoon::llm {
namespace {

/// The keys that start with `prefix` and a dot, without those.
Fields keys_under(const GgufPart& first, const std::string& prefix) {
  io::Json keys = io::Json::object();
  for (const auto& [key, value] : first.header.metadata().items()) {
    if (key.starts_with(prefix + ".")) keys[key.substr(prefix.size() + 1)] = value;
  }
  return {keys, first.name};
}

std::string architecture_of(const GgufPart& first) {
  const Fields general = keys_under(first, "general");
  const std::string type = general.text("type", "model");
  require(type == "model", first.name, " is not a model: its general.type is ",
          io::excerpt_of(type));
  require(general.has("architecture"), first.name, " has no general.architecture");
  return general.text("architecture");
}

io::Json restate_rope(const Fields& keys, int64_t head_size) {
  const std::string type = keys.text("rope.scaling.type", "none");
  const bool is_stretched = type != "none" && type != "longrope";
  const int64_t turning = keys.integer("rope.dimension_count", {2, head_size + 1}, head_size);
  // The half keeps the share from rounding down to one number less.
  const double share = (static_cast<double>(turning) + 0.5) / static_cast<double>(head_size);
  return {{"rope_type", is_stretched ? type : "default"},
          {"rope_theta", keys.number("rope.freq_base", 1e4)},
          {"partial_rotary_factor", std::min(share, 1.0)},
          {"factor", keys.raw("rope.scaling.factor")},
          {"original_max_position_embeddings", keys.raw("rope.scaling.original_context_length")},
          {"attention_factor", keys.raw("rope.scaling.yarn_attn_factor")},
          {"beta_fast", keys.raw("rope.scaling.yarn_beta_fast")},
          {"beta_slow", keys.raw("rope.scaling.yarn_beta_slow")},
          {"truncate", keys.raw("rope.scaling.yarn_truncate")}};
}

/// What every architecture has. A null keeps a family's default from filling in.
io::Json restate_common(const GgufFacts& file) {
  const Fields& keys = file.keys;
  const std::optional<int64_t> vocabulary = file.rows_of("token_embd.weight");
  require(vocabulary.has_value(), keys.source(), " has no tensor 'token_embd.weight'");
  const int64_t hidden = keys.integer("embedding_length", kWidths);
  const int64_t heads = keys.integer("attention.head_count", kCounts);
  const int64_t head_size = keys.integer("attention.key_length", kCounts, hidden / heads);
  const int64_t blocks = keys.integer("block_count", kCounts);
  const int64_t window = keys.integer("attention.sliding_window", {0, INT32_MAX}, 0);
  // Where these differ between layers, the family says how.
  const auto first_of = [&](const char* key) {
    return keys.list(key).empty() ? io::Json() : keys.list(key).front();
  };
  return {{"vocab_size", *vocabulary},
          {"hidden_size", hidden},
          {"intermediate_size", first_of("feed_forward_length")},
          {"num_hidden_layers", blocks - keys.integer("nextn_predict_layers", {0, blocks}, 0)},
          {"num_attention_heads", heads},
          {"num_key_value_heads", first_of("attention.head_count_kv")},
          {"head_dim", head_size},
          {"max_position_embeddings", keys.integer("context_length", {2, (1 << 24) + 1})},
          {"rms_norm_eps", keys.positive("attention.layer_norm_rms_epsilon")},
          {"sliding_window", window > 0 ? io::Json(window) : io::Json()},
          {"is_causal", keys.flag("attention.causal", true)},
          {"rope_parameters", restate_rope(keys, head_size)},
          {"attention_bias", file.rows_of("blk.0.attn_output.bias").has_value()},
          {"tie_word_embeddings", !file.rows_of("output.weight")}};
}

Async<std::vector<double>> read_divisors(const Checkpoint& checkpoint, const std::string& name,
                                         const Rotation& rotation) {
  const StoredTensor stored = checkpoint.find(name, {std::ssize(rotation.frequencies)});
  std::vector<std::byte> bytes(stored.bytes());
  co_await stored.file->peek(stored.offset, bytes);
  std::vector<double> divisors(stored.shape[0]);
  copy({divisors.data(), stored.shape}, {bytes.data(), stored.dtype, stored.shape});
  require(std::ranges::all_of(divisors, [](double divisor) { return divisor > 1e-30; }), "tensor '",
          name, "' must hold positive numbers");
  co_return divisors;
}

}  // namespace

Config parse_gguf_config(const GgufSet& set) {
  const GgufPart& first = set.front();
  const std::string architecture = architecture_of(first);
  const GgufFacts file{keys_under(first, architecture),
                       [&](const std::string& name) -> std::optional<int64_t> {
                         const io::GgufTensor* tensor = find_in(set, name).tensor;
                         if (tensor == nullptr || tensor->shape.empty()) return std::nullopt;
                         return tensor->shape.front();
                       }};
  require(file.keys.integer("expert_count", {0, INT32_MAX}, 0) <= 1, first.name, ": this ",
          io::excerpt_of(architecture), " model is a mixture of experts, which is not supported");
  require(!keys_under(first, "prism").has("hadamard.version"), first.name,
          ": its weights need a Hadamard transform, which is not supported");
  const Family& family = family_of_architecture(architecture, first.name);

  io::Json fields = restate_common(file);
  fields["model_type"] = family.model_type;
  if (family.restate != nullptr) family.restate(file, fields);
  Config config = parse_config(Fields(fields, first.name));
  config.storage = {.norms_lack_one = false,
                    .interleaved_pairs = family.gguf_interleaves_pairs,
                    .log_decay = false,
                    .tiled_heads = true};
  return config;
}

Async<> read_rope_divisors(const GgufSet& set, const Checkpoint& checkpoint, Config& config) {
  Rotation& rotation = config.rotations.front();
  if (checkpoint.contains(kRopeDivisors)) {
    const std::vector<double> divisors =
        co_await read_divisors(checkpoint, kRopeDivisors, rotation);
    std::ranges::transform(rotation.frequencies, divisors, rotation.frequencies.begin(),
                           std::divides());
  }
  if (!checkpoint.contains(kLongDivisors)) co_return;
  const std::vector<double> if_short = co_await read_divisors(checkpoint, kShortDivisors, rotation);
  const std::vector<double> if_long = co_await read_divisors(checkpoint, kLongDivisors, rotation);
  const Fields keys = keys_under(set.front(), architecture_of(set.front()));
  divide_by_length(rotation, keys.integer("rope.scaling.original_context_length", {2, 1 << 24}),
                   if_short, if_long);
  rotation.factor = keys.positive("rope.scaling.attn_factor", 1);
}

Fields restate_generation(const GgufPart& first) {
  const io::Json& metadata = first.header.metadata();
  const Fields sampling = keys_under(first, "general.sampling");
  const bool samples = sampling.has("temp") || sampling.has("top_k") || sampling.has("top_p");
  return {{{"do_sample", samples},
           {"temperature", sampling.raw("temp")},
           {"top_k", sampling.raw("top_k")},
           {"top_p", sampling.raw("top_p")},
           {"min_p", sampling.raw("min_p")},
           {"repetition_penalty", sampling.raw("penalty_repeat")},
           {"suppress_tokens", io::member(metadata, "tokenizer.ggml.suppress_tokens")}},
          first.name};
}

}  // namespace flashmoon::llm
