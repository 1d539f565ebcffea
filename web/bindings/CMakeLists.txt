# NAME.wasm and NAME-relaxed.wasm in build/wasm/bin, with no glue: web/src/core loads them. The
# second has KERNELS compiled again with relaxed SIMD, and these take the place of the libraries'.
function(flashmoon_wasm name)
  cmake_parse_arguments(PARSE_ARGV 1 wasm "" "" "SOURCES;KERNELS;LIBRARIES")
  wasm_objects(${name}_exports SOURCES ${wasm_SOURCES} LIBRARIES ${wasm_LIBRARIES})
  foreach(module ${name} ${name}-relaxed)
    add_executable(${module})
    set_target_properties(${module} PROPERTIES SUFFIX .wasm
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
    target_link_libraries(${module} PRIVATE bindings ${name}_exports)
    target_link_options(${module} PRIVATE --oformat=bare -Wno-experimental --no-entry
                        -Wl,--strip-all -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4gb
                        -sABORTING_MALLOC=0 -sSTACK_SIZE=1mb)
  endforeach()
  target_link_libraries(${name}-relaxed PRIVATE ${wasm_KERNELS})
endfunction()

function(wasm_objects name)
  cmake_parse_arguments(PARSE_ARGV 1 objects "RELAXED" "" "SOURCES;LIBRARIES")
  add_library(${name} OBJECT ${objects_SOURCES})
  flashmoon_set_options(${name})
  target_compile_options(${name} PRIVATE $<IF:$<BOOL:${objects_RELAXED}>,-mrelaxed-simd,-Os>)
  target_link_libraries(${name} PUBLIC ${objects_LIBRARIES})
  if(objects_RELAXED)
    flashmoon_keep_apart(${objects_SOURCES})
  endif()
endfunction()

# These parts have no hot loop, and their size is downloaded.
foreach(layer bench gpu)
  target_compile_options(flashmoon_${layer} PRIVATE -Os)
endforeach()
foreach(layer chat_template completion gpu_attention grammar model)
  target_compile_options(flashmoon_${layer} PRIVATE -Oz)
endforeach()
set(src ${PROJECT_SOURCE_DIR}/src)
set_source_files_properties(${src}/attention/problem.cpp ${src}/attention/cpu/schedule.cpp
  ${src}/attention/append.cpp ${src}/attention/checks.cpp ${src}/attention/placement.cpp
  ${src}/attention/cpu/append.cpp ${src}/attention/merge.cpp ${src}/attention/reference.cpp
  ${src}/attention/backward/call.cpp ${src}/attention/backward/reference.cpp
  ${src}/attention/backward/cpu/pieces.cpp ${src}/attention/definition.cpp ${src}/core/layout.cpp
  TARGET_DIRECTORY flashmoon_attention flashmoon_core
  PROPERTIES COMPILE_OPTIONS -Os)

wasm_objects(bindings
  SOURCES argument.cpp exports.cpp tensors.cpp threads.cpp
  LIBRARIES flashmoon::cpu flashmoon::gpu)
wasm_objects(relaxed_attention RELAXED
  SOURCES ${src}/attention/cpu/decode.cpp ${src}/attention/cpu/prefill.cpp
  LIBRARIES flashmoon::core flashmoon_simd)
wasm_objects(relaxed_backward RELAXED
  SOURCES ${src}/attention/backward/cpu/exact_backward.cpp
  LIBRARIES flashmoon::core flashmoon_simd)
wasm_objects(relaxed_linear RELAXED
  SOURCES ${src}/ops/cpu/linear_floats.cpp ${src}/ops/cpu/linear_quantized.cpp
  LIBRARIES flashmoon::core flashmoon_simd)

# Attention alone downloads neither its backward pass nor model code.
flashmoon_wasm(attention
  SOURCES append.cpp attention.cpp head_by_head.cpp
  KERNELS relaxed_attention
  LIBRARIES flashmoon::gpu_attention)
flashmoon_wasm(backward
  SOURCES backward.cpp
  KERNELS relaxed_backward
  LIBRARIES flashmoon::gpu_attention)
flashmoon_wasm(model
  SOURCES bench.cpp completions.cpp conversation.cpp engines.cpp files.cpp generation.cpp model.cpp
          ops.cpp tokenizer.cpp
  KERNELS relaxed_attention relaxed_linear
  LIBRARIES flashmoon::bench flashmoon::chat_template flashmoon::completion flashmoon::io)
target_compile_options(model_exports PRIVATE -Oz)
