flashmoon_embed_wgsl(gpu wgsl)
flashmoon_layer(gpu
  SOURCES device.cpp launch.cpp memory.cpp pass.cpp subgroup_probe.cpp unroll.cpp
  PUBLIC flashmoon::core)

if(EMSCRIPTEN)
  target_sources(flashmoon_gpu PRIVATE js_driver.cpp no_driver.cpp)
  target_link_libraries(flashmoon_gpu PRIVATE flashmoon::js)
elseif(FLASHMOON_WEBGPU)
  find_package(WgpuNative MODULE REQUIRED GLOBAL)
  target_sources(flashmoon_gpu PRIVATE wgpu_adapters.cpp wgpu_driver.cpp)
  flashmoon_link_dependency(gpu WgpuNative::WgpuNative wgpu_native)
else()
  target_sources(flashmoon_gpu PRIVATE no_driver.cpp)
endif()
