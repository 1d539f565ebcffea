#include "gpu/launch.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/layout.h"
#include "core/quantized.h"
#include "gpu/state.h"
#include "gpu_wgsl.h"

namespace flashmoon::gpu {
namespace {

// Tiles are read as vec4u.
constexpr int64_t kTileUnit = 16;

int64_t band_bytes(const Layout& matrix) {
  return Layout(matrix.dtype, {kBandRows, matrix.shape[1]}).bytes();
}

/// The part of its buffer that a binding of this tensor covers.
Range bound_range(const TensorView& tensor) {
  const Range extent = byte_extent(tensor);
  return {round_down(tensor.data.offset + extent.begin, kBindingAlignment),
          round_up(tensor.data.offset + extent.end, 4)};
}

struct SharedRange {
  Buffer buffer;
  Range range;
};

/// The bindings that cover the tensors: one for each buffer, unless that would exceed the limit.
std::vector<SharedRange> shared_ranges(std::span<const NamedTensor> tensors, int64_t limit) {
  std::vector<SharedRange> shared;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor || tensor->elements() == 0) continue;
    const SharedRange own{tensor->data.buffer, bound_range(*tensor)};
    const auto joined = [&](Range other) {
      return Range{std::min(own.range.begin, other.begin), std::max(own.range.end, other.end)};
    };
    const auto near = std::ranges::find_if(shared, [&](const SharedRange& other) {
      return other.buffer == own.buffer && joined(other.range).size() <= limit;
    });
    if (near == shared.end()) {
      shared.push_back(own);
    } else {
      near->range = joined(near->range);
    }
  }
  return shared;
}

/// The most elements, of those that the grain allows, to load at once from a tensor of rank 4.
int64_t unit_of(const TensorView& tensor, Grain grain) {
  const auto made_of = [&](int64_t unit) {
    const auto aligned = [&](int axis) {
      return tensor.shape[axis] == 1 || tensor.strides[axis] % unit == 0;
    };
    return tensor.strides[3] == 1 && tensor.shape[3] % unit == 0 && aligned(0) && aligned(1) &&
           aligned(2) && tensor.data.offset % (unit * size_of(tensor.dtype)) == 0;
  };
  if (grain == Grain::elements || tensor.dtype == DType::i32 || !made_of(4)) return 1;
  if (grain == Grain::runs && tensor.dtype == DType::i8 && made_of(16)) return 16;
  const bool takes_octets = (grain >= Grain::octets && size_of(tensor.dtype) == 2) ||
                            (grain == Grain::fetches && tensor.dtype == DType::i8);
  return takes_octets && made_of(8) ? 8 : 4;
}

/// A tensor as a shader sees it: the fields of `Layout` in types.wgsl, and its functions.
struct Description {
  Strides strides;
  int64_t first = 0;
  int64_t width = 0;
  std::vector<std::string_view> accessors;
  std::vector<ShaderText::Filling> fillings;
};

std::vector<std::string_view> accessors_for(DType dtype, int64_t unit, Grain grain, bool writes) {
  if (dtype == DType::i8 && unit == 8) return {wgsl::strided_rows, wgsl::fetch_bytes};
  std::vector<std::string_view> fragments{wgsl::strided_rows};
  if (unit == 16) fragments.push_back(wgsl::read_runs);
  if (unit == 8) fragments.push_back(wgsl::read_octets);
  if (unit == 4) fragments.push_back(writes ? wgsl::write_quads : wgsl::read_quads);
  if (unit == 1) {
    fragments.push_back(writes ? wgsl::write_elements : wgsl::read_elements);
    fragments.push_back(wgsl::quads_from_elements);
  }
  if (unit < 8 && grain >= Grain::octets) fragments.push_back(wgsl::octets_from_quads);
  if (grain == Grain::octets) fragments.push_back(wgsl::dots_from_octets);
  if (grain == Grain::fetches) {
    fragments.push_back(unit == 8 ? wgsl::fetch_octets : wgsl::fetch_unpacked);
  }
  return fragments;
}

/// `offset` is that of the first element, in bytes from the start of the binding.
Description describe_elements(const TensorView& tensor, int64_t offset, Grain grain, bool writes) {
  const TensorView view = with_rank_4(tensor);
  const int64_t unit = unit_of(view, grain);
  // A filling that no fragment has would give one shader two keys.
  const bool is_whole = unit < 8 && grain >= Grain::octets && view.shape[3] % 8 == 0;
  return {{view.strides[0] / unit, view.strides[1] / unit, view.strides[2] / unit, view.strides[3]},
          offset / size_of(view.dtype) / unit,
          view.shape[3],
          accessors_for(view.dtype, unit, grain, writes),
          {{"WHOLE", is_whole ? "true" : "false"}, {"TYPE", to_string(view.dtype)}}};
}

