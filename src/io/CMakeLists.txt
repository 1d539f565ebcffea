if(NOT EMSCRIPTEN)
  find_package(nlohmann_json 3.11 CONFIG REQUIRED GLOBAL)
endif()

flashmoon_layer(io
  SOURCES diagnosis.cpp files.cpp gguf.cpp json.cpp numbers.cpp safetensors.cpp utf8.cpp
  PUBLIC flashmoon::os $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
