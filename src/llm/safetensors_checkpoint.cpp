#include "llm/safetensors_checkpoint.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "io/diagnosis.h"
#include "llm/families/family.h"
#include "llm/network.h"
#include "llm/tensor_files.h"

namespace flashmoon::llm {
namespace {

constexpr int64_t kComparedAtOnce = 1 << 19;
// Training a head changes every row of it, and added tokens lie at one end of a vocabulary.
constexpr int64_t kRowsSampledAtEachEnd = 512;

/// Not of a multimodal model's other towers, nor of a layer for guessing further tokens.
bool is_of_text_model(std::string_view name) {
  if (name.starts_with("model.")) name.remove_prefix(name.find('.') + 1);
  return std::ranges::none_of(std::array{"vision_", "visual.", "audio_", "embed_vision.",
                                         "embed_audio.", "multi_modal_", "mtp."},
                              [&](const char* start) { return name.starts_with(start); });
}

/// A model that was saved without its head, or inside a wrapper, has one "model." less or more. In
/// a multimodal one it is the "language_model".
std::string stored_name(const TensorFiles& tensors, const std::string& name) {
  constexpr std::string_view kPrefix = "model.";
  const std::string bare = name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0);
  for (const std::string& candidate :
       {name, bare, concat(kPrefix, name), "model.language_model." + bare, "language_model." + name,
        "language_model." + bare}) {
    if (tensors.contains(candidate)) return candidate;
  }
  return name;
}

void refuse_mlx(const TensorFiles& tensors) {
  require(!tensors.contains(stored_name(tensors, "model.layers.0.mlp.down_proj.scales")) &&
              !tensors.contains(stored_name(tensors, "model.layers.0.self_attn.q_proj.scales")),
          "the weights were quantized by MLX, whose format is not supported. ", kUseTheOriginal);
}

/// Nothing if the rows are neither stored nor within reach.
Async<std::optional<Tensor>> read_rows(const StoredTensor& table, Range rows) {
  const StoredTensor part = table.rows(rows);
  Tensor values(part.dtype, part.shape);
  if (!co_await part.file->read_if_reachable(part.offset, values.bytes())) co_return std::nullopt;
  co_return std::move(values);
}

bool hold_the_same(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) return hold_the_same(convert(a, DType::f64), convert(b, DType::f64));
  return std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0;
}

/// Of a download only the ends are compared, which saves fetching a copy: 311 MB for Qwen3-0.6B.
Async<bool> is_a_copy(const StoredTensor& head, const StoredTensor& embedding, const Warn& warn) {
  const int64_t rows = head.shape[0];
  std::vector<Range> compared{{0, rows}};
  if (head.file->is_remote() && rows > 2 * kRowsSampledAtEachEnd) {
    compared = {{0, kRowsSampledAtEachEnd}, {rows - kRowsSampledAtEachEnd, rows}};
  }
  const int64_t step = ceil_div(kComparedAtOnce, head.shape[1]);
  for (const Range range : compared) {
    for (int64_t first = range.begin; first < range.end; first += step) {
      const Range piece{first, std::min(first + step, range.end)};
      const std::optional<Tensor> of_head = co_await read_rows(head, piece);
      const std::optional<Tensor> of_embedding = co_await read_rows(embedding, piece);
      if (!of_head || !of_embedding) {
        warn(concat("'", head.name, "' is not in the cache and cannot be downloaded, so it is ",
                    "taken to equal the embedding, as config.json says"));
        co_return true;
      }
      if (!hold_the_same(*of_head, *of_embedding)) co_return false;
    }
  }
  co_return true;
}

void warn_of_unused(std::set<std::string> unused, const Config& config,
                    const Checkpoint& checkpoint, const Warn& warn) {
  for (const Transfer& transfer : plan_network(config, checkpoint, {}).transfers) {
    unused.erase(transfer.from.name);
  }
  // Older versions of transformers saved RoPE's frequencies.
  std::erase_if(unused, [](const std::string& name) {
    return name.ends_with(".inv_freq") || !is_of_text_model(name);
  });
  if (unused.empty()) return;
  warn(concat("config.json has no use for the tensor '", io::excerpt(*unused.begin()), "'",
              unused.size() > 1 ? concat(" and ", unused.size() - 1, " more") : ""));
}

}  // namespace

Async<Checkpoint> open_safetensors(const Sources& files, Config& config, const Warn& warn) {
  const auto tensors = std::make_shared<const TensorFiles>(
      co_await TensorFiles::open(files, config.storage.weights_file, is_of_text_model));
  refuse_mlx(*tensors);
  if (co_await files(kAdapterConfig, false)) {
    warn(concat(kAdapterConfig, ": the adapter beside the weights is not applied. ", kMergeIt));
  }

  const std::vector<std::string> names = tensors->names();
  std::set<std::string> unused(names.begin(), names.end());
  for (const std::string& name : spare_tensors(config)) unused.erase(stored_name(*tensors, name));
  const std::string usual_embedding = concat(kEmbeddingName, ".weight");
  std::string embedding = stored_name(*tensors, usual_embedding);
  const std::string head = stored_name(*tensors, concat(kHeadName, ".weight"));
  if (config.tied_embeddings && tensors->contains(head)) {
    unused.erase(head);
    if (tensors->contains(embedding)) {
      const Shape shape{config.vocabulary, config.hidden};
      const StoredTensor of_head = tensors->find(head, shape);
      const StoredTensor of_embedding = tensors->find(embedding, shape);
      config.tied_embeddings = co_await is_a_copy(of_head, of_embedding, warn);
    } else {
      embedding = head;
    }
  }
  Checkpoint checkpoint{
      [=](const std::string& name, const Shape& shape) {
        return tensors->find(name == usual_embedding ? embedding : stored_name(*tensors, name),
                             shape);
      },
      [=](const std::string& name) { return tensors->contains(stored_name(*tensors, name)); }};
  warn_of_unused(std::move(unused), config, checkpoint, warn);
  co_return checkpoint;
}

}  // namespace flashmoon::llm
