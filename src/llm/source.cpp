#include "llm/source.h"

#include "core/message.h"

namespace flashmoon::llm {
namespace {

// The largest tokenizer.json in use has about 35 MB.
constexpr std::int64_t kMaxTextBytes = 64 << 20;

class Blocking final : public Source {
 public:
  explicit Blocking(std::shared_ptr<const File> file)
      : file_(std::move(file)), known_(dynamic_cast<const KnownFile*>(file_.get())) {}

  std::int64_t size() const override { return file_->size(); }
  const std::byte* data() const override { return file_->data(); }
  std::string name() const override { return known_ != nullptr ? known_->name() : ""; }
  bool is_remote() const override { return known_ != nullptr && known_->is_remote(); }

  Async<> read(std::int64_t offset, std::span<std::byte> bytes) const override {
    file_->read(offset, bytes);
    co_return;
  }

  Async<> peek(std::int64_t offset, std::span<std::byte> bytes) const override {
    known_ != nullptr ? known_->peek(offset, bytes) : file_->read(offset, bytes);
    co_return;
  }

 private:
  std::shared_ptr<const File> file_;
  const KnownFile* known_;
};

Async<std::string> text_of(const Source& file, std::string_view name) {
  require(file.size() <= kMaxTextBytes, name, " has ", file.size(),
          " bytes, more than the limit of ", kMaxTextBytes);
  std::string text(file.size(), '\0');
  co_await file.read(0, std::as_writable_bytes(std::span(text)));
  co_return text;
}

}  // namespace

Sources sources_of(ModelFiles files) {
  return [files = std::move(files)](std::string_view name,
                                    bool required) -> Async<std::shared_ptr<const Source>> {
    std::shared_ptr<const File> file = files(name, required);
    co_return file ? std::make_shared<Blocking>(std::move(file)) : nullptr;
  };
}

Async<std::shared_ptr<const Source>> open_if_present(const Sources& files, std::string_view name,
                                                     bool required) {
  try {
    co_return co_await files(name, required);
  } catch (const MissingFile&) {
    co_return nullptr;
  }
}

Async<std::shared_ptr<const Source>> open_required(const Sources& files, std::string_view name) {
  std::shared_ptr<const Source> file = co_await files(name, true);
  if (!file) throw MissingFile(concat("the model has no ", name));
  co_return file;
}

Async<std::string> NamedFile::text() const { return text_of(*file, name); }

Async<std::string> read_text(const Sources& files, std::string_view name) {
  const std::shared_ptr<const Source> file = co_await open_required(files, name);
  co_return co_await text_of(*file, name);
}

Async<std::optional<std::string>> read_optional_text(const Sources& files, std::string_view name) {
  const std::shared_ptr<const Source> file = co_await files(name, false);
  if (!file) co_return std::nullopt;
  co_return co_await text_of(*file, name);
}

}  // namespace flashmoon::llm
