#include "ops/check.h"

#include <limits>

#include "core/message.h"
#include "core/quantized.h"
#include "gpu/launch.h"
#include "ops/attention.h"

namespace flashmoon::ops {
namespace {

// The GPU compares token ids as f32.
constexpr int64_t kMaxVocabulary = 1 << 24;
// The GPU gives each of a workgroup's threads four pairs of a head.
constexpr int64_t kMaxRopeDepth = 2048;
// The GPU keeps a recurrent head's state in registers.
constexpr int64_t kMaxDeltaDepth = 256;

enum class Type : std::uint8_t { activation, stored, matrix, integer, boolean };
enum class Use : std::uint8_t { read, write };

/// Checks each operand's shape and dtype as it lists them.
class Operands {
 public:
  struct Entry {
    std::string_view name;
    const Operand* operand;
    Use use;
  };

  Operands(const AnyOp& op, bool allow_f64) : allow_f64_(allow_f64) {
    std::visit([this](const auto& described) { list(described); }, op);
  }

  std::string_view op_name() const { return op_name_; }
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  void add(std::string_view name, const Operand& operand, const Shape& shape, Type type,
           Use use = Use::read) {
    require(operand.shape == shape, op_name_, ": ", name, " has shape ", operand.shape,
            ", but must be ", shape);
    require(operand.elements() > 0, op_name_, ": ", name, " is empty");
    const DType dtype = operand.dtype;
    const bool is_float = dtype == DType::f32 || (allow_f64_ && dtype == DType::f64) ||
                          (type != Type::activation && is_storage_float(dtype)) ||
                          (type == Type::matrix && is_quantized(dtype));
    constexpr std::array kAllowed{"f32", "f32, f16 or bf16", "f32, f16, bf16, q8 or q4", "i32",
                                  "boolean"};
    const DType exact = type == Type::integer ? DType::i32 : DType::boolean;
    require(type == Type::integer || type == Type::boolean ? dtype == exact : is_float, op_name_,
            ": ", name, " is ", dtype, ", but must be ", kAllowed[static_cast<int>(type)]);
    const int last = shape.rank() - 1;
    require((shape[last] == 1 || operand.strides[last] == 1) &&
                (use == Use::read || has_distinct_elements(operand)),
            op_name_, ": ", name, " has strides ", operand.strides,
            ", but needs separate, contiguous rows");
    entries_.push_back({name, &operand, use});
  }

  /// The shape of an operand that the others are measured against.
  const Shape& leading(std::string_view name, const Operand& operand, int rank) const {
    require(operand.shape.rank() == rank, op_name_, ": ", name, " has shape ", operand.shape,
            ", but must have ", rank, rank == 1 ? " axis" : " axes");
    return operand.shape;
  }

  void add_weight(std::string_view name, const Weight& weight, int64_t width) {
    require(!weight.empty(), op_name_, ": ", name, " has no parts");
    for (const Operand& part : weight) {
      add(name, part, {leading(name, part, 2)[0], width}, Type::matrix);
    }
  }

  void add_norm(const Norm& norm, int64_t width) {
    add("the norm's weight", norm.weight, {width}, Type::stored);
    require(norm.epsilon >= 0 && norm.epsilon <= std::numeric_limits<float>::max(), op_name_,
            ": epsilon is ", norm.epsilon, ", but must be finite and not negative");
  }

  void add_length(const std::optional<Operand>& length) {
    if (length) add("length", *length, {1}, Type::integer);
  }

  void add_positions(const auto& op) {
    require(!op.length || !op.positions, op_name_, ": give length or positions, not both");
    add_length(op.length);
    if (op.positions) add("positions", *op.positions, {op.out.shape[0]}, Type::integer);
  }

  void list(const Embed& op) {
    op_name_ = "embed";
    add("out", op.out, leading("out", op.out, 2), Type::activation, Use::write);
    add_weight("table", op.table, op.out.shape[1]);
    add("tokens", op.tokens, leading("tokens", op.tokens, 1), Type::integer);
    add_positions(op);
  }

  void list(const Linear& op) {
    op_name_ = "linear";
    add("x", op.x, leading("x", op.x, 2), Type::activation);
    add_weight("weight", op.weight, op.x.shape[1]);
    add("out", op.out, {op.x.shape[0], rows_of(op.weight)}, Type::activation, Use::write);
    if (op.bias) add("bias", *op.bias, {op.out.shape[1]}, Type::stored);
    if (op.norm) add_norm(*op.norm, op.x.shape[1]);
    require(op.gate.empty() || op.gate.size() == op.weight.size(), "linear: gate has ",
            op.gate.size(), " parts, but weight has ", op.weight.size());
    for (std::size_t part = 0; part < op.gate.size(); ++part) {
      add("gate", op.gate[part], op.weight[part].shape, Type::matrix);
    }
  }

