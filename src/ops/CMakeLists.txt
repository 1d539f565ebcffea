flashmoon_embed_wgsl(ops gpu)
flashmoon_layer(ops
  SOURCES attention.cpp check.cpp check_contents.cpp dispatch.cpp gguf_types.cpp operand.cpp
          quantize.cpp reference.cpp reference_recurrent.cpp reference_sampling.cpp
          rotation_table.cpp sampling.cpp
          gpu/delta.cpp gpu/linear.cpp gpu/matrix_gemm.cpp gpu/rows.cpp gpu/sample.cpp
  SIMD cpu/linear_floats.cpp cpu/linear_quantized.cpp cpu/quantize.cpp cpu/rows.cpp cpu/sample.cpp
       cpu/delta.cpp cpu/in_place.cpp
  NATIVE_SIMD cpu/matrix_gemm.cpp
  PUBLIC flashmoon::gpu_attention
  PRIVATE flashmoon::cpu flashmoon_simd)

# Tuned for anything else, Clang splits AVX-512's fused integer multiply-add in three.
include(CheckCXXCompilerFlag)
if(NOT EMSCRIPTEN)
  check_cxx_compiler_flag(-mtune=znver4 FLASHMOON_TUNES_FOR_ZEN4)
endif()
if(FLASHMOON_TUNES_FOR_ZEN4)
  set_source_files_properties(cpu/linear_quantized.cpp PROPERTIES COMPILE_OPTIONS -mtune=znver4)
endif()
