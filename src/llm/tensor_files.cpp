#include "llm/tensor_files.h"

#include <algorithm>
#include <set>

#include "core/layout.h"
#include "io/diagnosis.h"
#include "io/safetensors.h"
#include "llm/fields.h"

namespace flashmoon::llm {
namespace {

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";

constexpr std::size_t kMaxShards = 1024;
constexpr std::size_t kMaxNameBytes = 255;

/// Whether a name means a file in the model's own folder, on every system and in a URL.
bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes && name[0] != '.' &&
         name.find_first_of("/\\:%?#") == std::string_view::npos &&
         io::excerpt(name, kMaxNameBytes) == name;
}

Async<NamedFile> open_single_file_or_index(const Sources& files, const std::string& named) {
  if (!named.empty()) {
    require(is_plain_name(named), "config.json: transformers_weights is '", io::excerpt(named),
            "', which is not a plain file name");
    const auto file = co_await open_required(files, named);
    co_return NamedFile{named, file};
  }
  // A cache can answer the first round without a network.
  for (const bool required : {false, true}) {
    for (const char* name : {kSingleFile, kIndex}) {
      const auto file = co_await open_if_present(files, name, required);
      if (file) co_return NamedFile{name, file};
    }
  }
  // Asking for the other formats could download them.
  fail("the model has neither ", kSingleFile, " nor ", kIndex,
       ". A GGUF file beside them must be named, or given by its tag. To convert PyTorch's "
       "pytorch_model.bin, or a variant "
       "such as model.fp16.safetensors, load it in transformers and call save_pretrained");
}

/// No file is opened until every name has passed.
std::set<std::string> shards_named_in(std::string_view index_json, const std::string& index,
                                      const TensorFiles::Wanted& wanted) {
  const Fields fields = Fields::parse(index_json, index.c_str());
  const io::Json& weight_map = fields.raw("weight_map");
  require(weight_map.is_object(), index, " has no weight_map");
  std::set<std::string> shards;
  for (const auto& [tensor, value] : weight_map.items()) {
    if (wanted && !wanted(tensor)) continue;
    const std::string name = value.is_string() ? value.get<std::string>() : "";
    if (shards.insert(name).second && !is_plain_name(name)) {
      fail(index, " puts '", io::excerpt(tensor), "' in ", io::excerpt_of(value),
           ", which is not a plain file name");
    }
    require(shards.size() <= kMaxShards, index, " names more than ", kMaxShards, " files");
  }
  return shards;
}

/// The headers share one limit, since all of them are kept.
Async<io::SafetensorsHeader> read_header(const Source& file, const std::string& name,
                                         int64_t& header_bytes) {
  std::vector<std::byte> start(std::min<int64_t>(file.size(), 64));
  co_await file.read(0, start);
  start.resize(io::SafetensorsHeader::size_from(start, file.size(), name));
  header_bytes += std::ssize(start);
  require(header_bytes <= io::kMaxJsonBytes, "the safetensors headers up to that of ", name,
          " take ", header_bytes, " bytes, and the limit is ", io::kMaxJsonBytes);
  co_await file.read(0, start);
  co_return io::SafetensorsHeader(start, file.size(), name);
}

}  // namespace

struct TensorFiles::Shard {
  std::shared_ptr<const Source> file;
  io::SafetensorsHeader header;
};

Async<TensorFiles> TensorFiles::open(const Sources& files, const std::string& named,
                                     Wanted wanted) {
  const NamedFile first = co_await open_single_file_or_index(files, named);
  const bool is_index = first.name.ends_with(".index.json");
  std::set<std::string> names{first.name};
  if (is_index) names = shards_named_in(co_await first.text(), first.name, wanted);

  TensorFiles tensors;
  tensors.description_ = is_index ? "the set of shards in " + first.name : first.name;
  int64_t header_bytes = 0;
  for (const std::string& name : names) {
    std::shared_ptr<const Source> file = first.file;
    if (is_index) file = co_await open_required(files, name);
    io::SafetensorsHeader header = co_await read_header(*file, name, header_bytes);
    const auto shard = std::make_shared<const Shard>(Shard{file, std::move(header)});
    for (const std::string& tensor : shard->header.names()) tensors.holders_[tensor] = shard;
  }
  co_return tensors;
}

std::vector<std::string> TensorFiles::names() const {
  std::vector<std::string> names;
  names.reserve(holders_.size());
  for (const auto& [name, shard] : holders_) names.push_back(name);
  return names;
}

StoredTensor TensorFiles::find(const std::string& name, const Shape& shape) const {
  require(contains(name), description_, " has no tensor '", name, "'");
  const Shard& shard = *holders_.at(name);
  const auto [layout, offset] = shard.header.locate(name);
  require(layout.shape == shape, "tensor '", name, "' has shape ", layout.shape,
          ", but config.json calls for ", shape);
  require(is_storage_float(layout.dtype) || layout.dtype == DType::f64, "tensor '", name, "' is ",
          layout.dtype, ", but must be f64, f32, f16 or bf16");
  return {shard.file, offset, layout.dtype, shape, name};
}

}  // namespace flashmoon::llm
