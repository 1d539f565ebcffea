# Builds the CPU library and its tests for another platform, and runs them in its emulator: see
# tools/cross.mk. CMAKE_PREFIX_PATH has the target's C libraries, and HOST_PREFIX the headers that
# are the same everywhere.
cmake_minimum_required(VERSION 3.25)
project(flashmoon_cross LANGUAGES C CXX)

set(CMAKE_IGNORE_PREFIX_PATH ${HOST_PREFIX})
# It would answer with the host's libraries.
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)

function(mark_as_found name)
  file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${name}-config.cmake)
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${name}-config-version.cmake
       "set(PACKAGE_VERSION_COMPATIBLE ON)")
endfunction()

# The package NAME with the target TARGET, made of some of the host's headers and no library.
function(headers_only name target)
  list(TRANSFORM ARGN PREPEND ${HOST_PREFIX}/include/)
  file(COPY ${ARGN} DESTINATION ${PROJECT_BINARY_DIR}/headers)
  mark_as_found(${name})
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${PROJECT_BINARY_DIR}/headers)
endfunction()

headers_only(hwy hwy::hwy hwy)
headers_only(nlohmann_json nlohmann_json::nlohmann_json nlohmann)
headers_only(httplib httplib::httplib httplib.h)
set(HTTPLIB_INCLUDE_DIR ${PROJECT_BINARY_DIR}/headers)

add_library(highway_targets STATIC highway_targets.cpp)
target_include_directories(highway_targets SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/headers)
target_link_libraries(hwy::hwy INTERFACE highway_targets)
add_compile_definitions(HWY_HEADER_ONLY)

set(tests core attention ops template hub)
if(WIN32)
  # The tokenizer and the model runner are compiled, but without these nothing can link them.
  headers_only(pcre2 PCRE2::8BIT pcre2.h)
  headers_only(utf8proc utf8proc::utf8proc utf8proc.h)
else()
  list(APPEND tests tokenizer model)
endif()

# Debian's googletest package holds its source.
add_subdirectory(/usr/src/googletest googletest SYSTEM EXCLUDE_FROM_ALL)
mark_as_found(gtest)

set(FLASHMOON_FETCH OFF CACHE BOOL "")
set(FLASHMOON_WEBGPU OFF CACHE BOOL "")
set(FLASHMOON_TESTS ON CACHE BOOL "")
add_subdirectory(../.. flashmoon EXCLUDE_FROM_ALL)

list(JOIN tests "|" pattern)
list(TRANSFORM tests APPEND _test)
add_custom_target(check
  COMMAND ${CMAKE_CTEST_COMMAND} --test-dir flashmoon --verbose --parallel 2 --no-tests=error
          --tests-regex "^(${pattern})_"
  DEPENDS ${tests} flashmoon_hub USES_TERMINAL VERBATIM)
