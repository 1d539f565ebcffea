flashmoon_embed_wgsl(gpu wgsl)
flashmoon_layer(gpu
  SOURCES device.cpp launch.cpp matrix_units.cpp memory.cpp pass.cpp product_tile.cpp
          shader_text.cpp subgroup_probe.cpp unroll.cpp
  PUBLIC flashmoon::core)

if(EMSCRIPTEN)
  target_sources(flashmoon_gpu PRIVATE js_driver.cpp no_driver.cpp)
  target_link_libraries(flashmoon_gpu PRIVATE flashmoon::js)
elseif(FLASHMOON_WEBGPU)
  find_package(WgpuNative MODULE REQUIRED GLOBAL)
  target_sources(flashmoon_gpu PRIVATE wgpu_native_adapters.cpp wgpu_native_driver.cpp)
  # Beside the wgpu crate, only the programs that call webgpu.h's functions link these.
  flashmoon_keep_apart(wgpu_native_adapters.cpp wgpu_native_driver.cpp)
  flashmoon_link_dependency(gpu WgpuNative::WgpuNative wgpu_native)
else()
  target_sources(flashmoon_gpu PRIVATE no_driver.cpp)
endif()

if(FLASHMOON_RUST)
  # wgpu opens the Vulkan loader by name, and a fetched one is in none of the system's folders.
  set(search_path "")
  find_library(VULKAN_LOADER libvulkan.so.1)
  if(VULKAN_LOADER)
    cmake_path(GET VULKAN_LOADER PARENT_PATH loader_folder)
    set(search_path -Clink-arg=-Wl,-rpath,${loader_folder})
  endif()
  flashmoon_crate(wgpu ${CMAKE_CURRENT_SOURCE_DIR}/wgpu_crate ${search_path})
  target_sources(flashmoon_gpu PRIVATE wgpu_crate_driver.cpp)
  set_source_files_properties(wgpu_native_adapters.cpp PROPERTIES COMPILE_DEFINITIONS FLASHMOON_RUST)
  set(installed ${shared_folder}/libflashmoon_wgpu${CMAKE_SHARED_LIBRARY_SUFFIX})
  target_link_libraries(flashmoon_gpu PRIVATE $<BUILD_INTERFACE:flashmoon_wgpu>
                        $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${installed}>)
endif()
