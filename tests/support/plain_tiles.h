// AMX's tile instructions in plain C++, so that any CPU can run the code that drives them.
#pragma once

#include "cpu/matrix_units.h"

namespace flashmoon::test {

/// Like the real ones, they fail unless the thread has acquired them: here with an exception.
extern const cpu::MatrixUnits kPlainTiles;

}  // namespace flashmoon::test
