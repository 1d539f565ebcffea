// Who may call. Any web page can make a browser send requests to this machine, even under a name of
// the page's own that resolves to it, so origins and hosts are checked as well as the key.
#pragma once

#include "server/exchange.h"

namespace flashmoon::server {

struct Permissions {
  std::optional<std::string> api_key{};
  /// Such as "https://example.com", or "*".
  std::vector<std::string> origins{};
  /// Names beside loopback's own.
  std::vector<std::string> hosts{};
};

/// Of a name, or of an address without brackets.
bool is_loopback(std::string_view host);

class Guard {
 public:
  /// Throws for a permission that no request could match.
  Guard(Permissions permissions, bool checks_host);

  /// These throw an ApiError.
  void check_source(const Request& request) const;
  void check_key(const Request& request) const;

  /// What lets an allowed origin read the response, or go on after its preflight.
  Headers cors_headers(const Request& request) const;

 private:
  bool allows_origin(const std::string& origin) const;

  Permissions permissions_;
  bool checks_host_;
};

}  // namespace flashmoon::server
