// A model in GGUF: one file, or the parts of a split one. Only headers are read.
#pragma once

#include <string>
#include <vector>

#include "io/gguf.h"
#include "llm/source.h"

namespace flashmoon::llm {

struct GgufPart {
  std::string name;
  std::shared_ptr<const Source> file;
  io::GgufHeader header;
};

/// The first part holds the metadata. No tensor is in two.
using GgufSet = std::vector<GgufPart>;

/// Null if the files are those of a transformers folder.
Async<std::shared_ptr<const GgufSet>> open_gguf_set(const Sources& files);

}  // namespace flashmoon::llm
