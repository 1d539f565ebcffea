# The compiled half of the Python package: the install component `python`. pyproject.toml adds the
# rest.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN flashmoon
                    bindings/arrays.cpp bindings/backend.cpp bindings/backward.cpp
                    bindings/module.cpp bindings/options.cpp bindings/pytorch.cpp)
flashmoon_set_options(_native)
flashmoon_link_for_shipping(_native)
target_compile_definitions(_native PRIVATE FLASHMOON_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE flashmoon::gpu_attention)
set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
flashmoon_search_beside(_native lib)
# For make, which does not know the module's file name.
add_custom_command(TARGET _native POST_BUILD COMMAND ${CMAKE_COMMAND} -E touch built)

install(TARGETS _native DESTINATION flashmoon COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS flashmoon DESTINATION flashmoon/bin COMPONENT python EXCLUDE_FROM_ALL)
# nanobind brings a hash map, whose licence is at the top of its header.
file(GLOB licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${licence} ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h
        DESTINATION flashmoon/licenses/nanobind COMPONENT python EXCLUDE_FROM_ALL)
flashmoon_bundle(python EXCLUDE_FROM_ALL FOLDER flashmoon/lib LICENCES flashmoon/licenses
                 PROGRAMS flashmoon/$<TARGET_FILE_NAME:_native> flashmoon/bin/flashmoon
                 CRATES wgpu llguidance)
