// Phi-3, which Phi-3.5 and Phi-4 are too. It is Mistral with LongRoPE, perhaps on part of a head.
#include "llm/families/parts.h"
#include "llm/families/rope.h"

namespace flashmoon::llm {
namespace {

Config configure_phi3(const Fields& fields) {
  const AttentionConfig attention = parse_attention(fields);
  Config config = parse_trunk(fields);
  for (LayerConfig& layer : config.layers) layer.mixer = attention;
  slide(fields, std::vector(config.layers.size(), true), config);

  io::Json rope = rope_fields(fields).json();
  // Its first releases had other names for it.
  for (const char* key : {"type", "rope_type"}) {
    if (rope[key] == "su" || rope[key] == "yarn") rope[key] = "longrope";
  }
  config.rotations = {parse_rotation({rope, fields.source()}, attention.head_size,
                                     config.max_context, Partial::allowed)};
  return config;
}

}  // namespace

const Family kPhi3{.model_type = "phi3",
                   .architecture = "phi3",
                   .defaults = R"({"vocab_size": 32064, "hidden_size": 3072,
    "intermediate_size": 8192, "max_position_embeddings": 4096,
    "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})",
                   .configure = configure_phi3};

}  // namespace flashmoon::llm
