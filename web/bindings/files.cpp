#include "files.h"

#include <algorithm>

#include "llm/gguf_names.h"

namespace flashmoon::web {
namespace {

using js::Value;

constexpr std::size_t kMaxReadBytes = 32 << 20;

class FetchedFile final : public llm::Source {
 public:
  FetchedFile(std::string_view name, Value file) : name_(name), file_(std::move(file)) {}

  std::string name() const override { return name_; }
  int64_t size() const override { return file_["size"].integer(); }

  Async<> read(int64_t offset, std::span<std::byte> bytes) const override {
    while (!bytes.empty()) {
      const std::span piece = bytes.first(std::min(bytes.size(), kMaxReadBytes));
      const Value fetched = co_await file_.call("read", offset, piece.size());
      fetched.read_bytes(0, piece);
      offset += std::ssize(piece);
      bytes = bytes.subspan(piece.size());
    }
  }

  bool is_remote() const override { return !file_["readIfReachable"].is_undefined(); }

  Async<bool> read_if_reachable(int64_t offset, std::span<std::byte> bytes) const override {
    if (!is_remote()) co_return co_await Source::read_if_reachable(offset, bytes);
    const Value fetched = co_await file_.call("readIfReachable", offset, bytes.size());
    if (fetched.is_undefined()) co_return false;
    fetched.read_bytes(0, bytes);
    co_return true;
  }

 private:
  std::string name_;
  Value file_;
};

}  // namespace

llm::Sources sources_of(const Value& files) {
  return [files](std::string_view name,
                 bool required) -> Async<std::shared_ptr<const llm::Source>> {
    if (name == llm::kGgufFile) co_return nullptr;
    Value file = co_await files.call("open", name, required);
    co_return file.is_undefined() ? nullptr : std::make_shared<FetchedFile>(name, std::move(file));
  };
}

Value range_of(const llm::Source& file, int64_t offset, int64_t bytes) {
  return Value::object({{"name", file.name()}, {"offset", offset}, {"bytes", bytes}});
}

Value ranges_of(std::span<const llm::Transfer> transfers) {
  Value ranges = Value::array();
  for (const auto& [tensor, place] : transfers) {
    ranges.call("push", range_of(*tensor.file, tensor.offset, tensor.bytes()));
  }
  return ranges;
}

}  // namespace flashmoon::web