Description describe_tiles(const TensorView& matrix, int64_t offset, Grain grain) {
  const Packing packing = packing_of(matrix.dtype);
  return {{0, 0, band_bytes(matrix) / kTileUnit, 0},
          offset / kTileUnit,
          matrix.shape[1],
          {wgsl::read_quantized, grain == Grain::fetches ? wgsl::fetch_quantized : ""},
          {{"CODE_BITS", concat(packing.bits, "u")},
           {"OFFSET_LEVELS", packing.has_offset() ? "true" : "false"},
           {"LISTED_LEVELS", packing.levels == Levels::listed ? "true" : "false"},
           {"SPAN_TILES", concat(packing.span_tiles, "u")}}};
}

std::string listed_levels() {
  const auto words = std::bit_cast<std::array<std::uint32_t, 4>>(kListedLevels);
  return concat(words[0], "u, ", words[1], "u, ", words[2], "u, ", words[3], "u");
}

}  // namespace

Launch::Launch(Device device, std::string label, Teams teams)
    : device_(std::move(device)), label_(std::move(label)) {
  constant("THREADS", teams.threads);
  constant("LANES", teams.lanes);
  constant("TEAMS", teams.count());
  constant("LANE_BITS", std::countr_zero(static_cast<std::uint64_t>(teams.lanes)));
  constant("LANE_STRIDE", teams.lane_stride);
  uniform("first_workgroup", 0);
  include(wgsl::types);
  include(wgsl::team);
  const bool shuffles = device_.limits().subgroups && teams.lanes > 1;
  include(shuffles ? wgsl::with_subgroups : wgsl::without_subgroups);
}

Launch& Launch::constant(std::string_view name, int64_t value) {
  declarations_ += concat("const ", name, " = ", value, "u;\n");
  constants_.emplace(name, value);
  return *this;
}

Launch& Launch::flag(std::string_view name, bool value) {
  declarations_ += concat("const ", name, " = ", value ? "true" : "false", ";\n");
  return *this;
}

Launch& Launch::uniform(std::string_view name, int64_t value) {
  require(value >= 0 && value <= UINT32_MAX, label_, ": ", name, " is ", value,
          ", too large for a GPU");
  scalar_members_ += concat("  ", name, ": u32,\n");
  scalar_words_.push_back(static_cast<std::uint32_t>(value));
  return *this;
}

Launch& Launch::uniform_float(std::string_view name, double value) {
  scalar_members_ += concat("  ", name, ": f32,\n");
  scalar_words_.push_back(std::bit_cast<std::uint32_t>(static_cast<float>(value)));
  return *this;
}

Launch& Launch::reads(std::string_view name, const std::optional<TensorView>& tensor, Grain grain) {
  bind(name, tensor, grain, false);
  return *this;
}

Launch& Launch::writes(std::string_view name, const std::optional<TensorView>& tensor,
                       Grain grain) {
  bind(name, tensor, grain, true);
  return *this;
}

Launch& Launch::reads_words(std::span<const NamedTensor> tensors) {
  const std::size_t first_slot = bindings_.size();
  const std::vector<SharedRange> shared = shared_ranges(tensors, device_.limits().binding_bytes);
  for (const auto& [name, tensor] : tensors) {
    if (!tensor || tensor->elements() == 0) {
      bind(name, tensor, Grain::elements, false);
      continue;
    }
    const SharedRange own{tensor->data.buffer, bound_range(*tensor)};
    const auto home = std::ranges::find_if(shared, [&](const SharedRange& each) {
      return each.buffer == own.buffer && (each.range & own.range).size() == own.range.size();
    });
    const std::size_t slot = first_slot + (home - shared.begin());
    while (bindings_.size() <= slot) {
      const SharedRange& next = shared[bindings_.size() - first_slot];
      code_.add({wgsl::words}, {{"SLOT", concat(bindings_.size())}});
      add_binding(name, next.buffer, next.range);
    }
    add_accessors(name, *tensor, slot, Grain::elements, false);
  }
  return *this;
}

bool Launch::has_room_for(std::span<const NamedTensor> tensors) const {
  const int64_t needed = std::ssize(shared_ranges(tensors, device_.limits().binding_bytes));
  return std::ssize(bindings_) + needed <= kMaxStorageBuffers;
}

