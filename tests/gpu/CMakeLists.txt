# The runtime's tests run on each implementation: a program that calls webgpu.h is on wgpu-native.
add_library(runtime_tests OBJECT runtime_test.cpp)
flashmoon_set_test_options(runtime_tests)
target_link_libraries(runtime_tests PUBLIC flashmoon::bench)
flashmoon_test(gpu SOURCES matrix_check_test.cpp resident_attention_test.cpp
          resident_backward_test.cpp resident_batch_test.cpp LIBRARIES runtime_tests)
flashmoon_test(webgpu SOURCES adopt_test.cpp LIBRARIES runtime_tests WgpuNative::WgpuNative)

if(NOT (FLASHMOON_RUST AND LINUX))
  return()
endif()

add_library(faulty_vulkan MODULE faulty_vulkan.cpp)
flashmoon_set_options(faulty_vulkan)
target_compile_definitions(faulty_vulkan PRIVATE REAL_LOADER="${VULKAN_LOADER}")
target_link_options(faulty_vulkan PRIVATE LINKER:-soname,libvulkan.so.1)
target_link_libraries(faulty_vulkan PRIVATE ${CMAKE_DL_LIBS})

flashmoon_test(gpu_loss SOURCES loss_test.cpp LIBRARIES flashmoon::bench ${CMAKE_DL_LIBS})
set_property(TEST gpu_loss_1 APPEND PROPERTY ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:faulty_vulkan>)

add_library(shader_record OBJECT shader_record.cpp)
flashmoon_set_options(shader_record)
target_compile_definitions(shader_record PRIVATE SHADER_FOLDER="${PROJECT_BINARY_DIR}/shaders")
target_link_libraries(shader_record PRIVATE flashmoon::gpu)
target_link_options(shader_record INTERFACE LINKER:--wrap=flashmoon_wgpu_create_pipeline)
foreach(name attention ops model gpu)
  target_link_libraries(${name}_test PRIVATE shader_record)
endforeach()