  void list(const RmsNorm& op) {
    op_name_ = "rms_norm";
    add("x", op.x, leading("x", op.x, 2), Type::activation);
    add("out", op.out, op.x.shape, Type::activation, Use::write);
    add_norm(op.norm, op.x.shape[1]);
    if (op.residual) add("residual", *op.residual, op.x.shape, Type::activation, Use::write);
  }

  void list(const Rope& op) {
    op_name_ = "rope";
    add("out", op.out, leading("out", op.out, 3), Type::activation, Use::write);
    const int64_t depth = op.out.shape[2];
    require(depth % 2 == 0 && depth <= kMaxRopeDepth, "rope: the head size is ", depth,
            ", but must be even and at most ", kMaxRopeDepth);
    int64_t heads = op.out.shape[1];
    if (op.cache) {
      const Shape& cache = leading("the key cache", op.cache->keys, 3);
      add("the key cache", op.cache->keys, {cache[0], cache[1], depth}, Type::stored, Use::write);
      add("the value cache", op.cache->values, cache, Type::stored, Use::write);
      if (op.cache->key_norm) add_norm(*op.cache->key_norm, depth);
      heads += 2 * cache[0];
    }
    add("x", op.x, {op.out.shape[0], heads, depth}, Type::activation);
    add("rotations", op.rotations, {leading("rotations", op.rotations, 2)[0], depth},
        Type::activation);
    if (op.norm) add_norm(*op.norm, depth);
    add_positions(op);
    require(op.cache || !op.cache_rows, "rope: there are cache_rows, but no cache");
    if (op.cache_rows) add("cache_rows", *op.cache_rows, {op.out.shape[0]}, Type::integer);
  }

  void list(const SiluMultiply& op) {
    op_name_ = "silu_multiply";
    add("gate", op.gate, leading("gate", op.gate, 2), Type::activation);
    add("up", op.up, op.gate.shape, Type::activation);
    add("out", op.out, op.gate.shape, Type::activation, Use::write);
  }

  void list(const Add& op) {
    op_name_ = "add";
    add("x", op.x, leading("x", op.x, 2), Type::activation);
    add("out", op.out, op.x.shape, Type::activation, Use::write);
  }

  void list(const AddNormed& op) {
    op_name_ = "add_normed";
    add("x", op.x, leading("x", op.x, 2), Type::activation);
    add("out", op.out, op.x.shape, Type::activation, Use::write);
    add_norm(op.norm, op.x.shape[1]);
    if (op.factor) add("factor", *op.factor, {1}, Type::activation);
  }

  void list(const NormHeads& op) {
    op_name_ = "norm_heads";
    add("out", op.out, leading("out", op.out, 3), Type::activation, Use::write);
  }

  void list(const Gate& op) {
    op_name_ = "gate";
    add("gate", op.gate, leading("gate", op.gate, 2), Type::activation);
    add("out", op.out, op.gate.shape, Type::activation, Use::write);
  }

  void list(const Scale& op) {
    op_name_ = "scale";
    add("out", op.out, leading("out", op.out, 2), Type::activation, Use::write);
  }

  void add_vocabulary(std::string_view name, const Operand& logits, int rank = 1) {
    add(name, logits, leading(name, logits, rank), Type::activation);
    require(logits.shape[rank - 1] <= kMaxVocabulary, op_name_, ": ", name, " has ",
            logits.shape[rank - 1], " values, more than ", kMaxVocabulary);
  }

  void list(const Argmax& op) {
    op_name_ = "argmax";
    add_vocabulary("x", op.x);
    add("out", op.out, {1}, Type::integer, Use::write);
  }

  void list(const Sample& op) {
    op_name_ = "sample";
    add_vocabulary("logits", op.logits);
    add("tokens", op.tokens, leading("tokens", op.tokens, 1), Type::integer, Use::write);
    add_length(op.length);
    if (op.logprob) add("logprob", *op.logprob, {1}, Type::activation, Use::write);
    if (op.allowed) add("allowed", *op.allowed, op.logits.shape, Type::boolean);
    require(op.reply_start >= 0, "sample: reply_start is ", op.reply_start,
            ", but must not be negative");
    check_sampling(op.sampling);
  }

  void list(const SampleRows& op) {
    op_name_ = "sample";
    add_vocabulary("logits", op.logits, 2);
    const int64_t rows = op.logits.shape[0];
    add("tokens", op.tokens, leading("tokens", op.tokens, 2), Type::integer, Use::write);
    add("rules", op.rules, {rows, kRuleWords}, Type::integer);
    add_length(op.length);
    if (op.report) {
      add("report", *op.report, {rows, op.report->shape[1]}, Type::activation, Use::write);
    }
    if (op.biases) {
      add("biases", *op.biases, {op.tokens.shape[0], op.biases->shape[1]}, Type::integer);
    }
    if (op.allowed) add("allowed", *op.allowed, {op.logits.shape[1]}, Type::boolean);
    if (op.masks) {
      add("masks", *op.masks, {op.masks->shape[0], mask_words(op.logits.shape[1])}, Type::integer);
    }
  }

