# It reads glibc's account of the heap, and /proc.
if(LINUX)
  flashmoon_test(scale SOURCES scale_test.cpp LIBRARIES flashmoon::bench flashmoon::io)
endif()
