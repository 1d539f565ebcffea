#include "llm/network.h"

#include "core/message.h"
#include "core/quantized.h"

namespace flashmoon::llm {
namespace {

/// No kernel reads f64.
DType held_as(const StoredTensor& stored) {
  return stored.dtype == DType::f64 ? DType::f32 : stored.dtype;
}

/// Without a backend it only lists the tensors, as transfers to nowhere.
class Placer {
 public:
  Placer(const Config& config, const Checkpoint& checkpoint, Quantization quantization,
         const Backend* backend)
      : config_(config), checkpoint_(checkpoint), quantization_(quantization), backend_(backend) {
    require(!quantization || is_quantized(*quantization),
            "weights can be quantized to q8 or q4, not ", quantization.value_or(DType::q8));
  }

  PlacedNetwork place(Extent extent) && {
    Network network;
    network.config = config_;
    network.quantization = quantization_;
    network.embedding = table("model.embed_tokens", extent.vocabulary);
    const int64_t embedding_bytes = bytes_;
    network.head =
        config_.tied_embeddings ? network.embedding : table("lm_head", extent.vocabulary);
    network.final_norm = norm("model.norm", config_.hidden);
    for (int64_t index = 0; index < extent.layers; ++index) network.layers.push_back(layer(index));
    network.weight_bytes = bytes_;
    network.step_bytes = bytes_ - (config_.tied_embeddings ? 0 : embedding_bytes);
    return {std::move(network), std::move(transfers_)};
  }

 private:
  struct Projection {
    std::string name;
    int64_t outputs;
  };

  Layer layer(int64_t index) {
    const auto name = [&](std::string_view part) {
      return concat("model.layers.", index, ".", part);
    };
    const int64_t hidden = config_.hidden;
    const int64_t q_width = config_.heads * config_.head_size;
    const int64_t kv_width = config_.kv_heads * config_.head_size;
    const std::vector<Projection> qkv{{name("self_attn.q_proj"), q_width},
                                      {name("self_attn.k_proj"), kv_width},
                                      {name("self_attn.v_proj"), kv_width}};
    const std::vector<Projection> output{{name("self_attn.o_proj"), hidden}};

    Layer layer;
    layer.attention_norm = norm(name("input_layernorm"), hidden);
    layer.qkv = weight(qkv, hidden);
    if (config_.qkv_bias) layer.qkv_bias = bias(qkv);
    if (config_.qk_norm) {
      layer.query_norm = norm(name("self_attn.q_norm"), config_.head_size);
      layer.key_norm = norm(name("self_attn.k_norm"), config_.head_size);
    }
    layer.output = weight(output, q_width);
    if (config_.output_bias) layer.output_bias = bias(output);
    layer.mlp_norm = norm(name("post_attention_layernorm"), hidden);
    layer.gate = weight({{name("mlp.gate_proj"), config_.intermediate}}, hidden);
    layer.up = weight({{name("mlp.up_proj"), config_.intermediate}}, hidden);
    layer.down = weight({{name("mlp.down_proj"), hidden}}, config_.intermediate);
    return layer;
  }

  Operand vector(DType dtype, int64_t length) const {
    return backend_ != nullptr ? backend_->alloc(dtype, {length}) : Operand({}, dtype, {length});
  }

  ops::Norm norm(const std::string& name, int64_t width) {
    const StoredTensor stored = checkpoint_(name + ".weight", {width});
    transfers_.push_back({stored, vector(held_as(stored), width)});
    return {transfers_.back().to, config_.epsilon};
  }

  /// Two matrices do far more harm in 4 bits than their size would suggest, and so keep 8: the head
  /// and the projection of the values. docs/models.md has the figures.
  Matrix matrix(const std::string& name, const Shape& shape) const {
    const StoredTensor stored = checkpoint_(name + ".weight", shape);
    if (!quantization_ || shape[1] % kBlockWidth != 0) return {stored, held_as(stored)};
    const bool is_head = name == (config_.tied_embeddings ? "model.embed_tokens" : "lm_head");
    return {stored, is_head || name.ends_with(".v_proj") ? DType::q8 : *quantization_};
  }

  /// The embedding or the head.
  ops::Weight table(const std::string& name, int64_t rows) {
    const auto [stored, dtype] = matrix(name, {config_.vocabulary, config_.hidden});
    return stack({{stored.rows({0, rows}), dtype}});
  }

  ops::Weight stack(const std::vector<Matrix>& matrices) {
    for (const Matrix& matrix : matrices) bytes_ += matrix.layout().bytes();
    if (backend_ != nullptr) return backend_->place(matrices, transfers_);
    for (const Matrix& matrix : matrices) transfers_.push_back({matrix.stored, {}});
    return {};
  }

  ops::Weight weight(const std::vector<Projection>& projections, int64_t inputs) {
    std::vector<Matrix> matrices;
    matrices.reserve(projections.size());
    for (const auto& [name, outputs] : projections)
      matrices.push_back(matrix(name, {outputs, inputs}));
    return stack(matrices);
  }

  Operand bias(const std::vector<Projection>& projections) {
    int64_t length = 0;
    for (const Projection& projection : projections) length += projection.outputs;
    Operand joined = vector(DType::f32, length);
    for (int64_t begin = 0; const auto& [name, outputs] : projections) {
      transfers_.push_back(
          {checkpoint_(name + ".bias", {outputs}),
           backend_ != nullptr ? joined.slice(0, begin, begin + outputs) : joined});
      begin += outputs;
    }
    return joined;
  }

  const Config& config_;
  const Checkpoint& checkpoint_;
  Quantization quantization_;
  const Backend* backend_;
  std::vector<Transfer> transfers_;
  int64_t bytes_ = 0;
};

ops::Weight first_rows(const ops::Weight& weight, int64_t rows) {
  ops::Weight kept;
  for (auto part = weight.begin(); rows > 0; rows -= part++->shape[0]) {
    kept.push_back(part->slice(0, 0, std::min(rows, part->shape[0])));
  }
  return kept;
}

}  // namespace

PlacedNetwork place_network(const Config& config, const Checkpoint& checkpoint,
                            Quantization quantization, std::shared_ptr<const Backend> backend,
                            std::optional<Extent> extent) {
  const Extent wanted = extent.value_or(Extent{config.layers, config.vocabulary});
  auto [network, transfers] = Placer(config, checkpoint, quantization, backend.get()).place(wanted);
  network.backend = std::move(backend);
  return {cut_to(std::move(network), wanted), std::move(transfers)};
}

PlacedNetwork plan_network(const Config& config, const Checkpoint& checkpoint,
                           Quantization quantization) {
  return Placer(config, checkpoint, quantization, nullptr)
      .place({config.layers, config.vocabulary});
}

Network cut_to(Network network, Extent extent) {
  network.config.layers = extent.layers;
  network.config.vocabulary = extent.vocabulary;
  network.layers.resize(extent.layers);
  network.embedding = first_rows(network.embedding, extent.vocabulary);
  network.head = first_rows(network.head, extent.vocabulary);
  return network;
}

}  // namespace flashmoon::llm
