flashmoon_test(grammar
  SOURCES matcher_test.cpp schema_test.cpp
  LIBRARIES flashmoon::completion flashmoon::grammar flashmoon::io)
