function(flashmoon_release_program name library)
  add_executable(release_${name} ${name}_program.cpp)
  target_compile_options(release_${name} PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O0>
                                                 $<$<CXX_COMPILER_ID:MSVC>:/utf-8>)
  target_link_libraries(release_${name} PRIVATE ${library})
  add_test(NAME release_${name} COMMAND release_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

flashmoon_release_program(model flashmoon::hub)
if(FLASHMOON_WEBGPU)
  flashmoon_release_program(kernels flashmoon::ops)
endif()

if(FLASHMOON_TOOLS)
  add_test(NAME release_command COMMAND Python3::Interpreter -B -m unittest discover -s tests/release
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(release_command PROPERTIES
    ENVIRONMENT "FLASHMOON=$<TARGET_FILE:flashmoon>;PYTHONPATH=tests/cli")
endif()
