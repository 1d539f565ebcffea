// Assembles one of the library's shaders, with its bindings and parameters, into dispatches.
//
// A kernel defines `fn run(workgroup: u32, subgroup_width: u32)`. Constants become `const` lines
// and so select a pipeline; uniforms become members of `params` and compile nothing. A tensor
// called x brings `x_PRESENT`, `x_row(a, b, c)`, and the accessors of wgsl/read_*.wgsl or
// write_*.wgsl. Loops from 0 to a constant are unrolled: see unroll.h.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/arithmetic.h"
#include "flashmoon/gpu.h"
#include "gpu/matrix_units.h"
#include "gpu/shader_text.h"
#include "gpu/unroll.h"

namespace flashmoon::gpu {

inline constexpr int64_t kBindingAlignment = 256;
inline constexpr int64_t kMaxWorkgroups = 65535;
/// What WebGPU guarantees. Native devices offer more, so only this keeps a kernel within it.
inline constexpr int64_t kMaxStorageBuffers = 8;

/// The shape of a workgroup; see wgsl/team.wgsl.
struct Teams {
  int64_t threads = 64;
  int64_t lanes = 1;
  int64_t lane_stride = 1;

  int64_t count() const { return threads / lanes; }
  /// The workgroup memory that reductions take.
  int64_t scratch_bytes() const { return 16 * threads; }
};

/// How a kernel addresses a tensor: by `x_bits` or `x_quad`, by `x_quad` alone, by `x_fetch_run`
/// alone, by `x_octet` and `x_dots`, or also by `x_fetch`. All but the first load four or more
/// elements at once where the layout allows it.
enum class Grain : std::uint8_t { elements, quads, runs, octets, fetches };

struct NamedTensor {
  std::string_view name;
  std::optional<TensorView> tensor;
};

/// A block of a tensor in workgroup memory, as f16; see wgsl/staged.wgsl.
struct StagedBlock {
  int64_t rows = 0;
  int64_t octets = 0;

  /// In quads. The padding keeps neighbouring rows in different banks, and aligned to 16 bytes.
  int64_t pitch() const { return 2 * octets + 2; }
  int64_t bytes() const { return 8 * rows * pitch(); }
};

/// A dispatch cannot read and write one buffer, so there is scratch memory for each.
enum class Scratch : std::uint8_t { input, output };
using ScratchMemory = std::array<Buffer, 2>;

/// Dispatches to run in order, being collected.
struct Plan {
  Device device;
  std::vector<Dispatch> dispatches{};
  ScratchMemory scratch_memory{};
  std::map<std::vector<std::uint32_t>, Buffer> uniforms{};

  /// f32 memory that the next request of its kind will use again: for what one op's dispatches
  /// hand to each other.
  TensorView scratch(const Shape& shape, Scratch kind = Scratch::output);

  /// A buffer of these words. A model's layers have the same, and share it.
  Buffer uniform_with(const std::vector<std::uint32_t>& words);

  void submit() const;
};

class Launch {
 public:
  Launch(Device device, std::string label, Teams teams);

  const Device& device() const { return device_; }

  Launch& constant(std::string_view name, int64_t value);
  Launch& flag(std::string_view name, bool value);
  Launch& uniform(std::string_view name, int64_t value);
  Launch& uniform_float(std::string_view name, double value);
  Launch& reads(std::string_view name, const std::optional<TensorView>& tensor,
                Grain grain = Grain::quads);
  Launch& writes(std::string_view name, const std::optional<TensorView>& tensor,
                 Grain grain = Grain::quads);
  /// Reads each by `Grain::elements`. Those in one buffer share a binding.
  Launch& reads_words(std::span<const NamedTensor> tensors);
  /// Whether enough bindings are left for that.
  bool has_room_for(std::span<const NamedTensor> tensors) const;
  /// One of the embedded files.
  Launch& include(std::string_view wgsl);
  /// The same with `name` in the place of NAME.
  Launch& include_for(std::string_view name, std::string_view wgsl);
  /// Adds wgsl/scaling.wgsl.
  Launch& include_scaling();
  /// Has the shader compiled as trusted: see driver.h.
  Launch& trust();
  /// Does both, and adds wgsl/matrices.wgsl.
  Launch& use(const MatrixUnits& units);
  /// Adds wgsl/staged.wgsl for a tensor that is read by `Grain::fetches`.
  Launch& stages(std::string_view name, StagedBlock block, const std::optional<TensorView>& tensor);
  /// Makes `params` a constant, so that other values are another pipeline. A kernel of microseconds
  /// otherwise spends a good part of them waiting for its uniforms. They must all be integers.
  Launch& fix_params();

  /// Appends as many dispatches as keep each within the grid's limit and one submit's budget.
  void append_to(Plan& plan, int64_t workgroups, double flops = 0) const;

 private:
  void bind(std::string_view name, const std::optional<TensorView>& tensor, Grain grain,
            bool writes);
  void add_binding(std::string_view name, const Buffer& buffer, Range range);
  void add_accessors(std::string_view name, const TensorView& tensor, std::size_t slot, Grain grain,
                     bool writes);

  Kernel kernel_with(std::string_view params) const;
  std::string constant_params(std::span<const std::uint32_t> words) const;

  Device device_;
  bool params_fixed_ = false;
  bool is_trusted_ = false;
  /// Whether wgsl/codes.wgsl has been added.
  bool has_codes_ = false;
  std::string label_;
  /// The spelling of the matrix units, if they are used. Its directives must open the shader.
  ShaderText prelude_;
  std::string declarations_;
  ShaderText code_;
  Constants constants_;
  /// Members of `params`: the 32-byte layouts come first, so that nothing needs padding.
  std::string layout_members_;
  std::string scalar_members_;
  std::vector<std::uint32_t> layout_words_;
  std::vector<std::uint32_t> scalar_words_;
  std::vector<Binding> bindings_;
};

/// The threads that keep an adapter busy. WebGPU does not tell how many cores it has.
int64_t threads_to_fill(AdapterKind kind);

/// The rows of this pitch that fit one binding wherever they start, in whole multiples of 128 if
/// there are that many.
int64_t rows_per_binding(const Limits& limits, int64_t pitch_bytes);

/// The same for a matrix. A quantized one goes by whole bands.
int64_t rows_per_binding(const Limits& limits, const Layout& matrix);

/// The bytes that binding this tensor takes, to compare with `Limits::binding_bytes`.
int64_t binding_bytes(const TensorView& tensor);

/// Throws unless the tensor lies within a buffer of this device, aligned to its element size.
void check_resident(const Device& device, std::string_view name, const TensorView& tensor);

}  // namespace flashmoon::gpu
