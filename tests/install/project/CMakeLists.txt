# Somebody else's project. The tests add flashmoon.cmake, which is an example from docs/building.md,
# and the C++ examples.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

add_executable(app cpu.cpp)
include(flashmoon.cmake)

if(CPU_ONLY)
  return()
endif()

if(flashmoon_FOUND)
  find_package(flashmoon REQUIRED COMPONENTS gpu command)
  add_custom_target(version ALL COMMAND flashmoon::command --version > version.txt)
endif()
add_executable(gpu gpu.cpp)
target_link_libraries(gpu PRIVATE flashmoon::gpu_attention)
add_executable(runtime custom_kernel.cpp)
target_link_libraries(runtime PRIVATE flashmoon::gpu)
add_executable(greedy greedy.cpp)
target_link_libraries(greedy PRIVATE flashmoon::hub)
