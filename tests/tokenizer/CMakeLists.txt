flashmoon_test(tokenizer
  SOURCES gguf_test.cpp options_test.cpp real_files_test.cpp
  LIBRARIES flashmoon::tokenizer flashmoon::io)
