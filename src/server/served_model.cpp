#include "server/served_model.h"

#include <algorithm>

#include "core/message.h"
#include "server/api_error.h"

namespace flashmoon::server {
namespace {

/// A GPU compiles shaders for each size of batch. Replies that end one after another pass through
/// them all, so that the first clients need not wait for that.
void warm(const Engine& engine, int sequences) {
  const std::int64_t length = std::min<std::int64_t>(40, engine.context() - 1);
  std::vector<flashmoon::Request> requests;
  requests.reserve(sequences);
  for (Token index = 0; index < sequences; ++index) {
    requests.push_back({std::vector<Token>(length, index), {.max_tokens = 8 + index}});
  }
  engine.generate_all(std::span(requests).first(1));
  engine.generate_all(requests);
}

}  // namespace

ServedModel::ServedModel(ModelSettings settings, Log log)
    : settings_(std::move(settings)), log_(std::move(log)), loaded_(load()) {}

ServedModel::Loaded ServedModel::get() {
  if (Loaded loaded = present()) return loaded;
  const std::scoped_lock turn(loading_);
  if (Loaded loaded = present()) return loaded;
  log_("Loading the model again.");
  Loaded loaded;
  try {
    loaded = load();
  } catch (const std::exception& error) {
    // It may name this machine's files, which are not the client's business.
    log_(concat("Warning: ", error.what()));
  }
  const std::scoped_lock lock(mutex_);
  loaded_ = loaded;
  is_healthy_ = loaded != nullptr;
  if (loaded) return loaded;
  throw ApiError(503, "device_lost", "the GPU was lost, and the model could not be loaded again");
}

void ServedModel::lose(const Loaded& lost) {
  const std::scoped_lock lock(mutex_);
  if (loaded_ == lost) loaded_.reset();
}

bool ServedModel::is_healthy() const {
  const std::scoped_lock lock(mutex_);
  return is_healthy_;
}

EngineStatistics ServedModel::statistics() const {
  const Loaded loaded = present();
  return loaded ? loaded->engine().statistics() : EngineStatistics{};
}

ServedModel::Loaded ServedModel::load() const {
  const llm::CheckedModel checked = settings_.load();
  const Engine engine(checked.model, settings_.engine);
  Loaded loaded = std::make_shared<completion::Completer>(engine, name(), settings_.defaults);
  if (checked.device && checked.device->info().kind != gpu::AdapterKind::software) {
    warm(engine, settings_.engine.max_sequences);
  }
  return loaded;
}

ServedModel::Loaded ServedModel::present() const {
  const std::scoped_lock lock(mutex_);
  return loaded_;
}

}  // namespace flashmoon::server