  void add_recurrence(const Recurrence& rows, int64_t count) {
    const int64_t sequences = rows.offsets ? leading("loads", rows.loads, 1)[0] : count;
    if (rows.offsets) add("offsets", *rows.offsets, {sequences + 1}, Type::integer);
    add("loads", rows.loads, {sequences}, Type::integer);
    add("saves", rows.saves, {count}, Type::integer);
  }

  void list(const GatedDelta& op) {
    op_name_ = "gated_delta";
    const int64_t rows = leading("out", op.out, 2)[0];
    add("b", op.b, {rows, leading("b", op.b, 2)[1]}, Type::activation);
    add("a", op.a, op.b.shape, Type::activation);
    require(op.key_heads > 0 && op.b.shape[1] % op.key_heads == 0, "gated_delta: ", op.b.shape[1],
            " value heads cannot share ", op.key_heads, " key heads");
    leading("qkv", op.qkv, 2);
    leading("convolution", op.convolution, 2);
    const DeltaHeads heads(op);
    for (const int64_t depth : {heads.key_depth, heads.value_depth}) {
      require(depth > 0 && depth % 4 == 0 && depth <= kMaxDeltaDepth,
              "gated_delta: a head's size is ", depth, ", but must be a multiple of 4 up to ",
              kMaxDeltaDepth);
    }
    require(heads.taps >= 2 && heads.taps <= kMaxTaps, "gated_delta: the convolution has ",
            heads.taps, " taps, but must have 2 to ", kMaxTaps);
    add("out", op.out, {rows, heads.value_heads * heads.value_depth}, Type::activation, Use::write);
    add("qkv", op.qkv, {rows, heads.channels()}, Type::activation);
    add("gate", op.gate, op.out.shape, Type::activation);
    add("convolution", op.convolution, {heads.taps, heads.channels()}, Type::activation);
    add("decay", op.decay, {2, heads.value_heads}, Type::activation);
    add_norm(op.norm, heads.value_depth);
    const int64_t states = leading("states", op.states, 3)[0];
    add("states", op.states, {states, heads.value_heads, heads.value_depth * heads.key_depth},
        Type::activation, Use::write);
    add("tails", op.tails, {states, heads.taps - 1, heads.channels()}, Type::activation,
        Use::write);
    add_recurrence(op.rows, rows);
  }

  /// These check their own.
  void list(const AttentionOp auto& /*op*/) {}

  bool allow_f64_;
  std::string_view op_name_;
  std::vector<Entry> entries_;
};

void check_apart(const Operands& operands, const auto& collide, std::string_view how) {
  for (const Operands::Entry& output : operands.entries()) {
    if (output.use != Use::write) continue;
    for (const Operands::Entry& other : operands.entries()) {
      require(&other == &output || !collide(*output.operand, *other.operand), operands.op_name(),
              ": ", output.name, how, other.name);
    }
  }
}

}  // namespace

void check_on_host(const AnyOp& op, bool allow_f64) {
  const Operands operands(op, allow_f64);
  for (const auto& [name, operand, use] : operands.entries()) {
    require(operand->data.host != nullptr, operands.op_name(), ": ", name,
            " is not in host memory");
    require(use == Use::read || !operand->data.read_only, operands.op_name(), ": ", name,
            " is a read-only view");
  }
  check_apart(
      operands, [](const Operand& a, const Operand& b) { return overlap(host(a), host(b)); },
      " overlaps ");
  check_contents(op);
}

void check_on_device(const AnyOp& op, const gpu::Device& device) {
  const Operands operands(op, false);
  for (const auto& [name, operand, use] : operands.entries()) {
    gpu::check_resident(device, concat(operands.op_name(), ": ", name), resident(*operand));
  }
  check_apart(
      operands,
      [](const Operand& a, const Operand& b) {
        return a.data.resident.buffer == b.data.resident.buffer;
      },
      " is in one buffer with ");
}

std::vector<Operand> outputs_of(const AnyOp& op) {
  if (const auto* attend = std::get_if<Attend>(&op)) return written_by(*attend);
  if (const auto* append = std::get_if<AppendKv>(&op)) return written_by(*append);
  const Operands operands(op, true);
  std::vector<Operand> outputs;
  for (const auto& [name, operand, use] : operands.entries()) {
    if (use == Use::write) outputs.push_back(*operand);
  }
  return outputs;
}

}  // namespace flashmoon::ops
