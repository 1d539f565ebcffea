# Has Cargo build the project's crates. Each is a folder NAME_crate with the package flashmoon_NAME.
find_program(CARGO cargo REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# Sets `cargo`, `cargo_options` and `crate_files` for a build into NAME_crate. The rest is its
# environment.
function(flashmoon_cargo name folder)
  cmake_path(GET CARGO PARENT_PATH programs)
  set(cargo ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${programs}
            CARGO_TARGET_DIR=${PROJECT_BINARY_DIR}/${name}_crate ${ARGN} PARENT_SCOPE)
  set(cargo_options --manifest-path ${folder}/Cargo.toml --locked --quiet PARENT_SCOPE)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/Cargo.* ${folder}/src/*.rs)
  set(crate_files ${files} PARENT_SCOPE)
endfunction()

# Defines flashmoon_NAME, a shared library, with the rest as its options for rustc. As a static one
# it would bring Rust's runtime into users' programs, beside any other copy.
function(flashmoon_crate name folder)
  set(target flashmoon_${name})
  set(file_name ${CMAKE_SHARED_LIBRARY_PREFIX}${target}${CMAKE_SHARED_LIBRARY_SUFFIX})
  set(library ${PROJECT_BINARY_DIR}/${name}_crate/release/${file_name})
  if(APPLE)
    set(naming -Clink-arg=-Wl,-install_name,@rpath/${file_name})
  else()
    set(naming -Clink-arg=-Wl,-soname,${file_name})
  endif()

  # It links as the C++ code does, and so runs on the same oldest system.
  flashmoon_cargo(${name} ${folder} CARGO_ENCODED_RUSTFLAGS=-Clinker=${CMAKE_CXX_COMPILER})
  add_custom_command(OUTPUT ${library} DEPENDS ${crate_files} VERBATIM
    COMMAND ${cargo} ${CARGO} rustc ${cargo_options} --release -- ${naming} ${ARGN}
    COMMAND ${CMAKE_COMMAND} -E touch_nocreate ${library}
    COMMENT "Building the ${name} crate, which takes minutes the first time")
  add_custom_target(${target}_build DEPENDS ${library})

  # `cargo clippy` would first check every dependency again. This uses them as they were built.
  add_custom_target(${target}_lint VERBATIM
    COMMAND ${cargo} ${CARGO} fmt --manifest-path ${folder}/Cargo.toml --check
    COMMAND ${cargo} RUSTC_WORKSPACE_WRAPPER=clippy-driver ${CARGO} rustc ${cargo_options}
            --release --crate-type rlib -- --deny warnings)
  add_dependencies(${target}_lint ${target}_build)

  add_library(${target} SHARED IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${library} CRATE_FOLDER ${folder})
  add_dependencies(${target} ${target}_build)
endfunction()

# Builds the crate's profile `wasm` as a module of its own, bin/FILE_NAME.
function(flashmoon_wasm_crate name folder file_name)
  set(module ${PROJECT_BINARY_DIR}/bin/${file_name})
  set(platform wasm32-unknown-unknown)
  # Cargo also links llguidance by itself, where the clock that our crate supplies is missing.
  flashmoon_cargo(${name} ${folder} CARGO_ENCODED_RUSTFLAGS=-Clink-arg=--allow-undefined)
  add_custom_command(OUTPUT ${module} DEPENDS ${crate_files} VERBATIM
    COMMAND ${cargo} ${CARGO} rustc ${cargo_options} --profile wasm --target ${platform}
            -- -Clink-arg=-zstack-size=8388608
    COMMAND ${CMAKE_COMMAND} -E copy
            ${PROJECT_BINARY_DIR}/${name}_crate/${platform}/wasm/flashmoon_${name}.wasm ${module}
    COMMENT "Building the ${name} crate, which takes minutes the first time")
  add_custom_target(flashmoon_${name}_build ALL DEPENDS ${module})
endfunction()
