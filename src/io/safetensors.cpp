#include "io/safetensors.h"

#include <algorithm>
#include <cstring>

#include "core/message.h"
#include "io/diagnosis.h"
#include "io/files.h"
#include "io/json.h"

namespace flashmoon::io {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr int64_t kLengthBytes = 8;

// In the order of DType. The format has no q8 or q4.
constexpr std::array<std::string_view, 10> kDTypeNames{"F32", "F16",  "BF16", "F64", "I32",
                                                       "I64", "BOOL", "",     "",    "I8"};

std::optional<DType> dtype_named(std::string_view name) {
  const auto index = std::ranges::find(kDTypeNames, name) - kDTypeNames.begin();
  if (name.empty() || index == std::ssize(kDTypeNames)) return std::nullopt;
  return static_cast<DType>(index);
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool is_size_list(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, [](const Json& size) {
           return size.is_number_unsigned() && size.get<std::uint64_t>() < std::uint64_t{1} << 62;
         });
}

std::map<std::string, std::string> read_metadata(const Json& object, std::string_view file_name) {
  require(object.is_object() || object.is_null(), file_name, ": __metadata__ is not a JSON object");
  std::map<std::string, std::string> metadata;
  for (const auto& [key, text] : object.items()) {
    if (!text.is_string()) fail(file_name, ": metadata '", excerpt(key), "' is not a string");
    metadata.emplace_hint(metadata.end(), key, text.get<std::string>());
  }
  return metadata;
}

}  // namespace

int64_t SafetensorsHeader::size_from(std::span<const std::byte> start, int64_t file_size,
                                     std::string_view file_name) {
  require(std::ssize(start) >= kLengthBytes, file_name, " has only ", file_size,
          " bytes, too few for a safetensors file");
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  // Any eight bytes of text make a far larger number.
  if (length > UINT32_MAX) refuse_lookalike(as_text(start), file_name, "a safetensors file");
  require(length <= kMaxJsonBytes, file_name, " cannot be read as a safetensors file: its header ",
          "would take ", length, " bytes, and the limit is ", kMaxJsonBytes);
  const int64_t size = kLengthBytes + static_cast<int64_t>(length);
  require(size <= file_size, file_name, " is cut short: its header takes ", size,
          " bytes, but the file has ", file_size);
  return size;
}

SafetensorsHeader::SafetensorsHeader(std::span<const std::byte> start, int64_t file_size,
                                     std::string file_name)
    : file_name_(std::move(file_name)) {
  const int64_t size = size_from(start, file_size, file_name_);
  const Json header = parse_json(as_text(start.first(size).subspan(kLengthBytes)),
                                 concat("the header of ", file_name_));
  require(header.is_object(), "the header of ", file_name_, " is not a JSON object");
  for (const auto& [name, value] : header.items()) {
    if (name == "__metadata__") {
      metadata_ = read_metadata(value, file_name_);
      continue;
    }
    const Json& dtype = member(value, "dtype");
    const Json& shape = member(value, "shape");
    const Json& offsets = member(value, "data_offsets");
    if (!dtype.is_string() || !is_size_list(shape) || !is_size_list(offsets) ||
        offsets.size() != 2 || offsets[0] > offsets[1]) {
      refuse(name, "lacks a valid dtype, shape or data_offsets");
    }
    Entry entry{dtype.get<std::string>(),
                shape.get<std::vector<int64_t>>(),
                {size + offsets[0].get<int64_t>(), size + offsets[1].get<int64_t>()}};
    check_size(name, entry);
    entries_.emplace_hint(entries_.end(), name, std::move(entry));
  }
  check_coverage({size, file_size});
}

void SafetensorsHeader::refuse(std::string_view tensor, std::string_view reason) const {
  fail(file_name_, ": tensor '", excerpt(tensor), "' ", reason);
}

// A tensor of another type is never read. Doubles cannot wrap round, and are exact for any file.
void SafetensorsHeader::check_size(std::string_view name, const Entry& entry) const {
  const std::optional<DType> dtype = dtype_named(entry.dtype);
  if (!dtype) return;
  auto bytes = static_cast<double>(size_of(*dtype));
  for (const int64_t axis : entry.shape) bytes *= static_cast<double>(axis);
  if (bytes != static_cast<double>(entry.bytes.size())) {
    refuse(name,
           concat("has ", entry.bytes.size(), " bytes, but its dtype and shape need ", bytes));
  }
}

void SafetensorsHeader::check_coverage(Range data) const {
  std::vector<std::tuple<int64_t, int64_t, std::string_view>> spans;
  spans.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) {
    spans.emplace_back(entry.bytes.begin, entry.bytes.end, name);
  }
  std::ranges::sort(spans);
  int64_t next = data.begin;
  for (const auto& [begin, end, name] : spans) {
    if (begin != next) {
      refuse(name, concat("starts at byte ", begin, ", which ",
                          begin < next ? "overlaps" : "leaves a hole after",
                          " the data that ends at ", next));
    }
    next = end;
  }
  require(next <= data.end, file_name_, " is cut short: its tensors end at byte ", next,
          ", but the file has ", data.end);
  require(next == data.end, file_name_, " has ", data.end - next, " bytes after its last tensor");
}

std::vector<std::string> SafetensorsHeader::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

SafetensorsHeader::Located SafetensorsHeader::locate(std::string_view name) const {
  const auto found = entries_.find(name);
  require(found != entries_.end(), file_name_, " has no tensor '", name, "'");
  const Entry& entry = found->second;
  const std::optional<DType> dtype = dtype_named(entry.dtype);
  if (!dtype) refuse(name, "has the unsupported dtype " + excerpt(entry.dtype));
  if (entry.shape.size() > Shape::kMaxRank) {
    refuse(name, concat("has ", entry.shape.size(), " axes, more than ", Shape::kMaxRank));
  }
  return {Layout(*dtype, Shape(entry.shape)), entry.bytes.begin};
}

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path)
    : file_(os::open_file(path).map()),
      header_(file_.bytes, std::ssize(file_.bytes), os::display(path)) {}

TensorView SafetensorsFile::at(std::string_view name) const {
  const auto [layout, offset] = header_.locate(name);
  return {file_.bytes.data() + offset, layout.dtype, layout.shape};
}

std::optional<TensorView> SafetensorsFile::find(std::string_view name) const {
  return header_.contains(name) ? std::optional(at(name)) : std::nullopt;
}

void write_safetensors(const std::filesystem::path& path,
                       const std::map<std::string, TensorView>& tensors) {
  Json header = Json::object();
  std::vector<std::span<const std::byte>> pieces(2);
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    require(tensor.is_contiguous(), "tensor '", name, "' is not contiguous");
    const int64_t bytes = tensor.bytes();
    header[name] = {{"dtype", kDTypeNames[static_cast<int>(tensor.dtype)]},
                    {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
                    {"data_offsets", {offset, offset + bytes}}};
    pieces.emplace_back(static_cast<const std::byte*>(tensor.data), bytes);
    offset += bytes;
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');
  const std::uint64_t length = text.size();
  pieces[0] = std::as_bytes(std::span(&length, 1));
  pieces[1] = std::as_bytes(std::span(text));
  replace_file(path, pieces);
}

}  // namespace flashmoon::io
