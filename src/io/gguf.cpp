#include "io/gguf.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/arithmetic.h"
#include "core/message.h"
#include "io/diagnosis.h"

namespace flashmoon::io {
namespace {

static_assert(std::endian::native == std::endian::little, "only little-endian GGUF is read");

constexpr std::uint64_t kMaxGgufKeys = 1 << 16;
constexpr int kMaxArrayDepth = 4;
constexpr std::uint32_t kMaxAxes = 4;
constexpr std::uint64_t kMaxElements = std::uint64_t{1} << 48;
constexpr std::uint64_t kMaxAlignment = 1 << 30;

enum class ValueType : std::uint8_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};

/// The bytes at hand have run out, and the file has more.
struct NeedsMore {};

void check_magic(std::string_view start, std::string_view file_name) {
  if (start.starts_with("GGUF")) return;
  refuse_lookalike(start, file_name, "a GGUF file");
  for (const std::string_view magic : {"lmgg", "fmgg", "tjgg", "algg"}) {
    require(!start.starts_with(magic), file_name,
            " is a GGML file, of the format that GGUF replaced: get the model as GGUF");
  }
  require(start.size() < 10 || start.substr(8, 2) != "{\"", file_name,
          " is a safetensors file, not a GGUF file: give its folder");
  require(!start.empty(), file_name, " is empty");
  fail(file_name, " is not a GGUF file: it starts with '", excerpt(start, 8), "'");
}

}  // namespace

/// Walks a header once. Unless it `keeps` what it finds, it only learns whether all is at hand.
class GgufHeader::Parser {
 public:
  Parser(std::string_view start, int64_t file_size, std::string_view file_name, bool keeps)
      : start_(start), file_size_(file_size), file_name_(file_name), keeps_(keeps) {}

  GgufHeader parse() {
    check_version();
    const std::uint64_t tensors = count_of("tensors", kMaxGgufTensors);
    const std::uint64_t keys = count_of("keys", kMaxGgufKeys);
    for (std::uint64_t i = 0; i < keys; ++i) read_pair();
    for (std::uint64_t i = 0; i < tensors; ++i) read_tensor();
    header_.bytes_ = static_cast<int64_t>(at_);
    const int64_t data = round_up(header_.bytes_, alignment());
    for (auto& [name, tensor] : header_.tensors_) tensor.offset += data;
    return std::move(header_);
  }

 private:
  std::string_view take(std::uint64_t bytes) {
    if (bytes > start_.size() - at_) run_out(bytes);
    at_ += bytes;
    return {start_.data() + at_ - bytes, static_cast<std::size_t>(bytes)};
  }

  [[noreturn]] void run_out(std::uint64_t bytes) const {
    require(bytes <= static_cast<std::uint64_t>(file_size_) - at_, file_name_,
            " is cut short or damaged: its header goes on beyond the file's ", file_size_,
            " bytes");
    require(bytes <= kMaxGgufHeaderBytes - at_, "the header of ", file_name_,
            " takes more than the limit of ", kMaxGgufHeaderBytes, " bytes");
    throw NeedsMore();
  }

