// GatedDelta: one dispatch where each row is a sequence, and otherwise three that go by chunks.
#include <algorithm>

#include "ops/gpu/kernels.h"
#include "ops_wgsl.h"

namespace flashmoon::ops {
namespace {

/// A chunk's rows are the elements of a shader's vector.
constexpr int64_t kDeltaChunk = 4;

class DeltaPlanner {
 public:
  DeltaPlanner(gpu::Plan& plan, const GatedDelta& op) : plan_(plan), op_(op), heads_(op) {}

  void append() const {
    // Four quads of four columns fill a thread's registers.
    const int64_t lanes = ceil_div(ceil_power_of_two(key_quads()), 4);
    const gpu::Teams whole_head{lanes * ceil_power_of_two(value_quads()), lanes};
    if (!op_.rows.offsets && whole_head.threads <= gpu::Limits{}.workgroup_threads) {
      return append_step(whole_head);
    }
    const gpu::TensorView prepared =
        plan_.scratch({rows() + sequences() * (heads_.taps - 1),
                       heads_.channels() + 8 * heads_.key_heads + 4 * heads_.value_heads});
    append_prepare(prepared);
    append_scan(prepared);
    append_finish(prepared);
  }

 private:
  int64_t rows() const { return op_.out.shape[0]; }
  int64_t sequences() const { return op_.rows.loads.shape[0]; }
  int64_t key_quads() const { return heads_.key_depth / 4; }
  int64_t value_quads() const { return heads_.value_depth / 4; }

  /// As [N, HV, DV, DK].
  gpu::TensorView states() const {
    const gpu::TensorView flat = resident(op_.states);
    return {flat.data,
            flat.dtype,
            {flat.shape[0], heads_.value_heads, heads_.value_depth, heads_.key_depth},
            {flat.strides[0], flat.strides[1], heads_.key_depth, 1}};
  }

  gpu::Launch start(const char* label, gpu::Teams teams) const {
    const std::array<gpu::NamedTensor, 3> indices{{{"offsets", resident(op_.rows.offsets)},
                                                   {"loads", resident(op_.rows.loads)},
                                                   {"saves", resident(op_.rows.saves)}}};
    gpu::Launch launch(plan_.device, label, teams);
    launch.constant("KEY_HEADS", heads_.key_heads)
        .constant("VALUE_HEADS", heads_.value_heads)
        .constant("GROUP", heads_.group())
        .constant("KEY_QUADS", key_quads())
        .constant("VALUE_QUADS", value_quads())
        .constant("FIRST_VALUE", heads_.values(0).begin / 4)
        .constant("TAPS", heads_.taps)
        .constant("TAIL", heads_.taps - 1)
        .flag("TILED", heads_.tiled)
        .uniform("state_count", op_.states.shape[0])
        .reads_words(indices)
        .include(wgsl::maths);
    return launch;
  }

  gpu::Launch start_chunked(const char* label, gpu::Teams teams) const {
    gpu::Launch launch = start(label, teams);
    launch.constant("CHUNK", kDeltaChunk)
        .uniform("rows", rows())
        .uniform("sequences", sequences())
        .include(wgsl::delta_chunks);
    return launch;
  }

  void append_step(gpu::Teams teams) const {
    const std::array<gpu::NamedTensor, 4> projected{{{"qkv", resident(op_.qkv)},
                                                     {"gate", resident(op_.gate)},
                                                     {"b", resident(op_.b)},
                                                     {"a", resident(op_.a)}}};
    start("delta step", teams)
        .constant("QUADS", ceil_div(key_quads(), teams.lanes))
        .uniform_float("epsilon", op_.norm.epsilon)
        .reads_words(projected)
        .reads("taps", resident(op_.convolution))
        .reads("decay", resident(op_.decay), gpu::Grain::elements)
        .reads("norm", resident(op_.norm.weight))
        .writes("states", states())
        .writes("tails", resident(op_.tails))
        .writes("out", resident(op_.out))
        .include(wgsl::delta_inputs)
        .include(wgsl::delta_step)
        .append_to(plan_, rows() * heads_.key_heads);
  }

