#include "llm/gguf_set.h"

#include <algorithm>
#include <set>

#include "core/message.h"
#include "io/diagnosis.h"
#include "llm/gguf_names.h"

namespace flashmoon::llm {
namespace {

constexpr int64_t kFirstReadBytes = 256 << 10;

Async<GgufPart> read_part(std::string name, std::shared_ptr<const Source> file) {
  const std::string shown = io::excerpt(name, 255);
  std::vector<std::byte> start;
  for (int64_t wanted = kFirstReadBytes;; wanted *= 2) {
    const int64_t had = std::ssize(start);
    start.resize(std::min(wanted, file->size()));
    co_await file->peek(had, std::span(start).subspan(had));
    if (auto header = io::GgufHeader::parse(start, file->size(), shown)) {
      co_return GgufPart{shown, std::move(file), std::move(*header)};
    }
  }
}

int64_t split_field(const GgufPart& part, std::string_view key, int64_t otherwise) {
  const io::Json& value = io::member(part.header.metadata(), key);
  if (value.is_null()) return otherwise;
  if (!value.is_number_unsigned() || value > INT32_MAX) {
    fail(part.name, ": ", key, " is ", io::excerpt_of(value), ", which is no count");
  }
  return value.get<int64_t>();
}

/// A file that was merged from parts says that it has none.
int64_t count_parts(const GgufPart& part) {
  return std::max<int64_t>(split_field(part, "split.count", 1), 1);
}

void check_place(const GgufPart& part, int64_t index, int64_t count) {
  const int64_t stated = split_field(part, "split.no", 0);
  require(stated == index && count_parts(part) == count, part.name, " is part ", stated + 1, " of ",
          count_parts(part), " of a split model, where part ", index + 1, " of ", count,
          " is needed");
}

/// The headers share the limits, since all of them are kept.
void check_totals(const GgufSet& set) {
  int64_t bytes = 0;
  int64_t values = 0;
  int64_t tensors = 0;
  for (const GgufPart& part : set) {
    bytes += part.header.bytes();
    values += part.header.values();
    tensors += std::ssize(part.header.tensors());
  }
  require(bytes <= io::kMaxGgufHeaderBytes && values <= io::kMaxGgufValues &&
              tensors <= io::kMaxGgufTensors,
          "the headers up to that of ", set.back().name, " have ", bytes, " bytes, ", values,
          " values and ", tensors, " tensors, and the limits are ", io::kMaxGgufHeaderBytes, ", ",
          io::kMaxGgufValues, " and ", io::kMaxGgufTensors);
}

void check_tensors(const GgufSet& set) {
  std::set<std::string_view> names;
  for (const GgufPart& part : set) {
    for (const auto& [name, tensor] : part.header.tensors()) {
      if (names.insert(name).second) continue;
      fail(part.name, " has the tensor '", io::excerpt(name), "', and so has an earlier part");
    }
  }
  const int64_t stated = split_field(set.front(), "split.tensors.count", std::ssize(names));
  require(stated == std::ssize(names), set.front().name, " says that its parts hold ", stated,
          " tensors, but they hold ", names.size());
}

}  // namespace

Async<std::shared_ptr<const GgufSet>> open_gguf_set(const Sources& files) {
  const std::shared_ptr<const Source> first = co_await files(kGgufFile, false);
  if (!first) co_return nullptr;
  std::string name = first->name();
  if (name.empty()) {
    // A caller's own files may be those of a folder that holds both formats.
    if (co_await files("config.json", false)) co_return nullptr;
    name = kGgufFile;
  }

  GgufSet set;
  set.push_back(co_await read_part(name, first));
  const int64_t count = count_parts(set.front());
  require(count <= kMaxGgufParts, set.front().name, " has ", count, " parts, more than ",
          kMaxGgufParts);
  check_place(set.front(), 0, count);
  for (int64_t index = 1; index < count; ++index) {
    const std::string next = name_of_part(name, index, count);
    const std::shared_ptr<const Source> file = co_await open_required(files, next);
    set.push_back(co_await read_part(next, file));
    check_place(set.back(), index, count);
    check_totals(set);
  }
  if (count > 1) check_tensors(set);
  co_return std::make_shared<const GgufSet>(std::move(set));
}

}  // namespace flashmoon::llm
