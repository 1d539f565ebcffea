// The models that a cache holds, whichever program put them there.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/cache.h"

namespace flashmoon::hub {

/// The safetensors model of one commit, or one of its GGUF models.
struct CachedModel {
  /// As `hub_files` takes it, but that a URL lacks its query.
  std::string name;
  /// Empty for downloads of another program, of which only the bytes are known.
  std::string commit;
  std::int64_t bytes = 0;
  bool is_unfinished = false;
};

/// Sorted by name. Models share the files that are equal, so their sizes may add up to too much.
std::vector<CachedModel> list_cached(const std::filesystem::path& root);

/// The ids of the repositories in a cache.
std::vector<std::string> cached_ids(const std::filesystem::path& root);
std::vector<CachedModel> models_in(const Cache& cache, const std::string& id);

}  // namespace flashmoon::hub
