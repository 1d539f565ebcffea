// A model's files, which JavaScript fetches: ModelFiles of web/src/files/types.ts.
#pragma once

#include "js/value.h"
#include "llm/backend.h"

namespace flashmoon::web {

llm::Sources sources_of(const js::Value& files);

/// A ByteRange of one of these sources.
js::Value range_of(const llm::Source& file, int64_t offset, int64_t bytes);
js::Value ranges_of(std::span<const llm::Transfer> transfers);

}  // namespace flashmoon::web
