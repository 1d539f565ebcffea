// Models from the Hugging Face hub.
#pragma once

#include <string>

#include "flashmoon/model_files.h"

namespace flashmoon {

/// Told of a download's bytes, many times a second. `total` is 0 until it is known. Throwing
/// cancels the download, which the next attempt resumes.
using DownloadProgress =
    std::function<void(std::string_view file, std::int64_t done, std::int64_t total)>;

/// The files of "OWNER/NAME[@REVISION][:TAG]", from the standard Hugging Face cache, downloaded
/// first if need be. The tag chooses a GGUF file, as in ":Q4_K_M". The address of the model's page
/// on the hub will do too, and so will that of a GGUF file on any server.
ModelFiles hub_files(const std::string& id, DownloadProgress progress = {});

/// The same. `log` is told of long waits, of a token that the hub refuses, and of a cached model
/// that starts without the hub's word on its optional files.
ModelFiles hub_files(const std::string& id, DownloadProgress progress,
                     std::function<void(std::string_view)> log);

}  // namespace flashmoon
