#include "llm/gguf_checkpoint.h"

#include <algorithm>
#include <set>

#include "core/message.h"
#include "io/diagnosis.h"
#include "llm/network.h"

namespace flashmoon::llm {
namespace {

struct Renaming {
  std::string_view in_transformers;
  std::string_view in_gguf;
};

// Where a name has two rows, the first that the file has counts. Layers' tensors lie under
// "model.layers.N." and "blk.N.", and ".weight" and ".bias" are the same in both.
constexpr Renaming kRenamings[] = {{"model.embed_tokens", "token_embd"},
                                   {"model.norm", "output_norm"},
                                   {"lm_head", "output"},
                                   {"input_layernorm", "attn_norm"},
                                   {"self_attn.q_proj", "attn_q"},
                                   {"self_attn.k_proj", "attn_k"},
                                   {"self_attn.v_proj", "attn_v"},
                                   {"self_attn.qkv_proj", "attn_qkv"},
                                   {"self_attn.q_norm", "attn_q_norm"},
                                   {"self_attn.k_norm", "attn_k_norm"},
                                   {"self_attn.o_proj", "attn_output"},
                                   {"post_attention_layernorm", "post_attention_norm"},
                                   {"post_attention_layernorm", "ffn_norm"},
                                   {"pre_feedforward_layernorm", "ffn_norm"},
                                   {"post_feedforward_layernorm", "post_ffw_norm"},
                                   {"mlp.gate_proj", "ffn_gate"},
                                   {"mlp.up_proj", "ffn_up"},
                                   {"mlp.gate_up_proj", "ffn_up"},
                                   {"mlp.down_proj", "ffn_down"},

                                   {"linear_attn.in_proj_qkv", "attn_qkv"},
                                   {"linear_attn.in_proj_z", "attn_gate"},
                                   {"linear_attn.in_proj_qkv_z", "attn_qkv_gate"},
                                   {"linear_attn.in_proj_b", "ssm_beta"},
                                   {"linear_attn.in_proj_a", "ssm_alpha"},
                                   {"linear_attn.in_proj_b_a", "ssm_beta_alpha"},
                                   {"linear_attn.conv1d", "ssm_conv1d"},
                                   {"linear_attn.A_log", "ssm_a"},
                                   {"linear_attn.dt_bias", "ssm_dt.bias"},
                                   {"linear_attn.norm", "ssm_norm"},
                                   {"linear_attn.out_proj", "ssm_out"},

                                   {"model.embed_tokens_per_layer", "per_layer_token_embd"},
                                   {"model.per_layer_model_projection", "per_layer_model_proj"},
                                   {"model.per_layer_projection_norm", "per_layer_proj_norm"},
                                   {"per_layer_input_gate", "inp_gate"},
                                   {"per_layer_projection", "proj"},
                                   {"post_per_layer_input_norm", "post_norm"},
                                   {"layer_scalar", "layer_output_scale.weight"}};

std::string gguf_name(const GgufSet& set, const std::string& name) {
  constexpr std::string_view kLayers = "model.layers.";
  const std::size_t begin = name.starts_with(kLayers) ? name.find('.', kLayers.size()) + 1 : 0;
  const std::size_t end =
      name.ends_with(".weight") || name.ends_with(".bias") ? name.rfind('.') : name.size();
  const std::string layer =
      begin > 0 ? "blk." + name.substr(kLayers.size(), begin - kLayers.size()) : "";
  std::string renamed = name;
  for (const auto& [in_transformers, in_gguf] : kRenamings) {
    if (in_transformers != std::string_view(name).substr(begin, end - begin)) continue;
    renamed = concat(layer, in_gguf, name.substr(end));
    if (find_in(set, renamed).tensor != nullptr) break;
  }
  return renamed;
}

std::vector<int64_t> without_ones(std::vector<int64_t> sizes) {
  std::erase(sizes, 1);
  return sizes;
}

StoredTensor locate(const GgufSet& set, const std::string& name, const Shape& shape) {
  const auto [part, tensor] = find_in(set, name);
  require(tensor != nullptr, set.front().name, " has no tensor '", name, "'");
  require(without_ones(tensor->shape) == without_ones({shape.begin(), shape.end()}), "tensor '",
          name, "' has shape ", Shape(tensor->shape), ", but the file's keys call for ", shape);
  const ops::GgufType* type = ops::find_gguf_type(tensor->type);
  require(type != nullptr, part->name, ": tensor '", name, "' is ",
          ops::gguf_type_name(tensor->type),
          ", which is not supported. Take a file in Q4_K_M, Q5_K_M, Q6_K, Q8_0 or IQ4_XS");
  const bool has_blocks = type->block_width > 1;
  require(!has_blocks || (shape.rank() == 2 && shape[1] % type->block_width == 0), "tensor '", name,
          "' has shape ", shape, ", but ", type->name, " needs rows that are multiples of ",
          type->block_width);
  StoredTensor stored{part->file, tensor->offset, type->held_as, shape, name};
  if (has_blocks) stored.blocks = type;
  require(stored.bytes() <= part->file->size() - stored.offset, part->name,
          " is cut short: it has ", part->file->size(), " bytes, but tensor '", name, "' ends at ",
          stored.offset + stored.bytes());
  return stored;
}

void refuse_unused(const GgufSet& set, const Config& config, const Checkpoint& checkpoint) {
  std::set<std::string, std::less<>> used{kRopeDivisors, kShortDivisors, kLongDivisors};
  for (const Transfer& transfer : plan_network(config, checkpoint, {}).transfers) {
    used.insert(transfer.from.name);
  }
  for (const std::string& name : spare_tensors(config)) used.insert(gguf_name(set, name));
  // Qwen3.5's layer for guessing further tokens comes after the rest.
  const std::string drafting_layer = concat("blk.", config.layers.size(), ".");
  const bool drafts = find_in(set, drafting_layer + "nextn.eh_proj.weight").tensor != nullptr;
  for (const GgufPart& part : set) {
    for (const auto& [name, tensor] : part.header.tensors()) {
      require(used.contains(name) || (drafts && name.starts_with(drafting_layer)), part.name,
              ": tensor '", io::excerpt(name), "' is not supported in this architecture");
    }
  }
}

}  // namespace

GgufPlace find_in(const GgufSet& set, std::string_view name) {
  for (const GgufPart& part : set) {
    const auto found = part.header.tensors().find(name);
    if (found != part.header.tensors().end()) return {&part, &found->second};
  }
  return {};
}

Checkpoint open_gguf_checkpoint(const std::shared_ptr<const GgufSet>& set, const Config& config) {
  // Only the lack of a gate shows that ffn_up is both.
  const bool has_gates = find_in(*set, "blk.0.ffn_gate.weight").tensor != nullptr;
  Checkpoint checkpoint{[set](const std::string& name, const Shape& shape) {
                          return locate(*set, gguf_name(*set, name), shape);
                        },
                        [set, has_gates](const std::string& name) {
                          if (has_gates && name.ends_with("gate_up_proj.weight")) return false;
                          return find_in(*set, gguf_name(*set, name)).tensor != nullptr;
                        }};
  refuse_unused(*set, config, checkpoint);
  return checkpoint;
}

}  // namespace flashmoon::llm
