// Makes libcurl refuse a folder of certificates, as its build for Windows does.
#include <curl/curl.h>

#include <atomic>
#include <cstdarg>

#include "hub/fixture.h"

namespace {
std::atomic<int> refusals = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names.
extern "C" CURLcode __real_curl_easy_setopt(CURL* easy, int option, ...);

extern "C" CURLcode __wrap_curl_easy_setopt(CURL* easy, int option, ...) {
  if (option == CURLOPT_CAPATH) {
    ++refusals;
    return CURLE_NOT_BUILT_IN;
  }
  std::va_list rest;
  va_start(rest, option);
  // Every option that flashmoon sets is a long or a pointer, which Linux passes alike.
  const CURLcode code = __real_curl_easy_setopt(easy, option, va_arg(rest, void*));
  va_end(rest);
  return code;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace flashmoon::hub {
namespace {

using WindowsTls = HubTest;

TEST_F(WindowsTls, DownloadsThoughItTakesNoFolderOfCertificates) {
  settings.ca_folder = folder.string();
  EXPECT_EQ(read(repository().fetch("config.json")), "{}");
  EXPECT_GT(refusals, 0);
}

}  // namespace
}  // namespace flashmoon::hub
