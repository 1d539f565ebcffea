flashmoon_layer(attention
  SOURCES merge.cpp problem.cpp reference.cpp cpu/schedule.cpp
  SIMD cpu/decode.cpp cpu/prefill.cpp
  NATIVE_SIMD cpu/matrix_prefill.cpp
  PUBLIC flashmoon::core
  PRIVATE flashmoon::cpu flashmoon_simd)

flashmoon_embed_wgsl(attention gpu)
flashmoon_layer(gpu_attention
  SOURCES gpu/matrix_tile.cpp gpu/plan.cpp gpu/product.cpp gpu/round_trip.cpp gpu/tiling.cpp
  PUBLIC flashmoon::attention flashmoon::gpu)
