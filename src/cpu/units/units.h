// Each kind of matrix units, if the compiler, the CPU and the system all have it.
#pragma once

#include <optional>

#include "cpu/matrix_units.h"

namespace flashmoon::cpu {

std::optional<MatrixUnits> amx();
std::optional<MatrixUnits> avx512_dot();
std::optional<MatrixUnits> neon_dot();

}  // namespace flashmoon::cpu
