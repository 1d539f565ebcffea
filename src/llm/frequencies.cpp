// RoPE's frequencies: plain, or stretched for longer contexts evenly, or as Llama 3 and YaRN do.
#include <algorithm>
#include <numbers>

#include "llm/config.h"
#include "llm/fields.h"

namespace flashmoon::llm {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// A frequency with this share of it slowed by `factor`.
double slowed(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

/// Pairs that turn few times within the original context are slowed, and those that turn often
/// kept.
void stretch_as_llama3(const Fields& rope, double original, Frequencies& frequencies) {
  const double factor = rope.positive("factor");
  const double few = rope.positive("low_freq_factor");
  const double many = rope.positive("high_freq_factor");
  rope.expect(many >= few, "high_freq_factor", "at least low_freq_factor");
  for (double& frequency : frequencies.values) {
    const double turns = original * frequency / kTurn;
    frequency = slowed(frequency, factor, (many - turns) / std::max(many - few, 1e-30));
  }
}

/// The same idea with a ramp over the pairs' indices, and a sharper softmax.
void stretch_as_yarn(const Fields& rope, double theta, double original, double positions,
                     Frequencies& frequencies) {
  const double factor = rope.positive("factor", positions / original);
  const auto pairs = static_cast<double>(frequencies.values.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(original / (turns * kTurn)) / std::log(theta);
  };
  double first = pair_that_turns(rope.positive("beta_fast", 32));
  double last = pair_that_turns(rope.positive("beta_slow", 1));
  if (rope.flag("truncate", true))
    std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  for (double pair = 0; double& frequency : frequencies.values) {
    frequency =
        slowed(frequency, factor, (pair++ - first) / (last == first ? 0.001 : last - first));
  }

  const auto sharpening = [&](double strength) {
    return 1 + 0.1 * strength * std::log(std::max(factor, 1.0));
  };
  const double above = rope.number("mscale", 0);
  const double below = rope.number("mscale_all_dim", 0);
  frequencies.factor = rope.positive("attention_factor", above != 0 && below != 0
                                                             ? sharpening(above) / sharpening(below)
                                                             : sharpening(1));
  frequencies.stretched_context = static_cast<int64_t>(std::min(factor * original, 0x1p24));
}

}  // namespace

Frequencies parse_frequencies(const Fields& config, int64_t head_size, int64_t max_positions) {
  // transformers 5 moved rope_theta and rope_scaling into rope_parameters.
  const char* key = config.raw("rope_scaling").empty() ? "rope_parameters" : "rope_scaling";
  const Fields rope(config.has(key) ? config.raw(key) : io::Json::object(),
                    concat("config.json: ", key));
  for (const Fields* fields : {&config, &rope}) {
    fields->refuse_if(fields->number("partial_rotary_factor", 1) != 1, "partial_rotary_factor");
  }
  rope.refuse_if(rope.has("full_attention"), "full_attention");
  const Fields& with_theta = rope.has("rope_theta") ? rope : config;
  const double theta = with_theta.number("rope_theta", 10000);
  with_theta.expect(theta > 1, "rope_theta", "above 1");

  Frequencies frequencies;
  for (int64_t i = 0; i < head_size; i += 2) {
    frequencies.values.push_back(
        std::pow(theta, -static_cast<double>(i) / static_cast<double>(head_size)));
  }
  const auto positions = static_cast<double>(max_positions);
  const char* original_key = "original_max_position_embeddings";
  const double original = config.positive(original_key, rope.positive(original_key, positions));
  const char* type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(type_key, "default");
  if (type == "llama3") {
    stretch_as_llama3(rope, original, frequencies);
  } else if (type == "yarn") {
    stretch_as_yarn(rope, theta, original, positions, frequencies);
  } else if (type == "linear") {
    for (double& frequency : frequencies.values) frequency /= rope.positive("factor");
  } else {
    // Dynamic scaling begins only beyond max_position_embeddings, where no context reaches.
    rope.refuse_if(type != "default" && type != "dynamic", type_key);
  }
  return frequencies;
}

}  // namespace flashmoon::llm
