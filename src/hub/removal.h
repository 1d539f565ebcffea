// Deletes models from a cache, and leaves it as huggingface_hub expects it.
#pragma once

#include "hub/inventory.h"

namespace flashmoon::hub {

struct Removal {
  std::vector<CachedModel> models;
  std::int64_t freed_bytes = 0;
  /// Of files that were links to a store that repositories share, or to outside the cache.
  std::int64_t linked_bytes = 0;
};

/// An id alone means the whole repository. With a revision or a tag, the files that others use
/// stay. Throws, before it deletes anything, if the cache lacks the model, if it is being
/// downloaded, or if the way to a file leads through a link.
Removal remove_cached(const std::filesystem::path& root, std::string_view model);

}  // namespace flashmoon::hub
