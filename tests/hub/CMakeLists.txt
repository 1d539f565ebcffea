# Plain HTTP needs only the header. Its CMake package would bring TLS and compression along.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

flashmoon_test(hub
  SOURCES download_test.cpp fake_hub.cpp gguf_test.cpp repository_test.cpp setback_test.cpp
  LIBRARIES flashmoon::hub flashmoon::io OpenSSL::Crypto $<$<PLATFORM_ID:Windows>:ws2_32>)
target_include_directories(hub_test SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
if(LINUX)
  target_sources(hub_test PRIVATE windows_tls_test.cpp)
  target_link_libraries(hub_test PRIVATE CURL::libcurl)
  target_link_options(hub_test PRIVATE LINKER:--wrap=curl_easy_setopt)
endif()
set_tests_properties(hub_1 PROPERTIES ENVIRONMENT no_proxy=127.0.0.1)
