flashmoon_layer(attention
  SOURCES append.cpp checks.cpp definition.cpp merge.cpp placement.cpp problem.cpp reference.cpp
          cpu/schedule.cpp backward/call.cpp backward/reference.cpp backward/cpu/pieces.cpp
  SIMD cpu/append.cpp cpu/decode.cpp cpu/mask_summary.cpp cpu/merge_splits.cpp cpu/prefill.cpp
       backward/cpu/exact_backward.cpp backward/cpu/gradients.cpp
  NATIVE_SIMD cpu/matrix_prefill.cpp backward/cpu/matrix_backward.cpp
  PUBLIC flashmoon::core
  PRIVATE flashmoon::cpu flashmoon_simd)

flashmoon_embed_wgsl(attention gpu)
flashmoon_embed_wgsl(backward backward/gpu)
flashmoon_layer(gpu_attention
  SOURCES gpu/append.cpp gpu/batch.cpp gpu/fragments.cpp gpu/matrix_tile.cpp gpu/plan.cpp
          gpu/round_trip.cpp gpu/small_inputs.cpp gpu/tiling.cpp gpu/transfer.cpp
  PUBLIC flashmoon::attention flashmoon::gpu)
target_sources(flashmoon_gpu_attention PRIVATE
  backward/gpu/backward_plan.cpp backward/gpu/backward_round_trip.cpp
  backward/gpu/backward_tiling.cpp backward/gpu/gradient_parts.cpp backward/gpu/row_statistics.cpp)
if(FLASHMOON_PYTHON)
  target_sources(flashmoon_gpu_attention PRIVATE gpu/kept_cache.cpp)
endif()
