# Where other projects' libraries come from, and whether an installation carries them along. Each
# layer finds its own.
include(GNUInstallDirs)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})

# Whoever has prepared Highway, which every part needs, is taken to bring the rest too.
if(NOT DEFINED FLASHMOON_FETCH)
  find_package(hwy 1.4 CONFIG QUIET GLOBAL)
endif()
string(COMPARE NOTEQUAL "${hwy_FOUND}" 1 highway_is_missing)
option(FLASHMOON_FETCH "Download the dependencies from conda-forge" ${highway_is_missing})
set(FLASHMOON_BUNDLE_FROM "" CACHE PATH "A conda prefix whose libraries are installed along")

if(FLASHMOON_FETCH)
  set(packages libhwy)
  if(FLASHMOON_WEBGPU)
    list(APPEND packages wgpu-native webgpu-headers libvulkan-loader)
  endif()
  if(FLASHMOON_RUST)
    list(APPEND packages rust)
  endif()
  if(FLASHMOON_MODELS)
    list(APPEND packages nlohmann_json pcre2 libutf8proc libcurl openssl)
  endif()
  if(FLASHMOON_TOOLS)
    list(APPEND packages cli11 cpp-httplib libedit)
  endif()
  if(FLASHMOON_INSTALL)
    list(APPEND packages patchelf)
  endif()
  if(FLASHMOON_TESTS)
    list(APPEND packages gtest cpp-httplib)
  endif()
  set(FLASHMOON_BUNDLE_FROM ${PROJECT_BINARY_DIR}/fetched/conda)
  find_package(Python 3.9 REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/fetch_libraries.py
                          ${FLASHMOON_BUNDLE_FROM} ${packages}
                  COMMAND_ERROR_IS_FATAL ANY)
  # On Windows, conda keeps C libraries in a prefix of their own.
  list(PREPEND CMAKE_PREFIX_PATH ${FLASHMOON_BUNDLE_FROM} ${FLASHMOON_BUNDLE_FROM}/Library)
endif()

# Below the installation's prefix: where other projects' libraries go, or empty if none is bundled,
# and where flashmoon's own shared library does.
set(bundled_folder "")
set(shared_folder ${CMAKE_INSTALL_LIBDIR})
set(compiler_is_from_conda OFF)
if(FLASHMOON_BUNDLE_FROM AND LINUX)
  set(bundled_folder ${CMAKE_INSTALL_LIBDIR}/flashmoon)
  set(shared_folder ${bundled_folder})
  cmake_path(IS_PREFIX FLASHMOON_BUNDLE_FROM ${CMAKE_CXX_COMPILER} compiler_is_from_conda)
endif()

# conda's libstdc++ is newer than most systems', and a process can load only one. A shipped copy
# would displace the one that PyTorch or a GPU driver needs, so the target gets a hidden, static one.
# Nor does it keep a library that it never calls, as wgpu-native is beside the wgpu crate.
function(flashmoon_link_for_shipping target)
  if(LINUX)
    target_link_options(${target} PRIVATE LINKER:--as-needed)
  endif()
  if(compiler_is_from_conda)
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
  endif()
endfunction()
