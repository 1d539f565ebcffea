// RoPE's frequencies: plain, or stretched for longer contexts in one of transformers' ways.
#pragma once

#include "llm/config.h"
#include "llm/fields.h"

namespace flashmoon::llm {

/// A config's `rope_parameters`, with those that older configs have elsewhere.
Fields rope_fields(const Fields& config);

/// Only some families follow `partial_rotary_factor`. The others refuse it.
enum class Partial : std::uint8_t { refused, allowed };

Rotation parse_rotation(const Fields& rope, int64_t head_size, int64_t max_positions,
                        Partial partial = Partial::refused);

/// LongRoPE, from the divisors of the frequencies for short texts and for long ones.
void divide_by_length(Rotation& rotation, int64_t short_text, std::span<const double> if_short,
                      std::span<const double> if_long);

}  // namespace flashmoon::llm
