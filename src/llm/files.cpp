#include "llm/files.h"

#include <mutex>
#include <optional>

#include "core/message.h"
#include "llm/source.h"
#include "os/os.h"

namespace flashmoon {
namespace llm {
namespace {

/// It is mapped only once weights are to be used where they lie.
class DiskFile final : public File {
 public:
  explicit DiskFile(const std::filesystem::path& path) : file_(os::open_file(path)) {}

  std::int64_t size() const override { return file_.size; }

  const std::byte* data() const override {
    const std::scoped_lock lock(mutex_);
    if (!mapped_) mapped_ = file_.map();
    return mapped_->bytes.data();
  }

  void read(std::int64_t offset, std::span<std::byte> bytes) const override {
    require(offset >= 0 && std::ssize(bytes) <= size() - offset, "cannot read ", bytes.size(),
            " bytes at ", offset, " of a file of ", size());
    file_.read(offset, bytes);
  }

 private:
  os::OpenFile file_;
  mutable std::mutex mutex_;
  mutable std::optional<os::MappedFile> mapped_;
};

}  // namespace

std::shared_ptr<const File> open_file(const std::filesystem::path& path) {
  return std::make_shared<DiskFile>(path);
}

}  // namespace llm

ModelFiles folder_files(const std::filesystem::path& folder) {
  std::error_code error;
  require(std::filesystem::is_directory(folder, error), os::display(folder), " is not a folder");
  return [folder](std::string_view name, bool required) {
    const std::filesystem::path path = folder / std::u8string(name.begin(), name.end());
    std::error_code ignored;
    // A broken link is a file that cannot be opened, not one that is absent.
    const bool present = std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
    if (!present && required) throw llm::MissingFile(concat(os::display(folder), " has no ", name));
    return present ? llm::open_file(path) : nullptr;
  };
}

}  // namespace flashmoon
