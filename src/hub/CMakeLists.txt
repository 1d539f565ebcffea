find_package(CURL 7.87 REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED COMPONENTS Crypto GLOBAL)

flashmoon_layer(hub
  SOURCES answer.cpp backoff.cpp cache.cpp digest.cpp disk.cpp download.cpp http.cpp hub_files.cpp
          inventory.cpp model_name.cpp names.cpp origin.cpp plain_server.cpp ranges.cpp removal.cpp
          repository.cpp repository_gguf.cpp settings.cpp any_model.cpp
  PUBLIC flashmoon::model
  PRIVATE flashmoon::io)
flashmoon_link_dependency(hub CURL::libcurl curl)
flashmoon_link_dependency(hub OpenSSL::Crypto crypto)