  template <class Number>
  Number number() {
    Number value;
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  std::string_view string() { return take(number<std::uint64_t>()); }

  std::uint64_t count_of(std::string_view things, std::uint64_t limit) {
    const auto count = number<std::uint64_t>();
    require(count <= limit, file_name_, " has ", count, ' ', things, ", and the limit is ", limit);
    return count;
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... reason) const {
    fail(file_name_, ": '", excerpt(name_), "' ", reason...);
  }

  void check_version() {
    take(4);
    const auto version = number<std::uint32_t>();
    require(version == 0 || version % (1 << 24) != 0, file_name_,
            " is a big-endian GGUF file, and only little-endian ones are supported");
    require(version == 2 || version == 3, file_name_, " is of GGUF version ", version,
            ", and only versions 2 and 3 are supported");
  }

  void count_values(std::uint64_t count) {
    if (count > static_cast<std::uint64_t>(kMaxGgufValues - header_.values_)) {
      refuse("takes the header past the limit of ", kMaxGgufValues, " values");
    }
    header_.values_ += static_cast<int64_t>(count);
  }

  void read_pair() {
    name_ = string();
    count_values(1);
    Json found = value(value_type(), 0);
    if (keeps_ && !header_.metadata_.emplace(name_, std::move(found)).second) refuse("comes twice");
  }

  ValueType value_type() {
    const auto type = number<std::uint32_t>();
    if (type > static_cast<std::uint32_t>(ValueType::f64)) refuse("has the unknown type ", type);
    return static_cast<ValueType>(type);
  }

  static Json integer(int64_t n) { return n < 0 ? Json(n) : Json(static_cast<std::uint64_t>(n)); }

  Json value(ValueType type, int depth) {
    switch (type) {
      case ValueType::u8: return number<std::uint8_t>();
      case ValueType::u16: return number<std::uint16_t>();
      case ValueType::u32: return number<std::uint32_t>();
      case ValueType::u64: return number<std::uint64_t>();
      case ValueType::i8: return integer(number<std::int8_t>());
      case ValueType::i16: return integer(number<std::int16_t>());
      case ValueType::i32: return integer(number<std::int32_t>());
      case ValueType::i64: return integer(number<std::int64_t>());
      case ValueType::f32: return number<float>();
      case ValueType::f64: return number<double>();
      case ValueType::boolean: return number<std::uint8_t>() != 0;
      case ValueType::array: return array(depth + 1);
      case ValueType::string: break;
    }
    const std::string_view text = string();
    return keeps_ ? Json(text) : Json();
  }

  Json array(int depth) {
    if (depth > kMaxArrayDepth) refuse("nests deeper than ", kMaxArrayDepth, " levels");
    const ValueType type = value_type();
    const auto count = number<std::uint64_t>();
    count_values(count);
    Json::array_t elements;
    if (keeps_) elements.reserve(count);
    for (std::uint64_t i = 0; i < count; ++i) {
      if (keeps_) {
        elements.push_back(value(type, depth));
      } else if (type == ValueType::string) {
        string();
      } else {
        value(type, depth);
      }
    }
    return keeps_ ? Json(std::move(elements)) : Json();
  }

  void read_tensor() {
    name_ = string();
    const auto axes = number<std::uint32_t>();
    if (axes > kMaxAxes) refuse("has ", axes, " axes, more than ", kMaxAxes);
    GgufTensor tensor;
    std::uint64_t elements = 1;
    for (std::uint32_t axis = 0; axis < axes; ++axis) {
      const auto size = number<std::uint64_t>();
      if (size >= kMaxElements / elements) refuse("is too large, with an axis of ", size);
      elements *= std::max<std::uint64_t>(size, 1);
      if (keeps_) tensor.shape.insert(tensor.shape.begin(), static_cast<int64_t>(size));
    }
    tensor.type = number<std::uint32_t>();
    const auto offset = number<std::uint64_t>();
    if (!keeps_) return;
    if (offset >= kMaxElements || offset % alignment() != 0) {
      refuse("has the offset ", offset, ", which is too large or no multiple of ", alignment());
    }
    tensor.offset = static_cast<int64_t>(offset);
    if (!header_.tensors_.emplace(name_, std::move(tensor)).second) refuse("comes twice");
  }

  int64_t alignment() const {
    const Json& stated = member(header_.metadata_, "general.alignment");
    if (stated.is_null()) return 32;
    const auto bytes = stated.is_number_unsigned() ? stated.get<std::uint64_t>() : 0;
    if (!std::has_single_bit(bytes) || bytes > kMaxAlignment) {
      fail(file_name_, ": general.alignment is ", excerpt_of(stated),
           ", but must be a power of two up to ", kMaxAlignment);
    }
    return static_cast<int64_t>(bytes);
  }

  const std::string_view start_;
  const int64_t file_size_;
  const std::string_view file_name_;
  const bool keeps_;
  std::uint64_t at_ = 0;
  std::string_view name_;  // Of the key or tensor that is being read.
  GgufHeader header_;
};

std::optional<GgufHeader> GgufHeader::parse(std::span<const std::byte> start, int64_t file_size,
                                            std::string_view file_name) {
  constexpr int64_t kTellingBytes = 64;
  if (std::ssize(start) < std::min(file_size, kTellingBytes)) return std::nullopt;
  const std::string_view text(reinterpret_cast<const char*>(start.data()),
                              std::min<int64_t>(std::ssize(start), kMaxGgufHeaderBytes));
  check_magic(text, file_name);
  try {
    Parser(text, file_size, file_name, false).parse();
  } catch (const NeedsMore&) {
    return std::nullopt;
  }
  return Parser(text, file_size, file_name, true).parse();
}

}  // namespace flashmoon::io
