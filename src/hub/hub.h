// Model files from the Hugging Face hub, kept in the cache that huggingface_hub also uses.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "flashmoon/hub.h"

namespace flashmoon::hub {

/// In bytes. `total` is 0 until the hub has described the file.
struct Progress {
  std::string_view file;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

/// A request fails if it has no connection after the first, or meets silence for the second.
struct Timeouts {
  std::chrono::milliseconds connection;
  std::chrono::milliseconds silence;
};

struct Settings {
  std::string endpoint = "https://huggingface.co";
  std::string token;
  std::filesystem::path cache;
  bool offline = false;
  /// The certificate authorities to trust, where libcurl's own will not do.
  std::string ca_file;
  std::string ca_folder;

  /// Called as bytes arrive and many times a second during any wait, but never for a cached file.
  /// It may throw to cancel: the exception passes through, and a later fetch resumes.
  std::function<void(const Progress&)> progress;
  /// Told of long waits, and of whatever a fetch goes on without.
  std::function<void(std::string_view)> log = [](std::string_view) {};

  /// A fetch gives up after this many requests in a row that bring nothing new.
  int attempts = 5;
  /// The pause between them doubles from the first, or is what the server asks for.
  std::chrono::milliseconds first_pause{500};
  /// The hub's quotas last five minutes.
  std::chrono::milliseconds longest_pause{310'000};
  Timeouts timeouts{std::chrono::seconds(30), std::chrono::seconds(30)};
  /// For the requests that may delay a cached model. See `Repository::locate`.
  Timeouts probe_timeouts{std::chrono::seconds(2), std::chrono::seconds(10)};

  /// Reads HF_ENDPOINT, HF_TOKEN, HF_TOKEN_PATH, HF_HUB_DISABLE_IMPLICIT_TOKEN, HF_HUB_CACHE,
  /// HF_HOME, XDG_CACHE_HOME and HF_HUB_OFFLINE as huggingface_hub does, and CURL_CA_BUNDLE,
  /// SSL_CERT_FILE and SSL_CERT_DIR as curl does.
  static Settings from_environment();

  /// With the callbacks of `hub_files`, which may be empty.
  Settings reporting_to(DownloadProgress on_progress,
                        std::function<void(std::string_view)> on_log) const;
};

}  // namespace flashmoon::hub
