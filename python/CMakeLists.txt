# The compiled half of the Python package: the install component `python`. pyproject.toml adds the
# rest.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Each module has a C++ library of its own, and so a domain of its own for types and exceptions.
function(flashmoon_python_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SOURCES;LIBRARIES")
  nanobind_add_module(${name} NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN flashmoon${name}
                      ${module_SOURCES})
  flashmoon_set_options(${name})
  flashmoon_link_for_shipping(${name})
  target_link_libraries(${name} PRIVATE ${module_LIBRARIES})
  set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  flashmoon_search_beside(${name} lib)
  # For make, which does not know the module's file name.
  add_custom_command(TARGET ${name} POST_BUILD COMMAND ${CMAKE_COMMAND} -E touch built)
  install(TARGETS ${name} DESTINATION flashmoon COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

flashmoon_python_module(_native
  SOURCES bindings/arrays.cpp bindings/backend.cpp bindings/backward.cpp bindings/module.cpp
          bindings/options.cpp bindings/pytorch.cpp
  LIBRARIES flashmoon::gpu_attention)
target_compile_definitions(_native PRIVATE FLASHMOON_VERSION="${PROJECT_VERSION}")
flashmoon_python_module(_native_model
  SOURCES bindings/model/arguments.cpp bindings/model/interpreter.cpp bindings/model/loading.cpp
          bindings/model/module.cpp bindings/model/replies.cpp bindings/model/work.cpp
  LIBRARIES flashmoon::bench flashmoon::completion flashmoon::hub flashmoon::io)
# The libraries do the work, and this much optimisation builds far faster.
target_compile_options(_native_model PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O1>)

install(TARGETS flashmoon DESTINATION flashmoon/bin COMPONENT python EXCLUDE_FROM_ALL)
# nanobind brings a hash map, whose licence is at the top of its header.
file(GLOB licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${licence} ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h
        DESTINATION flashmoon/licenses/nanobind COMPONENT python EXCLUDE_FROM_ALL)
flashmoon_bundle(python EXCLUDE_FROM_ALL FOLDER flashmoon/lib LICENCES flashmoon/licenses
                 PROGRAMS flashmoon/$<TARGET_FILE_NAME:_native>
                          flashmoon/$<TARGET_FILE_NAME:_native_model> flashmoon/bin/flashmoon
                 CRATES wgpu llguidance)
