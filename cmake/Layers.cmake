# Helpers that define the project's targets.

function(flashmoon_set_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3 /utf-8 /bigobj)
    target_compile_definitions(${target} PRIVATE NOMINMAX)
  else()
    target_compile_options(${target} PRIVATE -Wall -Wextra)
    # A parent project that names no build type still gets fast kernels.
    target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O3>)
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src
                                               ${PROJECT_BINARY_DIR}/generated)
endfunction()

# These sources stay files of their own where CMAKE_UNITY_BUILD joins the others.
function(flashmoon_keep_apart)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# The static library flashmoon::NAME. Users of it get its PUBLIC dependencies too. Highway compiles
# each of the SIMD sources once for each instruction set. Wasm leaves out NATIVE_SIMD.
function(flashmoon_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;SIMD;NATIVE_SIMD;PUBLIC;PRIVATE")
  if(NOT EMSCRIPTEN)
    list(APPEND layer_SIMD ${layer_NATIVE_SIMD})
  endif()
  add_library(flashmoon_${name} STATIC ${layer_SOURCES} ${layer_SIMD})
  flashmoon_keep_apart(${layer_SIMD})
  add_library(flashmoon::${name} ALIAS flashmoon_${name})
  flashmoon_set_options(flashmoon_${name})
  if(NOT EMSCRIPTEN)
    set_target_properties(flashmoon_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  # A parent project builds only the layers that it links.
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT FLASHMOON_INSTALL)
    set_target_properties(flashmoon_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_include_directories(flashmoon_${name}
                             PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(flashmoon_${name} PUBLIC ${layer_PUBLIC} PRIVATE ${layer_PRIVATE})
endfunction()

# Links a layer to another project's library, the target IMPORTED with the file libNAME.so. Once
# installed, the layer links the bundled copy if there is one.
function(flashmoon_link_dependency layer imported name)
  set(installed ${imported})
  if(bundled_folder)
    set(installed $<INSTALL_PREFIX>/${bundled_folder}/libflashmoon-${name}.so)
    set_property(GLOBAL APPEND PROPERTY FLASHMOON_LINKED_LIBRARIES lib${name}.so)
  endif()
  target_link_libraries(flashmoon_${layer}
                        PRIVATE $<BUILD_INTERFACE:${imported}> $<INSTALL_INTERFACE:${installed}>)
endfunction()

# A program in build/bin.
function(flashmoon_program target)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;LIBRARIES")
  add_executable(${target} ${program_SOURCES})
  flashmoon_set_options(${target})
  # The libraries do the work, and this much optimisation builds far faster.
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1> $<$<CONFIG:Sanitized>:-O0>)
  endif()
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_link_libraries(${target} PRIVATE ${program_LIBRARIES})
endfunction()

# Writes NAME_wgsl.h, in which each shader in the folder is flashmoon::wgsl::<its file's stem>.
function(flashmoon_embed_wgsl name folder)
  file(GLOB shaders CONFIGURE_DEPENDS ${folder}/*.wgsl)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shaders})
  set(text "#pragma once\n#include <string_view>\nnamespace flashmoon::wgsl {\n")
  foreach(shader IN LISTS shaders)
    cmake_path(GET shader STEM stem)
    file(READ ${shader} source)
    if(EMSCRIPTEN)  # Visitors would download the comments.
      string(REGEX REPLACE " *//[^\n]*" "" source "${source}")
    endif()
    string(APPEND text "inline constexpr std::string_view ${stem} = R\"wgsl(${source})wgsl\";\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${name}_wgsl.h CONTENT "@text@}\n" @ONLY)
endfunction()

# Tests take far longer to optimise than optimising saves them.
function(flashmoon_set_test_options target)
  flashmoon_set_options(${target})
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -O0)
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE GTest::gmock)
endfunction()

# A GoogleTest program, which ctest runs in SHARDS parts (default 1) that can go side by side.
function(flashmoon_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "SHARDS" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${test_SOURCES})
  flashmoon_set_test_options(${name}_test)
  target_link_libraries(${name}_test PRIVATE ${test_LIBRARIES} GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(NOT test_SHARDS)
    set(test_SHARDS 1)
  endif()
  foreach(shard RANGE 1 ${test_SHARDS})
    math(EXPR index "${shard} - 1")
    add_test(NAME ${name}_${shard} COMMAND ${name}_test --gtest_brief=1
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name}_${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${test_SHARDS};GTEST_SHARD_INDEX=${index}")
  endforeach()
endfunction()
