find_package(GTest CONFIG REQUIRED)

# Unlike the tests, it is optimised.
add_library(plain_tiles STATIC support/plain_tiles.cpp)
flashmoon_set_options(plain_tiles)
target_include_directories(plain_tiles PRIVATE .)
target_link_libraries(plain_tiles PUBLIC flashmoon::cpu flashmoon_simd)

flashmoon_test(core
  SOURCES core/cgroups_test.cpp core/gguf_test.cpp core/parallel_test.cpp
          core/safetensors_test.cpp core/tensor_test.cpp
  LIBRARIES flashmoon::bench flashmoon::cpu flashmoon::io)

flashmoon_test(attention SHARDS 3
  SOURCES attention/append_test.cpp attention/backends.cpp attention/backward_test.cpp
          attention/batch_test.cpp attention/cases_test.cpp attention/dropout_test.cpp
          attention/interface_test.cpp attention/fast_test.cpp attention/property_test.cpp
          attention/random_problem.cpp
  LIBRARIES flashmoon::bench flashmoon::io plain_tiles)

flashmoon_test(ops SHARDS 2
  SOURCES ops/fast_test.cpp ops/fixture.cpp ops/gguf_types_test.cpp ops/in_place_test.cpp
          ops/ops_test.cpp ops/quantized_test.cpp ops/recurrent_test.cpp ops/sample_rows_test.cpp
  LIBRARIES flashmoon::bench flashmoon::io plain_tiles)

flashmoon_test(model
  SOURCES model/checkpoint_test.cpp model/crowd.cpp model/engine_test.cpp model/families_test.cpp
          model/faults_test.cpp model/generation_test.cpp model/gguf_model_test.cpp
          model/loading_test.cpp model/quantized_test.cpp model/recall_test.cpp
          model/scheduling_test.cpp model/text_test.cpp
  LIBRARIES flashmoon::bench flashmoon::chat_template flashmoon::io plain_tiles)

if(FLASHMOON_WEBGPU)
  add_subdirectory(gpu)

  # The software GPU's subgroups are as wide as the vectors that it is told to use.
  foreach(bits 128 512)
    add_test(NAME reductions_${bits}_bits COMMAND attention_test --gtest_brief=1
             --gtest_filter=*EqualScoresAverage*/gpu*:*VeryWideHeads/gpu_decode)
    set_tests_properties(reductions_${bits}_bits PROPERTIES
      ENVIRONMENT LP_NATIVE_VECTOR_WIDTH=${bits})
  endforeach()
endif()

if(FLASHMOON_TOOLS)
  find_package(Python3 REQUIRED)
  add_test(NAME cli COMMAND Python3::Interpreter -B -m unittest discover -s tests/cli
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(cli PROPERTIES ENVIRONMENT FLASHMOON=$<TARGET_FILE:flashmoon>)
  if(NOT FLASHMOON_RUST)
    set_property(TEST cli APPEND PROPERTY ENVIRONMENT LACKS_GRAMMARS=1)
  endif()
  if(TARGET faulty_vulkan)
    set_property(TEST cli APPEND PROPERTY ENVIRONMENT LOSING_GPU=$<TARGET_FILE:faulty_vulkan>)
  endif()
endif()

# tests/install builds this as another project's. Here it is compiled for the linter.
add_library(install_test_program OBJECT install/project/greedy.cpp)
target_link_libraries(install_test_program PRIVATE flashmoon::hub)

foreach(area completion fuzz hub limits release scale template tokenizer)
  add_subdirectory(${area})
endforeach()
if(FLASHMOON_RUST)
  add_subdirectory(grammar)
endif()
