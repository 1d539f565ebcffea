# Kernels keep vectors in arrays, which SVE and RVV forbid, and need at least four lanes. The x86
# targets left out add no instruction that they use.
set(unused_targets HWY_ALL_SVE HWY_RVV HWY_SCALAR HWY_SSSE3 HWY_AVX3_ZEN4 HWY_AVX3_SPR HWY_AVX10_2
                   HWY_NEON_BF16)
list(JOIN unused_targets "|" unused_targets)
add_library(flashmoon_simd INTERFACE)
target_link_libraries(flashmoon_simd INTERFACE $<BUILD_INTERFACE:hwy::hwy>)
target_compile_definitions(flashmoon_simd INTERFACE "HWY_DISABLED_TARGETS=(${unused_targets})")
# There, GCC spills AVX registers to a stack that it has aligned to 16 bytes only.
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(flashmoon_simd INTERFACE -Wa,-muse-unaligned-vector-move)
endif()

flashmoon_layer(cpu
  SOURCES parallel.cpp scratch.cpp target.cpp
  PUBLIC flashmoon::os
  PRIVATE flashmoon_simd)
if(NOT EMSCRIPTEN)
  target_sources(flashmoon_cpu PRIVATE
    matrix_units.cpp units/amx.cpp units/avx512_dot.cpp units/neon_dot.cpp)
  # It switches the assembler's instruction set.
  flashmoon_keep_apart(units/neon_dot.cpp)
endif()
