// What a user may give as a model, on every native host.
#pragma once

#include "flashmoon/hub.h"

namespace flashmoon::hub {

/// A folder or a file, or else what `hub_files` takes, as are the callbacks. `model` is in UTF-8.
ModelFiles open_model(const std::string& model, DownloadProgress progress,
                      std::function<void(std::string_view)> log);

/// Without a URL's query, which may hold a signature.
inline std::string shown_name(const std::string& model) { return model.substr(0, model.find('?')); }

}  // namespace flashmoon::hub
