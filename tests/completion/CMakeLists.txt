flashmoon_test(completion
  SOURCES call_reader_test.cpp completion_test.cpp conversation_test.cpp prompt_test.cpp
  LIBRARIES flashmoon::bench flashmoon::chat_template flashmoon::completion flashmoon::io)
if(FLASHMOON_RUST)
  target_sources(completion_test PRIVATE forced_calls_test.cpp)
endif()
