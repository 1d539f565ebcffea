#include "ops/gguf_types.h"

#include <algorithm>

#include "core/message.h"
#include "cpu/parallel.h"
#include "flashmoon/ops.h"
#include "ops/gguf_blocks.h"

namespace flashmoon::ops {
namespace {

/// Fills a band from up to kBandRows rows of `spans` of the file's blocks each.
using BandRepacker = void (*)(std::byte* band, const std::byte* from, int64_t rows, int64_t spans);

struct SupportedType {
  GgufType type;
  /// Null for floats, which are copied.
  BandRepacker repack_band = nullptr;
};

template <DType kHeldAs, int kBlockBytes, auto kDecode>
constexpr SupportedType quantized_type(std::uint32_t id, std::string_view name) {
  constexpr Packing kPacking = packing_of(kHeldAs);
  return {{id, name, kPacking.span_width(), kBlockBytes, kHeldAs},
          [](std::byte* band, const std::byte* from, int64_t rows, int64_t spans) {
            constexpr Packing kTo = packing_of(kHeldAs);
            if (rows < kBandRows) std::memset(band, 0, spans * kTo.span_bytes());
            for (int64_t span = 0; span < spans; ++span, band += kTo.span_bytes()) {
              for (int64_t row = 0; row < rows; ++row) {
                const std::byte* bytes = from + (row * spans + span) * kBlockBytes;
                for (int part = 0; part < kTo.span_tiles; ++part) {
                  write_block<kTo>(kDecode(bytes, part), band, part, row);
                }
              }
            }
          }};
}

constexpr std::array kSupportedTypes{
    SupportedType{{0, "F32", 1, 4, DType::f32}},
    SupportedType{{1, "F16", 1, 2, DType::f16}},
    SupportedType{{30, "BF16", 1, 2, DType::bf16}},
    quantized_type<DType::q4, 18, gguf_blocks::decode_small<std::uint16_t, 4>>(2, "Q4_0"),
    quantized_type<kQ4_1, 20, gguf_blocks::decode_small<std::uint32_t, 4>>(3, "Q4_1"),
    quantized_type<kQ5_0, 22, gguf_blocks::decode_small<std::uint16_t, 5>>(6, "Q5_0"),
    quantized_type<kQ5_1, 24, gguf_blocks::decode_small<std::uint32_t, 5>>(7, "Q5_1"),
    quantized_type<DType::q8, 34, gguf_blocks::decode_8>(8, "Q8_0"),
    quantized_type<kQ4_K, 144, gguf_blocks::decode_k<4>>(12, "Q4_K"),
    quantized_type<kQ5_K, 176, gguf_blocks::decode_k<5>>(13, "Q5_K"),
    quantized_type<kQ6_K, 210, gguf_blocks::decode_6_k>(14, "Q6_K"),
    quantized_type<kIq4_NL, 18, gguf_blocks::decode_small<std::uint16_t, 4>>(20, "IQ4_NL"),
    quantized_type<kIq4_XS, 136, gguf_blocks::decode_4_xs>(23, "IQ4_XS"),
};

constexpr std::pair<std::uint32_t, std::string_view> kOtherTypes[]{
    {9, "Q8_1"},    {10, "Q2_K"},     {11, "Q3_K"},     {15, "Q8_K"},     {16, "IQ2_XXS"},
    {17, "IQ2_XS"}, {18, "IQ3_XXS"},  {19, "IQ1_S"},    {21, "IQ3_S"},    {22, "IQ2_S"},
    {24, "I8"},     {25, "I16"},      {26, "I32"},      {27, "I64"},      {28, "F64"},
    {29, "IQ1_M"},  {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {34, "TQ1_0"},
    {35, "TQ2_0"},  {39, "MXFP4"},    {40, "NVFP4"},    {41, "Q1_0"},     {42, "Q2_0"},
    {43, "F8_E4M3"}};

const SupportedType* find_supported(std::uint32_t id) {
  const auto found =
      std::ranges::find(kSupportedTypes, id, [](auto& each) { return each.type.id; });
  return found == kSupportedTypes.end() ? nullptr : &*found;
}

}  // namespace

const GgufType* find_gguf_type(std::uint32_t id) {
  const SupportedType* supported = find_supported(id);
  return supported != nullptr ? &supported->type : nullptr;
}

std::string gguf_type_name(std::uint32_t id) {
  if (const GgufType* type = find_gguf_type(id)) return std::string(type->name);
  for (const auto& [other, name] : kOtherTypes) {
    if (other == id) return std::string(name);
  }
  return concat("type ", id);
}

void repack(const MutableTensorView& to, const GgufType& type, std::span<const std::byte> rows,
            int threads) {
  require(to.dtype == type.held_as && to.shape.rank() == 2 && to.is_contiguous(), "rows of ",
          type.name, " go into a contiguous matrix of ", type.held_as, ", not ", to.dtype, " ",
          to.shape);
  const int64_t row_bytes = type.row_bytes(to.shape[1]);
  require(std::ssize(rows) == to.shape[0] * row_bytes, to.shape, " of ", type.name, " takes ",
          to.shape[0] * row_bytes, " bytes, not ", rows.size());
  if (rows.empty()) return;
  const BandRepacker repack_band = find_supported(type.id)->repack_band;
  if (repack_band == nullptr) {
    std::memcpy(to.data, rows.data(), rows.size());
    return;
  }
  const int64_t bands = ceil_div(to.shape[0], kBandRows);
  cpu::parallel_stream(cpu::resolve_threads(threads), bands, [&](int64_t band) {
    const int64_t first = band * kBandRows;
    repack_band(start_of_band(to, band), rows.data() + first * row_bytes,
                std::min(kBandRows, to.shape[0] - first), to.shape[1] / type.block_width);
  });
}

Tensor widen_gguf(const GgufType& type, std::span<const std::byte> rows, const Shape& shape) {
  Tensor held(type.held_as, shape);
  repack(held, type, rows, 1);
  return is_quantized(type.held_as) ? dequantize(held) : convert(held, DType::f32);
}

}  // namespace flashmoon::ops
