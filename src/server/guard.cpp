#include "server/guard.h"

#include <algorithm>

#include "core/message.h"

namespace flashmoon::server {
namespace {

std::string in_lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

/// Without its port or brackets.
std::string name_of(const std::string& host) {
  return in_lower_case(host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                                             : host.substr(0, host.find(':')));
}

/// Its time depends only on the length of what was given.
bool is_secret(std::string_view given, std::string_view secret) {
  volatile std::size_t difference = given.size() ^ secret.size();
  for (std::size_t index = 0; index < given.size(); ++index) {
    difference =
        difference | static_cast<unsigned char>(given[index] ^ secret[index % secret.size()]);
  }
  return difference == 0;
}

}  // namespace

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == host.npos);
}

Guard::Guard(Permissions permissions, bool checks_host)
    : permissions_(std::move(permissions)), checks_host_(checks_host) {
  if (const std::optional<std::string>& key = permissions_.api_key) {
    // cpp-httplib decodes % in headers.
    const auto survives = [](char each) { return each > ' ' && each <= '~' && each != '%'; };
    require(!key->empty() && std::ranges::all_of(*key, survives),
            "the API key must be one or more ASCII characters, with no space or %");
  }
  for (std::string& origin : permissions_.origins) {
    if (origin.ends_with('/')) origin.pop_back();
    const std::size_t scheme = origin.find("://");
    require(origin == "*" || (scheme != origin.npos && origin.rfind('/') == scheme + 2), "'",
            origin, "' is no origin such as https://example.com or http://localhost:5173, nor *");
    origin = in_lower_case(origin);
  }
  for (std::string& host : permissions_.hosts) {
    require(!host.empty() && host.find_first_of("/*") == host.npos, "'", host,
            "' is no host's name such as example.com");
    host = name_of(host);
  }
}

void Guard::check_source(const Request& request) const {
  // Browsers always name the host.
  const std::string host = name_of(request.header("Host"));
  if (checks_host_ && !host.empty() && !is_loopback(host) &&
      std::ranges::count(permissions_.hosts, host) == 0) {
    throw ApiError(403, "host_not_allowed",
                   concat("the server does not answer to the name '", host,
                          "', unless it is started with --allow-host"));
  }
  const std::string origin = request.header("Origin");
  if (!origin.empty() && !allows_origin(origin)) {
    throw ApiError(403, "origin_not_allowed",
                   concat("pages from '", origin,
                          "' may not call the server, unless it is started with --allow-origin"));
  }
}

void Guard::check_key(const Request& request) const {
  if (!permissions_.api_key) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string given = request.header("Authorization");
  if (in_lower_case(given.substr(0, kScheme.size())) == kScheme &&
      is_secret(std::string_view(given).substr(kScheme.size()), *permissions_.api_key)) {
    return;
  }
  throw ApiError(401, "invalid_api_key",
                 given.empty() ? "the request needs the header 'Authorization: Bearer KEY'"
                               : "the API key is wrong");
}

Headers Guard::cors_headers(const Request& request) const {
  const std::string origin = request.header("Origin");
  if (origin.empty() || !allows_origin(origin)) return {};
  Headers headers{{"Access-Control-Allow-Origin", origin},
                  {"Access-Control-Expose-Headers", "Retry-After"},
                  {"Vary", "Origin"}};
  if (request.method() != "OPTIONS") return headers;
  headers.insert(headers.end(), {{"Access-Control-Allow-Methods", "GET, POST"},
                                 {"Access-Control-Allow-Headers",
                                  request.header("Access-Control-Request-Headers")},
                                 {"Access-Control-Max-Age", "600"}});
  return headers;
}

bool Guard::allows_origin(const std::string& origin) const {
  return std::ranges::any_of(permissions_.origins, [&](const std::string& allowed) {
    return allowed == "*" || allowed == origin;
  });
}

}  // namespace flashmoon::server
