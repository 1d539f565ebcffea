// The safetensors format: a u64 header length, a JSON header, then the tensors with no gaps.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/arithmetic.h"
#include "flashmoon/tensor.h"
#include "os/os.h"

namespace flashmoon::io {

/// What a header says. It needs none of the tensors' bytes.
class SafetensorsHeader {
 public:
  struct Located {
    Layout layout;
    int64_t offset = 0;  ///< From the start of the file.
  };

  /// The bytes that the header takes, from the file's first 64 (or all, if it has fewer).
  static int64_t size_from(std::span<const std::byte> start, int64_t file_size,
                           std::string_view file_name);

  /// `start` holds at least `size_from` bytes.
  SafetensorsHeader(std::span<const std::byte> start, int64_t file_size, std::string file_name);

  std::vector<std::string> names() const;
  bool contains(std::string_view name) const { return entries_.contains(name); }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

  /// Throws if the tensor is absent, or has a dtype or rank that a Layout cannot hold.
  Located locate(std::string_view name) const;

 private:
  struct Entry {
    std::string dtype;
    std::vector<int64_t> shape;
    Range bytes;
  };

  [[noreturn]] void refuse(std::string_view tensor, std::string_view reason) const;
  void check_size(std::string_view name, const Entry& entry) const;
  void check_coverage(Range data) const;

  std::string file_name_;
  std::map<std::string, Entry, std::less<>> entries_;
  std::map<std::string, std::string> metadata_;
};

/// A mapped file. Its views last as long as it does, and may be unaligned.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  const SafetensorsHeader& header() const { return header_; }
  TensorView at(std::string_view name) const;
  std::optional<TensorView> find(std::string_view name) const;

 private:
  os::MappedFile file_;
  SafetensorsHeader header_;
};

/// The tensors are contiguous. On failure an existing file stays as it was.
void write_safetensors(const std::filesystem::path& path,
                       const std::map<std::string, TensorView>& tensors);

}  // namespace flashmoon::io
