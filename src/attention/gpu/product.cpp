#include "attention/gpu/product.h"

#include "attention_wgsl.h"

namespace flashmoon::attn {

void ProductTile::add_to(gpu::Launch& launch) const {
  // A software adapter takes seconds to compile a long inner loop.
  const bool software = launch.device().info().kind == gpu::AdapterKind::software;
  launch.constant("ROW_BLOCKS", row_blocks)
      .constant("COLUMN_BLOCKS", column_blocks)
      .constant("STEPS", steps)
      .constant("UNROLLED_STEPS", software ? 1 : 16)
      .constant("ROW_ROUNDS", rounds(rows(), 16))
      .constant("COLUMN_ROUNDS", rounds(columns(), 16))
      .include(wgsl::product);
}

void ProductTile::add_with_weighing(gpu::Launch& launch) const {
  add_to(launch);
  launch.constant("WEIGHED_ROUNDS", rounds(columns(), 4)).include(wgsl::weighing);
}

}  // namespace flashmoon::attn
