# Other systems do not enforce a limit on a process's address space.
if(LINUX)
  flashmoon_test(limits
    SOURCES limits_test.cpp
    LIBRARIES flashmoon::bench flashmoon::chat_template flashmoon::io)
endif()
