if(NOT EMSCRIPTEN)
  find_package(hwy 1.4 CONFIG REQUIRED GLOBAL)
endif()

flashmoon_layer(core SOURCES element.cpp layout.cpp message.cpp tensor.cpp)
flashmoon_link_dependency(core hwy::hwy hwy)
