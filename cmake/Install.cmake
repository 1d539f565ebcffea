# What `cmake --install` installs: the components `development` and `command`. No path in them is
# absolute, so the prefix can be moved.
include(CMakePackageConfigHelpers)

# Makes a component self-contained, by tools/bundle.py. Paths are below the prefix: libraries go to
# FOLDER and their licences to LICENCES. PROGRAMS have been installed, and LIBRARIES are conda's.
# CRATES are those that it needs in a build with Rust.
function(flashmoon_bundle component)
  cmake_parse_arguments(PARSE_ARGV 1 bundle "" "FOLDER;LICENCES" "PROGRAMS;LIBRARIES;CRATES")
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${bundle_LICENCES}/flashmoon
          COMPONENT ${component} ${bundle_UNPARSED_ARGUMENTS})
  set(crate_options "")
  if(FLASHMOON_RUST)
    set(crate_options "--cargo \"${CARGO}\" --crates")
    foreach(crate IN LISTS bundle_CRATES)
      install(IMPORTED_RUNTIME_ARTIFACTS flashmoon_${crate} DESTINATION ${bundle_FOLDER}
              COMPONENT ${component} ${bundle_UNPARSED_ARGUMENTS})
      list(APPEND bundle_PROGRAMS ${bundle_FOLDER}/$<TARGET_FILE_NAME:flashmoon_${crate}>)
      get_target_property(folder flashmoon_${crate} CRATE_FOLDER)
      string(APPEND crate_options " \"${folder}\"")
    endforeach()
  endif()
  if(NOT bundled_folder)
    return()
  endif()
  find_package(Python 3.9 REQUIRED COMPONENTS Interpreter)
  install(CODE "
    execute_process(
      COMMAND \"${Python_EXECUTABLE}\" -B \"${PROJECT_SOURCE_DIR}/tools/bundle.py\"
              \"${FLASHMOON_BUNDLE_FROM}\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\"
              --folder ${bundle_FOLDER} --licences ${bundle_LICENCES}
              --programs ${bundle_PROGRAMS} --libraries ${bundle_LIBRARIES} ${crate_options}
      COMMAND_ERROR_IS_FATAL ANY)"
    COMPONENT ${component} ${bundle_UNPARSED_ARGUMENTS})
endfunction()

# Has an installed program look for the crates' libraries in a folder, relative to its own.
function(flashmoon_search_beside target folder)
  if(FLASHMOON_RUST)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH
                 "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${folder}")
  endif()
endfunction()

set(public_layers attention gpu gpu_attention ops)
set(private_layers core os cpu simd)
if(FLASHMOON_MODELS)
  list(APPEND public_layers tokenizer model hub)
  list(APPEND private_layers io chat_template)
endif()
foreach(layer IN LISTS public_layers private_layers)
  set_target_properties(flashmoon_${layer} PROPERTIES EXPORT_NAME ${layer})
  install(TARGETS flashmoon_${layer} EXPORT flashmoon COMPONENT development
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(DIRECTORY include/flashmoon TYPE INCLUDE COMPONENT development)

# The static libraries call into their own compiler's libstdc++, so a program must link one as new.
# It lies apart, where only such programs find it.
if(compiler_is_from_conda)
  file(REAL_PATH ${FLASHMOON_BUNDLE_FROM}/lib/libstdc++.so.6 cxx_library)
  install(FILES ${cxx_library} DESTINATION ${bundled_folder}/c++ RENAME libstdc++.so.6
          COMPONENT development)
  target_link_libraries(flashmoon_core
    PRIVATE $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${bundled_folder}/c++/libstdc++.so.6>)
endif()

set(licences ${CMAKE_INSTALL_DOCDIR}/licenses)
get_property(linked GLOBAL PROPERTY FLASHMOON_LINKED_LIBRARIES)
flashmoon_bundle(development FOLDER ${shared_folder} LICENCES ${licences} LIBRARIES ${linked}
                 CRATES wgpu)

if(FLASHMOON_TOOLS)
  set_target_properties(flashmoon PROPERTIES EXPORT_NAME command INSTALL_RPATH_USE_LINK_PATH ON)
  flashmoon_search_beside(flashmoon ../${shared_folder})
  install(TARGETS flashmoon EXPORT flashmoon COMPONENT command)
  flashmoon_bundle(command FOLDER ${shared_folder} LICENCES ${licences}
                   PROGRAMS ${CMAKE_INSTALL_BINDIR}/flashmoon CRATES wgpu llguidance)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/flashmoon)
configure_file(cmake/flashmoonConfig.cmake.in flashmoonConfig.cmake @ONLY)
write_basic_package_version_file(flashmoonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT flashmoon NAMESPACE flashmoon:: FILE flashmoonTargets.cmake
        DESTINATION ${package_folder} COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/flashmoonConfig.cmake
              ${PROJECT_BINARY_DIR}/flashmoonConfigVersion.cmake cmake/FindWgpuNative.cmake
        DESTINATION ${package_folder} COMPONENT development)
