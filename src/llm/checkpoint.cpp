#include "llm/checkpoint.h"

#include <algorithm>
#include <map>

#include "core/layout.h"
#include "io/diagnosis.h"
#include "io/safetensors.h"
#include "llm/fields.h"

namespace flashmoon::llm {
namespace {

constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kSingleFile = "model.safetensors";

constexpr std::size_t kMaxShards = 1024;
constexpr std::size_t kMaxNameBytes = 255;

struct Shard {
  std::shared_ptr<const Source> file;
  io::SafetensorsHeader header;
};

/// Each file by name, and null until it is open.
using Shards = std::map<std::string, std::shared_ptr<const Shard>>;

/// Whether a name means a file in the model's own folder, on every system and in a URL.
bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes && name[0] != '.' &&
         name.find_first_of("/\\:%?#") == std::string_view::npos &&
         io::excerpt(name, kMaxNameBytes) == name;
}

/// The headers share one limit, since all of them are kept.
Async<> open_shards(const Sources& files, Shards& shards) {
  int64_t header_bytes = 0;
  for (auto& entry : shards) {
    const std::string& name = entry.first;
    const std::shared_ptr<const Source> file = co_await open_required(files, name);
    std::vector<std::byte> start(std::min<int64_t>(file->size(), 64));
    co_await file->read(0, start);
    start.resize(io::SafetensorsHeader::size_from(start, file->size(), name));
    header_bytes += std::ssize(start);
    require(header_bytes <= io::kMaxJsonBytes, "the safetensors headers up to that of ", name,
            " take ", header_bytes, " bytes, and the limit is ", io::kMaxJsonBytes);
    co_await file->read(0, start);
    entry.second = std::make_shared<Shard>(Shard{file, {start, file->size(), name}});
  }
}

/// No file is opened until every name has passed.
Shards shards_named_in(const io::Json& weight_map) {
  require(weight_map.is_object(), kIndex, " has no weight_map");
  Shards shards;
  for (const auto& [tensor, value] : weight_map.items()) {
    const std::string name = value.is_string() ? value.get<std::string>() : "";
    if (shards.emplace(name, nullptr).second && !is_plain_name(name)) {
      fail(kIndex, " puts '", io::excerpt(tensor), "' in ", io::excerpt_of(value),
           ", which is not a plain file name");
    }
    require(shards.size() <= kMaxShards, kIndex, " names more than ", kMaxShards, " files");
  }
  return shards;
}

StoredTensor find_in(const Shard& shard, const std::string& name, const Shape& shape) {
  const auto [layout, offset] = shard.header.locate(name);
  require(layout.shape == shape, "tensor '", name, "' has shape ", layout.shape,
          ", but config.json calls for ", shape);
  require(is_storage_float(layout.dtype), "tensor '", name, "' is ", layout.dtype,
          ", but must be f32, f16 or bf16");
  return {shard.file, offset, layout.dtype, shape, name};
}

}  // namespace

Async<Checkpoint> open_checkpoint(const Sources& files) {
  const std::optional<std::string> index = co_await read_optional_text(files, kIndex);
  if (!index) {
    Shards single{{kSingleFile, nullptr}};
    co_await open_shards(files, single);
    co_return [shard = single.at(kSingleFile)](const std::string& name, const Shape& shape) {
      return find_in(*shard, name, shape);
    };
  }

  const auto fields = std::make_shared<const Fields>(Fields::parse(*index, kIndex));
  Shards shards = shards_named_in(fields->raw("weight_map"));
  co_await open_shards(files, shards);
  co_return [fields, shards = std::move(shards)](const std::string& name, const Shape& shape) {
    const io::Json& file = io::member(fields->raw("weight_map"), name);
    require(!file.is_null(), kIndex, " lists no tensor '", name, "'");
    return find_in(*shards.at(file.get<std::string>()), name, shape);
  };
}

}  // namespace flashmoon::llm
