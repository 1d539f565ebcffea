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
  std::string name;
  std::string url;
  /// Names its blob.
  std::string etag{};
  std::int64_t size = 0;
  /// What the server's answers must go on saying, where the URL names no commit.
  std::string validator{};

  /// Without the query, which may hold a signature.
  std::string shown_url() const { return url.substr(0, url.find('?')); }

  /// Why a body is neither the file nor its bytes from `offset`. Empty if it may be.
  std::string object_to(const Response& response, std::int64_t offset) const;
};

/// Makes the commit's snapshot hold the file, or waits for another process that is doing so.
/// It appears only once the size is right, and the hash too if the etag is one.
void download(const RemoteFile& file, const std::string& commit, const Cache& cache, Client& client,
              const Settings& settings);

}  // namespace flashmoon::hub
