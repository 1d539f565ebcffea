#include "gpu/product_tile.h"

#include "gpu_wgsl.h"

namespace flashmoon::gpu {

void ProductTile::add_to(Launch& launch) const {
  // A software adapter takes seconds to compile a long inner loop.
  const bool software = launch.device().info().kind == AdapterKind::software;
  launch.constant("ROW_BLOCKS", row_blocks)
      .constant("COLUMN_BLOCKS", column_blocks)
      .constant("STEPS", steps)
      .constant("UNROLLED_STEPS", software ? 1 : 16)
      .constant("ROW_ROUNDS", rounds(rows(), 16))
      .constant("COLUMN_ROUNDS", rounds(columns(), 16))
      .include(wgsl::product);
}

}  // namespace flashmoon::gpu
