// The model behind the server, which is loaded again after its GPU is lost.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "completion/completion.h"
#include "llm/checked_model.h"

namespace flashmoon::server {

struct ModelSettings {
  /// What responses call it.
  std::string name;
  std::function<llm::CheckedModel()> load;
  EngineOptions engine{};
  /// As a Completer takes them.
  std::string defaults = "{}";
};

using Log = std::function<void(std::string_view line)>;

/// For any number of threads.
class ServedModel {
 public:
  using Loaded = std::shared_ptr<const completion::Completer>;

  /// Loads it, or throws.
  ServedModel(ModelSettings settings, Log log);

  const std::string& name() const { return settings_.name; }

  /// After a loss, the first caller loads it and the others wait. Throws an ApiError if that fails.
  Loaded get();
  /// This one has thrown DeviceLost.
  void lose(const Loaded& lost);

  // These never wait for a load.

  /// False from when a load fails until one succeeds.
  bool is_healthy() const;
  EngineStatistics statistics() const;

 private:
  Loaded load() const;
  Loaded present() const;

  ModelSettings settings_;
  Log log_;
  std::mutex loading_;
  /// Guards the rest.
  mutable std::mutex mutex_;
  Loaded loaded_;
  bool is_healthy_ = true;
};

}  // namespace flashmoon::server
