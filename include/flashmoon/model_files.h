// How a host gives the model runner its files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

namespace flashmoon {

class File {
 public:
  virtual ~File() = default;

  virtual std::int64_t size() const = 0;
  /// Fills `bytes` from `offset`, or throws.
  virtual void read(std::int64_t offset, std::span<std::byte> bytes) const = 0;
  /// The whole file, if it is in memory or can be mapped. The CPU then uses weights that are not
  /// to be quantized where they lie.
  virtual const std::byte* data() const { return nullptr; }
};

/// Opens a file of the model by name, such as "config.json"; null if the model has none. `required`
/// says that loading will fail without it, which a source may use to try harder.
///
/// A model in GGUF has no "config.json", and gives its file as "model.gguf". If that is the first
/// of several parts, the next is "model-00002-of-00003.gguf", and so on.
using ModelFiles = std::function<std::shared_ptr<const File>(std::string_view name, bool required)>;

/// The files in a folder. If it has GGUF files and no safetensors, the model is the only one of
/// those, or else that in Q4_K_M, or else that in Q8_0.
ModelFiles folder_files(const std::filesystem::path& folder);

/// A GGUF file, or any part of a split one, whose other parts lie beside it.
ModelFiles gguf_files(const std::filesystem::path& file);

}  // namespace flashmoon
