flashmoon_layer(attention
  SOURCES append.cpp checks.cpp definition.cpp merge.cpp placement.cpp problem.cpp reference.cpp
          cpu/schedule.cpp
  SIMD cpu/append.cpp cpu/decode.cpp cpu/mask_summary.cpp cpu/merge_splits.cpp cpu/prefill.cpp
  NATIVE_SIMD cpu/matrix_prefill.cpp
  PUBLIC flashmoon::core
  PRIVATE flashmoon::cpu flashmoon_simd)

flashmoon_embed_wgsl(attention gpu)
flashmoon_layer(gpu_attention
  SOURCES gpu/append.cpp gpu/batch.cpp gpu/fragments.cpp gpu/matrix_tile.cpp gpu/plan.cpp
          gpu/product.cpp gpu/round_trip.cpp gpu/small_inputs.cpp gpu/tiling.cpp
  PUBLIC flashmoon::attention flashmoon::gpu)
if(FLASHMOON_PYTHON)
  target_sources(flashmoon_gpu_attention PRIVATE gpu/kept_cache.cpp)
endif()