Launch& Launch::include(std::string_view wgsl) {
  code_.add({wgsl});
  return *this;
}

Launch& Launch::include_for(std::string_view name, std::string_view wgsl) {
  code_.add({wgsl}, {{"NAME", std::string(name)}});
  return *this;
}

Launch& Launch::include_scaling() { return include(wgsl::scaling); }

Launch& Launch::trust() {
  is_trusted_ = true;
  return *this;
}

Launch& Launch::use(const MatrixUnits& units) {
#ifdef __EMSCRIPTEN__
  const std::string_view spelling = wgsl::matrices_dawn;
#else
  const std::string_view spelling = wgsl::matrices_wgpu;
#endif
  prelude_.add({spelling}, {{"EDGE", concat(units.side)}});
  constant("SIDE", units.side);
  constant("SUBGROUP", units.subgroup_width);
  include(units.has_subgroup_barrier ? wgsl::subgroups_apart : wgsl::subgroups_in_step);
  return trust().include_scaling().include(wgsl::matrices);
}

Launch& Launch::stages(std::string_view name, StagedBlock block,
                       const std::optional<TensorView>& tensor) {
  const bool present = tensor && tensor->elements() > 0;
  constant(concat(name, "_ROWS"), block.rows);
  constant(concat(name, "_OCTETS"), block.octets);
  constant(concat(name, "_PITCH"), block.pitch());
  constant(concat(name, "_ROUNDS"), ceil_div(block.rows * block.octets, constants_.at("THREADS")));
  flag(concat(name, "_IS_SCALED"), present && tensor->dtype != DType::f16);
  return include_for(name, present ? wgsl::staged : wgsl::staged_absent);
}

Launch& Launch::fix_params() {
  params_fixed_ = true;
  return *this;
}

void Launch::bind(std::string_view name, const std::optional<TensorView>& tensor, Grain grain,
                  bool writes) {
  // WebGPU cannot bind zero bytes, and nothing can be read from them.
  if (!tensor || tensor->elements() == 0) {
    flag(concat(name, "_PRESENT"), false);
    code_.add({wgsl::absent, grain == Grain::octets ? wgsl::dots_from_octets : ""},
              {{"NAME", std::string(name)}});
    return;
  }
  if (!writes && !is_quantized(tensor->dtype) && unit_of(with_rank_4(*tensor), grain) == 1) {
    code_.add({wgsl::words}, {{"SLOT", concat(bindings_.size())}});
  }
  if (is_quantized(tensor->dtype) && !std::exchange(has_codes_, true)) {
    code_.add({wgsl::codes}, {{"LIST", listed_levels()}});
  }
  add_binding(name, tensor->data.buffer, bound_range(*tensor));
  add_accessors(name, *tensor, bindings_.size() - 1, grain, writes);
}

void Launch::add_binding(std::string_view name, const Buffer& buffer, Range range) {
  require(range.size() <= device_.limits().binding_bytes, label_, ": ", name, " spans ",
          range.size(), " bytes, but the device binds at most ", device_.limits().binding_bytes);
  require(std::ssize(bindings_) < kMaxStorageBuffers, label_, " binds more than ",
          kMaxStorageBuffers, " tensors");
  bindings_.emplace_back(buffer + range.begin, range.size());
}

void Launch::add_accessors(std::string_view name, const TensorView& tensor, std::size_t slot,
                           Grain grain, bool writes) {
  flag(concat(name, "_PRESENT"), true);
  const int64_t offset = tensor.data.offset - bindings_[slot].start.offset;
  auto [strides, first, width, accessors, fillings] =
      is_quantized(tensor.dtype) ? describe_tiles(tensor, offset, grain)
                                 : describe_elements(tensor, offset, grain, writes);
  layout_members_ += concat("  ", name, ": Layout,\n");
  for (const int64_t word :
       {strides[0], strides[1], strides[2], strides[3], first, int64_t{0}, int64_t{0}, width}) {
    layout_words_.push_back(static_cast<std::uint32_t>(word));
  }
  fillings.insert(fillings.end(), {{"SLOT", concat(slot)}, {"NAME", std::string(name)}});
  code_.add(std::move(accessors), std::move(fillings));
}

Kernel Launch::kernel_with(std::string_view params) const {
  const std::string head =
      concat(declarations_, "struct Params {\n", layout_members_, scalar_members_, "}\n", params);
  return detail::Access::state(device_)->kernel_for(
      concat(prelude_.key(), head, code_.key()), label_, is_trusted_ ? Trust::trusted : Trust::none,
      [&] { return unroll_loops(concat(prelude_.joined(), head, code_.joined()), constants_); });
}

