// Times a model's loading, prefill and decoding.
#pragma once

#include "bench/measure.h"
#include "flashmoon/model.h"

namespace flashmoon::bench {

struct ModelSettings {
  Target target;
  int threads = 0;
  /// Needs only config.json, and gives every tensor random bf16 values.
  bool random_weights = false;
  std::optional<DType> weights{};
  /// Its context is ignored.
  SequenceOptions sequence{};
  Sampling sampling{};
  /// In the longest prompt. Each run has another length.
  int64_t prefill_tokens = 512;
  int64_t decode_tokens = 128;
  /// The tokens already in the cache when each measurement starts.
  std::vector<int64_t> depths{0};
  int repeats = 3;
};

struct DepthResult {
  int64_t depth = 0;
  double prefill_per_second = 0;
  double decode_per_second = 0;
  /// The weights and the cache that decoding reads.
  double decode_gigabytes_per_second = 0;
};

struct ModelResult {
  double load_seconds = 0;
  /// The MATCH gate, with the compiling of its shaders.
  double gate_seconds = 0;
  int64_t weight_bytes = 0;
  int64_t cache_bytes = 0;
  int64_t gpu_bytes = 0;
  /// With the mapped pages of the checkpoint that were read.
  int64_t peak_host_bytes = 0;
  std::vector<DepthResult> depths;
};

/// Throws if the loaded model fails the MATCH gate.
Async<ModelResult> measure_model(const llm::Sources& files, const ModelSettings& settings);

}  // namespace flashmoon::bench
