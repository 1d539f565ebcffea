// A model's files on a disk.
#pragma once

#include "flashmoon/model_files.h"

namespace flashmoon::llm {

/// `name` is what the model calls it.
std::shared_ptr<const File> open_file(const std::filesystem::path& path,
                                      std::string_view name = "");

}  // namespace flashmoon::llm
