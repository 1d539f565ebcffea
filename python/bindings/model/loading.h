// Loads a model without the GIL, and tells Python how that goes.
#pragma once

#include "arguments.h"
#include "completion/completion.h"

namespace flashmoon::python {

/// A model, and the one engine that all its requests share.
struct LoadedModel {
  std::string name;
  EngineOptions options;
  bool is_on_gpu = false;
  std::string device_description;
  completion::Completer completer;

  const Engine& engine() const { return completer.engine(); }
  const Model& model() const { return engine().model(); }

  /// The same weights, with a new engine.
  LoadedModel renewed() const;
};

/// Calls `on_progress(phase, bytes, total_bytes)` and `on_warning(text)`, which may raise.
LoadedModel load(const nb::bytes& model, const nb::dict& options, nb::handle on_progress,
                 nb::handle on_warning);

/// Of the latest call on this thread, if its device had one. It needs the GIL.
void issue_device_warning();

}  // namespace flashmoon::python
