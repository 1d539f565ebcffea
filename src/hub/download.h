// Brings one file into the cache, resuming where an earlier attempt stopped.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "hub/cache.h"
#include "hub/http.h"
#include "hub/hub.h"

namespace flashmoon::hub {

struct RemoteFile {
  std::string_view name;
  std::string url;
  std::string etag;
  std::int64_t size = 0;
};

/// Makes `destination` in a snapshot hold the file, or waits for another process that is doing so.
/// It appears only once the size is right, and the hash too if the etag is one.
void download(const RemoteFile& file, const std::filesystem::path& destination, const Cache& cache,
              Client& client, const Settings& settings);

}  // namespace flashmoon::hub
