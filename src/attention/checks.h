// Checks of single tensors, which attention and appending share. `op` starts their messages.
#pragma once

#include <optional>
#include <string_view>

#include "core/layout.h"
#include "core/message.h"

namespace flashmoon::attn {

/// Kernels hold positions, and positions plus or minus a window, in 32-bit integers. A depth times
/// a tile's rows must fit in 64 bits, even where a stride of 0 makes the depth take no memory.
inline constexpr int64_t kMaxExtent = int64_t{1} << 29;

/// Kernels take f32, f16 and bf16; the oracle also takes f64.
enum class Method : std::uint8_t { kernel, oracle };

void check_float(std::string_view op, std::string_view name, const Layout& tensor, Method method);

void check_shape(std::string_view op, std::string_view name, const Layout& tensor,
                 std::string_view axes, const Shape& expected);

void check_writable(std::string_view op, std::string_view name, const Layout& tensor);

/// `cache` has floats, or else i8 and scales that broadcast. Their name starts as its does.
void check_cache(std::string_view op, std::string_view name, const Layout& cache,
                 const std::optional<Layout>& scales, Method method);

/// The shape that those scales broadcast to.
Shape scales_shape(const Layout& cache, const Layout& scales);

/// That every tensor of a call has data, and that no output overlaps an input.
void check_host_memory(std::string_view op, const auto& call) {
  const auto check_data = [&](std::string_view name, const auto& view) {
    require(view.data != nullptr || view.elements() == 0, op, ": ", name, " has no data");
  };
  call.for_each_input(check_data);
  call.for_each_output(check_data);
  call.for_each_output([&](std::string_view output_name, const TensorView& output) {
    call.for_each_input([&](std::string_view input_name, const TensorView& input) {
      require(!overlap(output, input), op, ": ", output_name, " overlaps ", input_name,
              " in memory");
    });
  });
}

}  // namespace flashmoon::attn
