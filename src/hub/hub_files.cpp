#include <mutex>

#include "core/message.h"
#include "flashmoon/hub.h"
#include "hub/digest.h"
#include "hub/plain_server.h"
#include "hub/repository.h"
#include "llm/files.h"
#include "llm/gguf_names.h"
#include "llm/source.h"

namespace flashmoon {
namespace hub {
namespace {

std::string digest_of_bytes(std::span<const std::byte> bytes) {
  return digest_of({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

/// A GGUF file that stays on its server for as long as it is only peeked at.
class LazyFile final : public llm::KnownFile {
 public:
  LazyFile(std::shared_ptr<Origin> origin, RemoteFile remote)
      : origin_(std::move(origin)), remote_(std::move(remote)) {}

  std::string name() const override { return remote_.name; }
  std::int64_t size() const override { return remote_.size; }
  bool is_remote() const override { return true; }
  const std::byte* data() const override { return downloaded().data(); }

  void read(std::int64_t offset, std::span<std::byte> bytes) const override {
    downloaded().read(offset, bytes);
  }

  void peek(std::int64_t offset, std::span<std::byte> bytes) const override {
    const std::scoped_lock lock(mutex_);
    if (file_) return file_->read(offset, bytes);
    require(offset >= 0 && std::ssize(bytes) <= size() - offset, "cannot read ", bytes.size(),
            " bytes at ", offset, " of a file of ", size());
    origin_->peek(remote_, offset, bytes);
    peeks_.push_back({offset, bytes.size(), digest_of_bytes(bytes)});
  }

 private:
  struct Peek {
    std::int64_t offset;
    std::size_t bytes;
    std::string digest;
  };

  /// A part that holds no weights is needed too, to start without a network.
  const File& downloaded() const {
    const std::scoped_lock lock(mutex_);
    if (file_) return *file_;
    for (const std::string& part : llm::parts_of(remote_.name)) origin_->fetch(part);
    const std::shared_ptr<const File> file = llm::open_file(origin_->fetch(remote_.name));
    check_peeks(*file);
    file_ = file;
    return *file_;
  }

  /// Only a whole file can be held to its hash.
  void check_peeks(const File& file) const {
    for (const Peek& peek : peeks_) {
      std::vector<std::byte> bytes(peek.bytes);
      if (file.size() == size()) file.read(peek.offset, bytes);
      require(digest_of_bytes(bytes) == peek.digest, remote_.shown_url(),
              " differs from the header that the server sent at first. Load the model again");
    }
  }

  const std::shared_ptr<Origin> origin_;
  const RemoteFile remote_;
  mutable std::mutex mutex_;
  mutable std::vector<Peek> peeks_;
  mutable std::shared_ptr<const File> file_;
};

std::shared_ptr<const File> open_gguf(const std::shared_ptr<Origin>& origin,
                                      std::string_view name) {
  const auto [path, remote] = origin->locate_required(name);
  return remote ? std::make_shared<LazyFile>(origin, *remote) : llm::open_file(path, name);
}

}  // namespace

std::shared_ptr<Origin> open_origin(std::string_view model, Settings settings, Version version) {
  if (const auto url = parse_model_name(model) ? std::nullopt : parse_gguf_url(model)) {
    return std::make_shared<PlainServer>(*url, std::move(settings), version);
  }
  return std::make_shared<Repository>(model, std::move(settings), version);
}

ModelFiles files_of(std::shared_ptr<Origin> origin) {
  return [origin = std::move(origin)](std::string_view name,
                                      bool required) -> std::shared_ptr<const File> {
    if (name == llm::kGgufFile || name == "config.json") {
      const std::string& gguf = origin->gguf_name();
      if (gguf.empty() == (name == llm::kGgufFile)) return nullptr;
      if (!gguf.empty()) return open_gguf(origin, gguf);
    }
    if (required && llm::is_gguf_name(name)) return open_gguf(origin, name);
    const auto path = required ? origin->fetch(name) : origin->fetch_optional(name);
    return path ? llm::open_file(*path) : nullptr;
  };
}

}  // namespace hub

ModelFiles hub_files(const std::string& id, DownloadProgress progress) {
  return hub_files(id, std::move(progress), nullptr);
}

ModelFiles hub_files(const std::string& id, DownloadProgress progress,
                     std::function<void(std::string_view)> log) {
  return hub::files_of(hub::open_origin(
      id, hub::Settings::from_environment().reporting_to(std::move(progress), std::move(log))));
}

}  // namespace flashmoon
