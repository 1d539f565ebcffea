find_package(CLI11 2.4 CONFIG REQUIRED)

flashmoon_program(flashmoon
  SOURCES attend.cpp bench_attention.cpp bench_ceilings.cpp bench_kernels.cpp bench_layouts.cpp
          bench_model.cpp cached_models.cpp
          chat.cpp command_line.cpp devices.cpp generate.cpp main.cpp model_arguments.cpp
          perplexity.cpp piped_lines.cpp prompt.cpp request_fields.cpp terminal.cpp
          text_arguments.cpp history.cpp serve.cpp given_request.cpp requested_reply.cpp
  LIBRARIES flashmoon::bench flashmoon::completion flashmoon::hub flashmoon::io flashmoon::server
            CLI11::CLI11)
target_compile_definitions(flashmoon PRIVATE FLASHMOON_VERSION="${PROJECT_VERSION}")
if(NOT CMAKE_UNITY_BUILD)
  target_precompile_headers(flashmoon PRIVATE <CLI/CLI.hpp> <nlohmann/json.hpp>)
endif()
flashmoon_link_for_shipping(flashmoon)

# A header-only CLI11 would be compiled again in each file, which is most of the command's build.
get_target_property(cli11_type CLI11::CLI11 TYPE)
find_path(CLI11_DEFINITIONS App_inl.hpp PATH_SUFFIXES CLI/impl NO_DEFAULT_PATH
          PATHS ${CLI11_DIR}/../../../include)
if(cli11_type STREQUAL INTERFACE_LIBRARY AND CLI11_DEFINITIONS)
  file(GLOB definitions RELATIVE ${CLI11_DEFINITIONS} ${CLI11_DEFINITIONS}/*_inl.hpp)
  list(TRANSFORM definitions REPLACE ".+" "#include <CLI/impl/\\0>\n")
  string(JOIN "" definitions ${definitions})
  file(CONFIGURE OUTPUT cli11.cpp CONTENT "#include <CLI/CLI.hpp>\n@definitions@" @ONLY)
  target_sources(flashmoon PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cli11.cpp)
  flashmoon_keep_apart(${CMAKE_CURRENT_BINARY_DIR}/cli11.cpp)
  target_compile_definitions(flashmoon PRIVATE CLI11_COMPILE)
endif()

if(WIN32)
  target_sources(flashmoon PRIVATE edited_lines_windows.cpp)
else()
  target_sources(flashmoon PRIVATE edited_lines_libedit.cpp keyboard.cpp)
  find_path(EDIT_INCLUDE_DIR histedit.h REQUIRED)
  find_library(EDIT_LIBRARY edit REQUIRED)
  target_include_directories(flashmoon SYSTEM PRIVATE ${EDIT_INCLUDE_DIR})
  target_link_libraries(flashmoon PRIVATE ${EDIT_LIBRARY})
endif()
