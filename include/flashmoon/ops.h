// The kernels of a transformer. An op describes one piece of work and the tensors that it works on;
// the same op runs on the CPU, on a GPU, or through its f64 oracle.
//
// Activations are f32 with contiguous rows. Weights, biases and caches are f32, f16 or bf16, and
// are read as stored; matrices may also be q8 or q4. An output must not overlap another operand,
// nor on a GPU share its buffer.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "flashmoon/gpu.h"
#include "flashmoon/precision.h"

namespace flashmoon::ops {

namespace detail {

/// Where an operand's first element is: in host memory, or on a GPU.
struct Location {
  /// Owns nothing when it comes from a view.
  std::shared_ptr<const void> host;
  bool read_only = false;
  gpu::Address resident;

  Location() = default;
  Location(void* data) : host(std::shared_ptr<void>(), data) {}
  Location(const void* data) : host(std::shared_ptr<void>(), data), read_only(true) {}
  Location(gpu::Address address) : resident(std::move(address)) {}
};

Location operator+(const Location& location, std::int64_t bytes);

}  // namespace detail

/// Any TensorView, MutableTensorView or gpu::TensorView converts to this.
using Operand = BasicView<detail::Location>;

/// A matrix [N,K] as parts of whole rows, each with its own memory and dtype. So Q, K and V make
/// one weight with no copy, and an embedding can be cut to a GPU's binding limit.
using Weight = std::vector<Operand>;

/// An f32, f16 or bf16 matrix [N,K] as q8 or q4: each 32 values of a row become integers of that
/// many bits and one f16 scale, the same as in GGUF's Q8_0 and Q4_0. Their order in memory is not
/// GGUF's, and may change. Throws if K is no multiple of 32, or a scale is not finite.
Tensor quantize(const TensorView& matrix, DType dtype, int threads = 0);

/// The values of a q8 or q4 matrix, exactly, in f32.
Tensor dequantize(const TensorView& matrix);

/// RMSNorm over the last axis: x · weight / sqrt(mean(x²) + epsilon).
struct Norm {
  Operand weight;
  double epsilon = 1e-6;
};

// Ops on T tokens of a sequence take `length`, i32 [1]: the sequence's length including them, so
// that row t has position length - T + t. It is read when the op runs. Without it, row t has
// position t. For tokens of several sequences, `positions`, i32 [T], takes its place.

/// out[t] = table[tokens[position of t]]
struct Embed {
  Operand out;     ///< [T,W]
  Weight table;    ///< [V,W]
  Operand tokens;  ///< i32 [P]
  std::optional<Operand> length{};
  std::optional<Operand> positions{};
};

enum class Activation : std::uint8_t {
  silu,       ///< x / (1 + e^-x)
  gelu_tanh,  ///< x · (1 + tanh(sqrt(2/π) · (x + 0.044715 x³))) / 2
};

/// y = norm(x) · weightᵀ + bias: a GEMV for a few rows, a GEMM for more. Against q8 and q4, the CPU
/// rounds norm(x) to 16 bits, in blocks of 32 with a scale each.
struct Linear {
  Operand out;                    ///< [T,N]
  Operand x;                      ///< [T,K]
  Weight weight;                  ///< [N,K]
  std::optional<Operand> bias{};  ///< [N]
  std::optional<Norm> norm{};
  /// In parts like those of `weight`. If given, y is multiplied by activation(norm(x) · gateᵀ).
  Weight gate{};
  /// Add y to `out`, rather than replace it.
  bool accumulate = false;
  /// `automatic` is exact, since x is f32.
  Precision precision = Precision::automatic;
  /// The gate's.
  Activation activation = Activation::silu;
};

/// out = norm(x). With a residual: residual += x, and out = norm(residual).
struct RmsNorm {
  Operand out;  ///< [T,W]
  Operand x;    ///< [T,W]
  Norm norm;
  std::optional<Operand> residual{};
};

/// Rotates each head's pairs (i, i + D/2) by its position, after a norm if one is given.
/// With a cache, x holds H query heads, then HKV keys and HKV values. The keys, rotated, and the
/// values, as they are, go to their positions in the cache.
struct Rope {
  struct Cache {
    Operand keys;    ///< [HKV,P,D]
    Operand values;  ///< [HKV,P,D]
    std::optional<Norm> key_norm{};
  };

  Operand out;        ///< [T,H,D]
  Operand x;          ///< [T,H,D], or [T,H+2·HKV,D]
  Operand rotations;  ///< [P,D], from `rotation_table`
  std::optional<Operand> length{};
  std::optional<Norm> norm{};
  std::optional<Cache> cache{};
  std::optional<Operand> positions{};
  /// i32 [T]: where in the cache each token goes, if not to its position.
  std::optional<Operand> cache_rows{};
};

/// f32 [positions, D] for D/2 frequencies: each row's cosines, then its sines, times `factor`.
/// Angles are computed in f64, because f32 loses them at long positions.
Tensor rotation_table(std::span<const double> frequencies, std::int64_t positions,
                      double factor = 1);

/// out = silu(gate) · up, all [T,W].
struct SiluMultiply {
  Operand out;
  Operand gate;
  Operand up;
};

/// out += x, both [T,W].
struct Add {
  Operand out;
  Operand x;
};

/// The index of the largest value; the lowest of a tie.
struct Argmax {
  Operand out;  ///< i32 [1]
  Operand x;    ///< [V]
};

/// Applied in the order of transformers: the penalties, temperature, top-k, top-p, then min-p.
struct Sampling {
  /// 0 is greedy, and then ties take the lowest id.
  double temperature = 0;
  /// Keeps the k most likely tokens; 0 keeps all.
  int top_k = 0;
  /// Keeps the most likely tokens that together reach this probability.
  double top_p = 1;
  /// Divides the positive logits of tokens seen so far, and multiplies the negative ones.
  double repetition_penalty = 1;
  /// A draw depends on the seed and the position alone.
  std::uint64_t seed = 0;
  /// Keeps the tokens that are at least this share as likely as the likeliest.
  double min_p = 0;
  /// Taken from the logits of the reply's tokens so far: once, and once for each time.
  double presence_penalty = 0;
  double frequency_penalty = 0;
};

/// Chooses the next token: tokens[length] = choose(logits), penalising tokens[0..length).
/// Logits with a NaN or +inf, or with nothing finite, are an error; a GPU writes the token -1.
struct Sample {
  Operand tokens;  ///< i32 [P]
  Operand logits;  ///< [V]
  Sampling sampling{};
  std::optional<Operand> length{};  ///< 0 if not given.
  /// f32 [1]: the chosen token's log-probability, before any of the transforms.
  std::optional<Operand> logprob{};
  /// boolean [V]: only these tokens can be chosen. If none has a finite logit, that is an error
  /// too.
  std::optional<Operand> allowed{};
  /// The position of the reply's first token, for the presence and frequency penalties.
  std::int32_t reply_start = 0;
};

using Op = std::variant<Embed, Linear, RmsNorm, Rope, SiluMultiply, Add, Argmax, Sample>;

/// On the CPU, with at most `threads` threads; 0 is one for each core.
void run(const Op& op, int threads = 0);

/// The oracle: the definition in f64, rounded once. Its float operands may also be f64.
void run_reference(const Op& op);

/// Prepares an op on resident operands, as dispatches to add to a pass, in order, any number of
/// times. Lengths and token ids out of range cannot be reported from a GPU; their rows are skipped.
std::vector<gpu::Dispatch> prepare(const gpu::Device& device, const Op& op);

}  // namespace flashmoon::ops
