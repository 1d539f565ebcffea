#include "io/safetensors.h"

#include <algorithm>
#include <cstring>

#include "core/message.h"
#include "io/files.h"
#include "io/json.h"

namespace flashmoon::io {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr int64_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;

// In the order of DType.
constexpr std::array<std::string_view, 7> kDTypeNames{"F32", "F16", "BF16", "F64",
                                                      "I32", "I64", "BOOL"};

std::optional<DType> dtype_named(std::string_view name) {
  const auto index = std::ranges::find(kDTypeNames, name) - kDTypeNames.begin();
  return index < std::ssize(kDTypeNames) ? std::optional(static_cast<DType>(index)) : std::nullopt;
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Names what people often have in place of the file that they meant.
std::string_view lookalike(std::string_view start) {
  if (start.starts_with("version https://git-lfs")) return "a Git LFS pointer (run `git lfs pull`)";
  if (start.starts_with("GGUF")) return "a GGUF file";
  if (start.starts_with("PK\3\4")) return "a zip archive, such as a PyTorch or NumPy file";
  const std::size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string_view::npos && start[first] == '<' ? "an HTML page" : "";
}

bool is_size_list(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, [](const Json& size) {
           return size.is_number_unsigned() && size.get<std::uint64_t>() < std::uint64_t{1} << 62;
         });
}

}  // namespace

int64_t SafetensorsHeader::size_from(std::span<const std::byte> start, int64_t file_size,
                                     std::string_view file_name) {
  require(std::ssize(start) >= kLengthBytes, file_name, " has only ", file_size,
          " bytes, too few for a safetensors file");
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    const std::string_view kind = lookalike(as_text(start).substr(0, 64));
    require(kind.empty(), file_name, " is ", kind, ", not a safetensors file");
    fail(file_name, " is not a safetensors file: its header would take ", length,
         " bytes, and the limit is ", kMaxHeaderBytes);
  }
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
      for (const auto& [key, text] : value.items()) {
        require(text.is_string(), file_name_, ": metadata '", key, "' is not a string");
        metadata_[key] = text.get<std::string>();
      }
      continue;
    }
    const auto field = [&](const char* key) {
      return value.is_object() ? value.value(key, Json()) : Json();
    };
    const Json offsets = field("data_offsets");
    require(field("dtype").is_string() && is_size_list(field("shape")) && is_size_list(offsets) &&
                offsets.size() == 2 && offsets[0] <= offsets[1],
            file_name_, ": tensor '", name, "' lacks a valid dtype, shape or data_offsets");
    const Entry entry{field("dtype").get<std::string>(),
                      field("shape").get<std::vector<int64_t>>(),
                      {size + offsets[0].get<int64_t>(), size + offsets[1].get<int64_t>()}};
    if (const auto dtype = dtype_named(entry.dtype)) {
      auto bytes = static_cast<double>(size_of(*dtype));
      for (const int64_t axis : entry.shape) bytes *= static_cast<double>(axis);
      require(bytes == static_cast<double>(entry.bytes.size()), file_name_, ": tensor '", name,
              "' has ", entry.bytes.size(), " bytes, but its dtype and shape need ", bytes);
    }
    entries_.emplace(name, entry);
  }
  check_coverage({size, file_size});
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
    require(begin == next, file_name_, ": tensor '", name, "' starts at byte ", begin, ", which ",
            begin < next ? "overlaps" : "leaves a hole after", " the data that ends at ", next);
    next = end;
  }
  require(next <= data.end, file_name_, " is cut short: its tensors end at byte ", next,
          ", but the file has ", data.end);
  require(next == data.end, file_name_, " has ", data.end - next, " bytes after its last tensor");
}

SafetensorsHeader::Located SafetensorsHeader::locate(std::string_view name) const {
  const auto found = entries_.find(name);
  require(found != entries_.end(), file_name_, " has no tensor '", name, "'");
  const Entry& entry = found->second;
  const std::optional<DType> dtype = dtype_named(entry.dtype);
  if (!dtype) fail(file_name_, ": tensor '", name, "' has the unsupported dtype ", entry.dtype);
  require(entry.shape.size() <= Shape::kMaxRank, file_name_, ": tensor '", name, "' has ",
          entry.shape.size(), " axes, more than ", Shape::kMaxRank);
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
