#include "llm/families/rope.h"

#include <algorithm>
#include <numbers>

namespace flashmoon::llm {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr const char* kOriginalKey = "original_max_position_embeddings";

/// A frequency with this share of it slowed by `factor`.
double slowed(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

/// Pairs that turn few times within the original context are slowed, and those that turn often
/// kept.
void stretch_as_llama3(const Fields& rope, double original, Rotation& rotation) {
  const double factor = rope.positive("factor");
  const double few = rope.positive("low_freq_factor");
  const double many = rope.positive("high_freq_factor");
  rope.expect(many >= few, "high_freq_factor", "at least low_freq_factor");
  for (double& frequency : rotation.frequencies) {
    const double turns = original * frequency / kTurn;
    frequency = slowed(frequency, factor, (many - turns) / std::max(many - few, 1e-30));
  }
}

/// The same idea with a ramp over the pairs' indices, and a sharper softmax.
void stretch_as_yarn(const Fields& rope, double theta, double original, double positions,
                     Rotation& rotation) {
  const double factor = rope.positive("factor", positions / original);
  const auto pairs = static_cast<double>(rotation.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(original / (turns * kTurn)) / std::log(theta);
  };
  double first = pair_that_turns(rope.positive("beta_fast", 32));
  double last = pair_that_turns(rope.positive("beta_slow", 1));
  if (rope.flag("truncate", true))
    std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  for (double pair = 0; double& frequency : rotation.frequencies) {
    frequency =
        slowed(frequency, factor, (pair++ - first) / (last == first ? 0.001 : last - first));
  }

  const auto sharpening = [&](double strength) {
    return 1 + 0.1 * strength * std::log(std::max(factor, 1.0));
  };
  const double above = rope.number("mscale", 0);
  const double below = rope.number("mscale_all_dim", 0);
  rotation.factor = rope.positive("attention_factor", above != 0 && below != 0
                                                          ? sharpening(above) / sharpening(below)
                                                          : sharpening(1));
  rotation.stretched_context = static_cast<int64_t>(std::min(factor * original, 0x1p24));
}

std::vector<double> parse_divisors(const Fields& rope, const char* key, std::size_t count) {
  std::vector<double> divisors;
  for (const io::Json& value : rope.list(key)) {
    if (value.is_number() && value > 1e-30) divisors.push_back(value.get<double>());
  }
  rope.expect(divisors.size() == count && rope.list(key).size() == count, key,
              concat("a list of ", count, " positive numbers"));
  return divisors;
}

void stretch_as_longrope(const Fields& rope, double positions, Rotation& rotation) {
  const int64_t original = rope.integer(kOriginalKey, {2, 1 << 24});
  const std::size_t pairs = rotation.frequencies.size();
  divide_by_length(rotation, original, parse_divisors(rope, "short_factor", pairs),
                   parse_divisors(rope, "long_factor", pairs));
  const double factor = rope.positive("factor", positions / static_cast<double>(original));
  rotation.factor = rope.positive(
      "attention_factor", std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(original)));
}

/// Powers of theta that are spread over `spread` numbers of a head.
std::vector<double> plain_frequencies(double theta, int64_t pairs, int64_t spread) {
  std::vector<double> frequencies(pairs);
  for (double pair = 0; double& frequency : frequencies) {
    frequency = std::pow(theta, -2 * pair++ / static_cast<double>(spread));
  }
  return frequencies;
}

}  // namespace

Fields rope_fields(const Fields& config) {
  // transformers 5 moved rope_theta and rope_scaling into rope_parameters.
  io::Json rope =
      config.object(config.raw("rope_scaling").empty() ? "rope_parameters" : "rope_scaling").json();
  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    if (io::member(rope, key).is_null()) rope[key] = config.raw(key);
  }
  if (config.has(kOriginalKey)) rope[kOriginalKey] = config.raw(kOriginalKey);
  return {rope, config.source()};
}

Rotation parse_rotation(const Fields& rope, int64_t head_size, int64_t max_positions,
                        Partial partial) {
  rope.refuse_if(rope.has("full_attention"), "full_attention");
  const char* type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(type_key, "default");
  const double theta = rope.number("rope_theta", 10000);
  rope.expect(theta > 1, "rope_theta", "above 1");
  const double share = rope.positive("partial_rotary_factor", 1);
  const bool is_proportional = type == "proportional";
  rope.refuse_if(share > 1 || (share < 1 && partial == Partial::refused && !is_proportional),
                 "partial_rotary_factor");
  const auto turning = static_cast<int64_t>(static_cast<double>(head_size) * share);
  rope.expect(is_proportional || turning % 2 == 0, "partial_rotary_factor",
              concat("a share of ", head_size, " that makes whole pairs"));

  Rotation rotation{head_size,
                    plain_frequencies(theta, turning / 2, is_proportional ? head_size : turning)};
  const auto positions = static_cast<double>(max_positions);
  const double original = rope.positive(kOriginalKey, positions);
  if (type == "llama3") {
    stretch_as_llama3(rope, original, rotation);
  } else if (type == "yarn") {
    stretch_as_yarn(rope, theta, original, positions, rotation);
  } else if (type == "longrope") {
    stretch_as_longrope(rope, positions, rotation);
  } else if (type == "linear" || is_proportional) {
    const double factor = is_proportional ? rope.positive("factor", 1) : rope.positive("factor");
    for (double& frequency : rotation.frequencies) frequency /= factor;
  } else {
    // Dynamic scaling begins only beyond max_position_embeddings, where no context reaches.
    rope.refuse_if(type != "default" && type != "dynamic", type_key);
  }
  // Its pairs are those of the whole head, and the last of them stand still.
  if (is_proportional) rotation.frequencies.resize(head_size / 2);
  return rotation;
}

void divide_by_length(Rotation& rotation, int64_t short_text, std::span<const double> if_short,
                      std::span<const double> if_long) {
  rotation.short_text = short_text;
  rotation.long_frequencies = rotation.frequencies;
  for (std::size_t pair = 0; pair < rotation.frequencies.size(); ++pair) {
    rotation.frequencies[pair] /= if_short[pair];
    rotation.long_frequencies[pair] /= if_long[pair];
  }
}

}  // namespace flashmoon::llm
