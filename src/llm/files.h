// A model's files on a disk.
#pragma once

#include "flashmoon/model_files.h"

namespace flashmoon::llm {

std::shared_ptr<const File> open_file(const std::filesystem::path& path);

}  // namespace flashmoon::llm
