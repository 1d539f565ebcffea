# Defines WgpuNative::WgpuNative. wgpu-native comes with no CMake package of its own.
find_path(WGPU_INCLUDE_DIR wgpu.h PATH_SUFFIXES webgpu)
find_library(WGPU_LIBRARY wgpu_native)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(WgpuNative
  REQUIRED_VARS WGPU_LIBRARY WGPU_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "Add the folder of wgpu-native 27 to CMAKE_PREFIX_PATH, or build \
flashmoon with -DFLASHMOON_FETCH=ON, or for the CPU alone with -DFLASHMOON_WEBGPU=OFF.")

if(WgpuNative_FOUND AND NOT TARGET WgpuNative::WgpuNative)
  # The library has no soname. As an IMPORTED_LOCATION, its whole path would end up in programs.
  add_library(WgpuNative::WgpuNative INTERFACE IMPORTED)
  target_link_libraries(WgpuNative::WgpuNative INTERFACE ${WGPU_LIBRARY})
  target_include_directories(WgpuNative::WgpuNative INTERFACE ${WGPU_INCLUDE_DIR})
  if(WIN32)
    # wgpu_native.lib is static, and leaves the system's libraries to whoever links it.
    target_link_libraries(WgpuNative::WgpuNative INTERFACE
      advapi32 bcrypt d3dcompiler dxgi gdi32 ntdll ole32 oleaut32 opengl32 propsys runtimeobject
      user32 userenv ws2_32)
  endif()
endif()