std::string Launch::constant_params(std::span<const std::uint32_t> words) const {
  std::string text = "const params = Params(";
  for (std::size_t i = 0; i < layout_words_.size(); i += 8) {
    text += concat("Layout(vec4u(", words[i], ", ", words[i + 1], ", ", words[i + 2], ", ",
                   words[i + 3], "), ", words[i + 4], ", ", words[i + 7], "), ");
  }
  for (const std::uint32_t word : words.subspan(layout_words_.size(), scalar_words_.size()))
    text += concat(word, ", ");
  return text + ");\n";
}

void Launch::append_to(Plan& plan, int64_t workgroups, double flops) const {
  require(workgroups <= INT32_MAX, label_, ": ", workgroups, " workgroups are too many for a GPU");
  if (workgroups == 0) return;
  std::vector<std::uint32_t> words = layout_words_;
  words.insert(words.end(), scalar_words_.begin(), scalar_words_.end());
  words.resize(round_up(std::ssize(words), 4));

  const double submits = std::ceil(flops / detail::Access::state(device_)->flops_per_submit);
  const auto for_budget = static_cast<int64_t>(std::min(submits, static_cast<double>(workgroups)));
  const int64_t step =
      ceil_div(workgroups, std::max(for_budget, ceil_div(workgroups, kMaxWorkgroups)));
  for (int64_t first = 0; first < workgroups; first += step) {
    const int64_t count = std::min(step, workgroups - first);
    words[layout_words_.size()] = static_cast<std::uint32_t>(first);
    std::vector<Binding> bindings = bindings_;
    if (!params_fixed_) bindings.emplace_back(plan.uniform_with(words));
    const Kernel kernel =
        kernel_with(params_fixed_ ? constant_params(words)
                                  : concat("@group(0) @binding(", bindings_.size(),
                                           ") var<uniform> params: Params;\n"));
    const double share = static_cast<double>(count) / static_cast<double>(workgroups);
    plan.dispatches.push_back(
        device_.bind(kernel, bindings, {static_cast<std::uint32_t>(count)}, flops * share));
  }
}

TensorView Plan::scratch(const Shape& shape, Scratch kind) {
  const int64_t bytes = 4 * Layout(DType::f32, shape).elements();
  Buffer& memory = scratch_memory[static_cast<int>(kind)];
  if (memory.size() < bytes) memory = device.alloc(bytes);
  return {memory, DType::f32, shape};
}

Buffer Plan::uniform_with(const std::vector<std::uint32_t>& words) {
  Buffer& buffer = uniforms[words];
  if (buffer.size() == 0) buffer = device.upload(std::as_bytes(std::span(words)));
  return buffer;
}

void Plan::submit() const {
  Pass pass;
  pass.dispatch(dispatches);
  device.submit(pass);
}

int64_t threads_to_fill(AdapterKind kind) {
  if (kind == AdapterKind::software) return 1024;
  return kind == AdapterKind::integrated ? 8192 : 32768;
}

int64_t rows_per_binding(const Limits& limits, int64_t pitch_bytes) {
  const int64_t bytes = std::min(limits.binding_bytes, limits.buffer_bytes) - kBindingAlignment - 4;
  const int64_t rows = std::max<int64_t>(bytes / pitch_bytes, 1);
  return rows >= 128 ? round_down(rows, 128) : rows;
}

int64_t rows_per_binding(const Limits& limits, const Layout& matrix) {
  if (is_quantized(matrix.dtype)) return kBandRows * rows_per_binding(limits, band_bytes(matrix));
  return rows_per_binding(
      limits, std::max(std::abs(matrix.strides[0]), matrix.shape[1]) * size_of(matrix.dtype));
}

int64_t binding_bytes(const TensorView& tensor) { return bound_range(tensor).size(); }

void check_resident(const Device& device, std::string_view name, const TensorView& tensor) {
  if (tensor.elements() == 0) return;
  const Range extent = byte_extent(tensor);
  detail::Access::state(device)->range_of(concat(name, " ", tensor.shape),
                                          tensor.data + extent.begin, extent.size());
  const int64_t alignment = is_quantized(tensor.dtype) ? kTileUnit : size_of(tensor.dtype);
  require(tensor.data.offset % alignment == 0, name, ": offset ", tensor.data.offset,
          " is not a multiple of ", alignment, ", as ", tensor.dtype, " needs");
}

}  // namespace flashmoon::gpu
