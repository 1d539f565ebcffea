flashmoon_layer(tokenizer
  SOURCES added_tokens.cpp bpe.cpp detokenizer.cpp gguf_kinds.cpp gguf_tokenizer.cpp merges.cpp
          normalizer.cpp pattern.cpp pre_tokenizer.cpp presets.cpp setting.cpp tokenizer.cpp
          tokenizer_config.cpp tokenizer_file.cpp vocabulary.cpp vocabulary_files.cpp
  PUBLIC flashmoon::core
  PRIVATE flashmoon::io)

if(EMSCRIPTEN)
  target_sources(flashmoon_tokenizer PRIVATE unicode_js.cpp)
  target_link_libraries(flashmoon_tokenizer PRIVATE flashmoon::js)
else()
  find_package(PCRE2 10.40 CONFIG REQUIRED GLOBAL COMPONENTS 8BIT)
  find_package(utf8proc CONFIG REQUIRED GLOBAL)
  target_sources(flashmoon_tokenizer PRIVATE unicode.cpp)
  flashmoon_link_dependency(tokenizer PCRE2::8BIT pcre2-8)
  flashmoon_link_dependency(tokenizer utf8proc::utf8proc utf8proc)
endif()
