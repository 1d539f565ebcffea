# Defines flashmoon_wgpu, the shared library that Cargo builds from src/gpu/wgpu_crate. As a static
# one it would bring Rust's runtime into users' programs, beside any other copy.
find_program(CARGO cargo REQUIRED)
cmake_path(GET CARGO PARENT_PATH rust_programs)
set(crate_source ${PROJECT_SOURCE_DIR}/src/gpu/wgpu_crate)
set(crate_build ${PROJECT_BINARY_DIR}/wgpu_crate)
set(crate_file_name ${CMAKE_SHARED_LIBRARY_PREFIX}flashmoon_wgpu${CMAKE_SHARED_LIBRARY_SUFFIX})
set(crate_library ${crate_build}/release/${crate_file_name})

# It links as the C++ code does, and so runs on the same oldest system.
set(cargo ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${rust_programs}
          CARGO_TARGET_DIR=${crate_build} CARGO_ENCODED_RUSTFLAGS=-Clinker=${CMAKE_CXX_COMPILER})
if(APPLE)
  set(link_options -Clink-arg=-Wl,-install_name,@rpath/${crate_file_name})
else()
  set(link_options -Clink-arg=-Wl,-soname,${crate_file_name})
  # wgpu opens the Vulkan loader by name, and a fetched one is in none of the system's folders.
  find_library(VULKAN_LOADER libvulkan.so.1)
  if(VULKAN_LOADER)
    cmake_path(GET VULKAN_LOADER PARENT_PATH loader_folder)
    list(APPEND link_options -Clink-arg=-Wl,-rpath,${loader_folder})
  endif()
endif()

set(cargo_options --manifest-path ${crate_source}/Cargo.toml --release --locked --quiet)
file(GLOB crate_files CONFIGURE_DEPENDS ${crate_source}/Cargo.* ${crate_source}/src/*.rs)
add_custom_command(OUTPUT ${crate_library} DEPENDS ${crate_files} VERBATIM
  COMMAND ${cargo} ${CARGO} rustc ${cargo_options} -- ${link_options}
  COMMAND ${CMAKE_COMMAND} -E touch_nocreate ${crate_library}
  COMMENT "Building the wgpu crate, which takes minutes the first time")
add_custom_target(flashmoon_wgpu_build DEPENDS ${crate_library})

# `cargo clippy` would first check every dependency again. This uses them as they were built.
add_custom_target(flashmoon_wgpu_lint VERBATIM
  COMMAND ${cargo} ${CARGO} fmt --manifest-path ${crate_source}/Cargo.toml --check
  COMMAND ${cargo} RUSTC_WORKSPACE_WRAPPER=clippy-driver ${CARGO} rustc ${cargo_options}
          --crate-type rlib -- --deny warnings)
add_dependencies(flashmoon_wgpu_lint flashmoon_wgpu_build)

add_library(flashmoon_wgpu SHARED IMPORTED GLOBAL)
set_target_properties(flashmoon_wgpu PROPERTIES IMPORTED_LOCATION ${crate_library})
add_dependencies(flashmoon_wgpu flashmoon_wgpu_build)
