// What only Linux can say about the CPU.
#pragma once

namespace flashmoon::os {

/// Asks that this process may use AMX's tiles. From then on, signal stacks must have room for them.
bool allow_amx();

bool has_arm_bf16();

}  // namespace flashmoon::os
