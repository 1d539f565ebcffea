# Every test build compiles the fuzz targets, for the linter. `make fuzz` also links them.
function(flashmoon_fuzz_object name)
  add_library(fuzz_${name}_object OBJECT ${name}.cpp)
  flashmoon_set_options(fuzz_${name}_object)
  target_link_libraries(fuzz_${name}_object PUBLIC nlohmann_json::nlohmann_json ${ARGN})
  # Only the library's coverage should steer the search.
  if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
    target_compile_options(fuzz_${name}_object PRIVATE -fno-sanitize=fuzzer-no-link)
  elseif(NOT MSVC)
    target_compile_options(fuzz_${name}_object PRIVATE -O0)
  endif()
endfunction()

function(flashmoon_fuzz_target name)
  flashmoon_fuzz_object(${name} ${ARGN})
  if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
    flashmoon_program(fuzz_${name} LIBRARIES ${ARGN} fuzz_${name}_object fuzz_support_object)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()

flashmoon_fuzz_object(support flashmoon::core)
flashmoon_fuzz_object(json_mutator flashmoon::core)

flashmoon_fuzz_target(attention flashmoon::attention)
flashmoon_fuzz_target(config flashmoon::model fuzz_json_mutator_object)
flashmoon_fuzz_target(safetensors flashmoon::io fuzz_json_mutator_object)
flashmoon_fuzz_target(template flashmoon::chat_template)
flashmoon_fuzz_target(tokenizer flashmoon::tokenizer fuzz_json_mutator_object)