  void append_prepare(const gpu::TensorView& prepared) const {
    const std::array<gpu::NamedTensor, 2> shares{{{"b", resident(op_.b)}, {"a", resident(op_.a)}}};
    const int64_t lanes = ceil_power_of_two(std::max<int64_t>({key_quads(), value_quads(), 4}));
    const int64_t chunks = rows() / kDeltaChunk + sequences();
    start_chunked("delta prepare", {lanes, lanes})
        .reads("qkv", resident(op_.qkv))
        .reads_words(shares)
        .reads("taps", resident(op_.convolution))
        .reads("decay", resident(op_.decay), gpu::Grain::elements)
        .reads("tails", resident(op_.tails))
        .writes("prepared", prepared)
        .include(wgsl::delta_inputs)
        .include(wgsl::delta_prepare)
        .append_to(plan_, chunks * (heads_.key_heads + heads_.value_heads));
  }

  gpu::Teams scan_teams() const {
    // Where columns are plenty, smaller teams spend less on their reductions.
    const int64_t quads = op_.out.shape[1] >= 4096 ? 8 : 4;
    const int64_t lanes = std::max(ceil_power_of_two(key_quads()) / quads, kDeltaChunk);
    // Workgroup memory is quicker if neighbouring threads read the same key. A team then spans 32
    // threads, which other adapters' subgroups may not.
    const bool spreads = plan_.device.info().kind == gpu::AdapterKind::discrete;
    return {128, lanes, spreads ? 32 / lanes : 1};
  }

  void append_scan(const gpu::TensorView& prepared) const {
    const gpu::Teams teams = scan_teams();
    const int64_t quads = ceil_div(key_quads(), teams.lanes);
    // As the shader's PITCH.
    const int64_t pitch = 2 * teams.lanes * quads + teams.count() / 4 + 3;
    const auto rounds = [&](int64_t block) { return ceil_div(block * pitch, teams.threads); };
    const int64_t room = plan_.device.limits().workgroup_bytes - teams.scratch_bytes();
    int64_t block = 4 * kDeltaChunk;
    while (16 * rounds(block) * teams.threads > room) block -= kDeltaChunk;
    const int64_t parts = ceil_div(heads_.value_depth, teams.count());
    start_chunked("delta scan", teams)
        .constant("QUADS", quads)
        .constant("PARTS", parts)
        .constant("BLOCK", block)
        .constant("ROUNDS", rounds(block))
        .reads("prepared", prepared)
        .writes("states", states())
        .writes("out", resident(op_.out), gpu::Grain::elements)
        .include(wgsl::delta_scan)
        .append_to(plan_, sequences() * heads_.value_heads * parts,
                   6 * static_cast<double>(op_.out.elements() * heads_.key_depth));
  }

  void append_finish(const gpu::TensorView& prepared) const {
    const gpu::Teams teams{128, ceil_power_of_two(value_quads())};
    start_chunked("delta finish", teams)
        .uniform_float("epsilon", op_.norm.epsilon)
        .reads("prepared", prepared)
        .reads("qkv", resident(op_.qkv))
        .reads("gate", resident(op_.gate))
        .reads("norm", resident(op_.norm.weight))
        .writes("tails", resident(op_.tails))
        .writes("out", resident(op_.out))
        .include(wgsl::delta_finish)
        .append_to(plan_, ceil_div(rows() * heads_.value_heads, teams.count()));
  }

  gpu::Plan& plan_;
  const GatedDelta& op_;
  DeltaHeads heads_;
};

}  // namespace

void append_kernels(gpu::Plan& plan, const GatedDelta& op) { DeltaPlanner(plan, op).append(); }

}  // namespace flashmoon::ops
