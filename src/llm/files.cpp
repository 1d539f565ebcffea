#include "llm/files.h"

#include <mutex>
#include <optional>

#include "core/message.h"
#include "llm/gguf_names.h"
#include "llm/source.h"
#include "os/os.h"

namespace flashmoon {
namespace llm {
namespace {

namespace fs = std::filesystem;

/// It is mapped only once weights are to be used where they lie.
class DiskFile final : public KnownFile {
 public:
  DiskFile(const fs::path& path, std::string_view name) : file_(os::open_file(path)), name_(name) {}

  std::string name() const override { return name_; }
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
  std::string name_;
  mutable std::mutex mutex_;
  mutable std::optional<os::MappedFile> mapped_;
};

std::string utf8_of(const fs::path& path) {
  const std::u8string text = path.generic_u8string();
  return {text.begin(), text.end()};
}

std::shared_ptr<const File> open_in(const fs::path& folder, std::string_view name, bool required) {
  const fs::path path = folder / std::u8string(name.begin(), name.end());
  std::error_code ignored;
  // A broken link is a file that cannot be opened, not one that is absent.
  const bool present = fs::exists(fs::symlink_status(path, ignored));
  if (!present && required) throw MissingFile(concat(os::display(folder), " has no ", name));
  return present ? open_file(path, name) : nullptr;
}

/// Null if the folder has safetensors files, or none in GGUF.
std::shared_ptr<const File> open_gguf_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(utf8_of(entry->path().filename()));
  }
  const std::string chosen = choose_gguf(names, "", os::display(folder));
  return chosen.empty() ? nullptr : open_in(folder, chosen, true);
}

}  // namespace

std::shared_ptr<const File> open_file(const fs::path& path, std::string_view name) {
  return std::make_shared<DiskFile>(path, name);
}

}  // namespace llm

ModelFiles folder_files(const std::filesystem::path& folder) {
  std::error_code error;
  require(std::filesystem::is_directory(folder, error), os::display(folder), " is not a folder");
  return [folder](std::string_view name, bool required) {
    return name == llm::kGgufFile ? llm::open_gguf_in(folder)
                                  : llm::open_in(folder, name, required);
  };
}

ModelFiles gguf_files(const std::filesystem::path& file) {
  const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
  const std::string first = llm::first_part_of(llm::utf8_of(file.filename()));
  return [folder, first](std::string_view name, bool required) {
    if (name == llm::kGgufFile) return llm::open_in(folder, first, true);
    return name == "config.json" ? nullptr : llm::open_in(folder, name, required);
  };
}

}  // namespace flashmoon
