#include "files.h"

#include <algorithm>

#include "argument.h"
#include "io/diagnosis.h"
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

Async<std::shared_ptr<const llm::Source>> open_fetched(const Value& files, std::string_view name,
                                                       bool required) {
  Value file = co_await files.call("open", name, required);
  co_return file.is_undefined() ? nullptr : std::make_shared<FetchedFile>(name, std::move(file));
}

Async<std::shared_ptr<const llm::Source>> open_chosen_gguf(const Value& files) {
  const Argument choices{co_await files.call("choices"), "choices"};
  const auto source = choices["source"].as<std::string>();
  std::vector<std::string> names;
  for (const Argument& each : choices["names"].items()) names.push_back(each.as<std::string>());
  const std::string name = llm::choose_gguf(names, choices["tag"].as<std::string>(), source);
  if (name.empty()) co_return nullptr;
  std::shared_ptr<const llm::Source> file = co_await open_fetched(files, name, true);
  require(file != nullptr, source, " has no file ", io::excerpt(name));
  co_return file;
}

}  // namespace

llm::Sources sources_of(const Value& files) {
  return [files](std::string_view name, bool required) {
    return name == llm::kGgufFile ? open_chosen_gguf(files) : open_fetched(files, name, required);
  };
}

Value range_of(const llm::Source& file, int64_t offset, int64_t bytes) {
  return Value::object({{"name", file.name()}, {"offset", offset}, {"bytes", bytes}});
}

Value ranges_of(std::span<const llm::Transfer> transfers) {
  Value ranges = Value::array();
  for (const llm::Transfer& transfer : transfers) {
    const llm::StoredTensor& tensor = transfer.from;
    ranges.call("push", range_of(*tensor.file, tensor.offset, tensor.bytes()));
  }
  return ranges;
}

}  // namespace flashmoon::web
