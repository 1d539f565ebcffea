# Plain HTTP needs only the header. Its CMake package would bring TLS and compression along.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

flashmoon_layer(server
  SOURCES acceptor.cpp api_error.cpp connection.cpp guard.cpp http.cpp log_line.cpp metrics.cpp
          relay.cpp routes.cpp served_model.cpp server.cpp
  PUBLIC flashmoon::completion
  PRIVATE flashmoon::io $<$<PLATFORM_ID:Windows>:ws2_32>)
target_include_directories(flashmoon_server SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})

flashmoon_keep_apart(http.cpp)
# It only frames messages, and this much optimisation builds far faster.
if(NOT MSVC)
  set_source_files_properties(http.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
endif()
