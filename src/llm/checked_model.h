// How every host loads a model: on its device, through the MATCH gate, or else on the CPU.
#pragma once

#include "llm/model_state.h"

namespace flashmoon::llm {

/// The GPU failed the MATCH gate.
class Mismatch : public Error {
 public:
  using Error::Error;
};

/// What a host may add to loading.
class LoadHost {
 public:
  virtual ~LoadHost() = default;

  /// Nothing for the CPU.
  virtual Async<std::optional<gpu::Device>> open_device() { co_return std::nullopt; }
  /// The threads to use beside this device.
  virtual int threads(const std::optional<gpu::Device>& device) const = 0;
  /// Whether the CPU might do better after this, which is neither OutOfMemory nor a Mismatch.
  virtual bool may_be_the_gpus_fault(const Error& /*error*/) const { return true; }

  virtual void warn(std::string_view warning) = 0;
  virtual void warn_of_fallback(const std::string& warning) { warn(warning); }
  /// The model fits, and these are about to be read.
  virtual Async<> prepare(std::span<const Transfer> /*reads*/, int /*threads*/) { co_return; }
  virtual void on_copied(int64_t /*bytes*/) {}
  virtual void on_checking() {}
};

struct CheckedModel {
  Model model;
  std::optional<gpu::Device> device{};
  /// On a GPU, the result of the MATCH gate.
  std::optional<Agreement> gate{};
};

/// Without the gate.
Async<Model> load_model(const Sources& files, Quantization quantization,
                        const std::optional<gpu::Device>& device, LoadHost& host);

/// If `may_fall_back`, a GPU that is absent, too small or wrong gives way to the CPU.
Async<CheckedModel> load_checked(const Sources& files, Quantization quantization,
                                 bool may_fall_back, LoadHost& host);

}  // namespace flashmoon::llm
