if(EMSCRIPTEN)
  flashmoon_layer(os SOURCES wasm.cpp PUBLIC flashmoon::js)
  return()
endif()

find_package(Threads REQUIRED GLOBAL)
if(WIN32)
  set(sources file_lock_windows.cpp windows.cpp)
else()
  set(sources file_lock_posix.cpp posix.cpp terminal_posix.cpp)
endif()

flashmoon_layer(os
  SOURCES ${sources} cgroups.cpp cpu_features.cpp threads_native.cpp
  PUBLIC flashmoon::core
  PRIVATE Threads::Threads)

if(FLASHMOON_TOOLS)
  # Apart, so that only the server links it.
  target_sources(flashmoon_os PRIVATE socket.cpp)
  flashmoon_keep_apart(socket.cpp)
endif()
