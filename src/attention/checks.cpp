#include "attention/checks.h"

namespace flashmoon::attn {
namespace {

// The widest vector, so that none spans two blocks.
constexpr int64_t kBlockStep = 16;

}  // namespace

void check_float(std::string_view op, std::string_view name, const Layout& tensor, Method method) {
  require(
      is_storage_float(tensor.dtype) || (method == Method::oracle && tensor.dtype == DType::f64),
      op, ": ", name, " is ", tensor.dtype, ", but must be f32, f16 or bf16");
}

void check_shape(std::string_view op, std::string_view name, const Layout& tensor,
                 std::string_view axes, const Shape& expected) {
  require(tensor.shape == expected, op, ": ", name, " has shape ", tensor.shape, ", but must be ",
          axes, " = ", expected);
}

void check_writable(std::string_view op, std::string_view name, const Layout& tensor) {
  require(has_distinct_elements(tensor), op, ": the strides ", tensor.strides, " of ", name, " ",
          tensor.shape, " make its elements overlap");
}

void check_cache(std::string_view op, std::string_view name, const Layout& cache,
                 const std::optional<Layout>& scales, Method method) {
  if (!scales) {
    require(cache.dtype != DType::i8, op, ": ", name, " is i8, so it needs ", name[0], "_scales");
    return check_float(op, name, cache, method);
  }
  const std::string scales_name = concat(name[0], "_scales");
  require(cache.dtype == DType::i8, op, ": ", scales_name, " are for i8, but ", name, " is ",
          cache.dtype);
  check_float(op, scales_name, *scales, method);
  const int64_t blocks = with_rank_4(*scales).shape[3];
  require(blocks == 1 || (blocks > 1 && cache.shape[3] % (blocks * kBlockStep) == 0), op, ": ",
          scales_name, " ", scales->shape, " has ", blocks, " scales for a row of ", cache.shape[3],
          ", but must have 1, or one for each block of a multiple of ", kBlockStep);
  require(broadcasts(scales->shape, scales_shape(cache, *scales)), op, ": ", scales_name,
          " of shape ", scales->shape, " does not broadcast to ", scales_shape(cache, *scales));
}

Shape scales_shape(const Layout& cache, const Layout& scales) {
  return {cache.shape[0], cache.shape[1], cache.shape[2], with_rank_4(scales).shape[3]};
}

}  // namespace flashmoon::attn
