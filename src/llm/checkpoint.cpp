#include "llm/checkpoint.h"

#include <map>

#include "core/layout.h"
#include "io/safetensors.h"
#include "llm/fields.h"

namespace flashmoon::llm {
namespace {

constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kSingleFile = "model.safetensors";

struct Shard {
  std::shared_ptr<const Source> file;
  io::SafetensorsHeader header;
};

Async<std::shared_ptr<const Shard>> open_shard(const Sources& files, std::string name) {
  const std::shared_ptr<const Source> file = co_await open_required(files, name);
  std::vector<std::byte> start(std::min<int64_t>(file->size(), 64));
  co_await file->read(0, start);
  start.resize(io::SafetensorsHeader::size_from(start, file->size(), name));
  co_await file->read(0, start);
  co_return std::make_shared<Shard>(Shard{file, {start, file->size(), name}});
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
    const std::shared_ptr<const Shard> shard = co_await open_shard(files, kSingleFile);
    co_return [shard](const std::string& name, const Shape& shape) {
      return find_in(*shard, name, shape);
    };
  }

  const io::Json weight_map = Fields::parse(*index, kIndex).raw("weight_map");
  require(weight_map.is_object(), kIndex, " has no weight_map");
  std::map<std::string, std::shared_ptr<const Shard>> by_file;
  std::map<std::string, std::shared_ptr<const Shard>> by_tensor;
  for (const auto& [tensor, value] : weight_map.items()) {
    const std::string name = value.is_string() ? value.get<std::string>() : "";
    const bool plain = !name.empty() && name[0] != '.' &&
                       name.find_first_of(std::string_view("/\\:\0", 4)) == std::string::npos;
    require(plain, kIndex, " puts '", tensor, "' in ", value.dump(),
            ", which is not a plain file name");
    if (!by_file.contains(name)) by_file[name] = co_await open_shard(files, name);
    by_tensor[tensor] = by_file[name];
  }
  co_return [by_tensor = std::move(by_tensor)](const std::string& name, const Shape& shape) {
    require(by_tensor.contains(name), kIndex, " lists no tensor '", name, "'");
    return find_in(*by_tensor.at(name), name, shape);
  };
}

}  // namespace flashmoon::llm
