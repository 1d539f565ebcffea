// HTTP requests that notice stalls and can be cancelled.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "hub/hub.h"

namespace flashmoon::hub {

/// Called at least every kTickInterval during any wait. It throws to cancel.
using Tick = std::function<void()>;
inline constexpr std::chrono::milliseconds kTickInterval{20};

struct Response {
  int status = 0;
  /// By lower-case name. The hub's own, which start with "x-", outlast redirects.
  std::map<std::string, std::string> headers;
  /// Why the exchange broke off, if it did.
  std::string fault;
  bool fault_is_permanent = false;
  bool was_redirected = false;
  /// Whether a redirect named a commit, which shows that the hub has the file.
  bool was_resolved = false;

  /// Empty if absent.
  std::string header(const std::string& name) const;
  /// The hub redirects to signed addresses, which expire. Asking it again brings a fresh one.
  bool is_refusal_by_storage() const;
  bool is_worth_retrying() const;
  /// The fault, or the status and the server's explanation.
  std::string describe() const;
};

/// Takes the next piece of a successful response's body. False ends the request, without a fault.
using Sink = std::function<bool(const Response&, std::string_view)>;

/// Follows redirects, and sends the token only to the scheme, host and port of the URL given.
/// If a server refuses the token but serves the request without it, it is dropped from `settings`.
class Client {
 public:
  explicit Client(Settings& settings);

  /// Stops at a redirect that describes the file, since storage servers may refuse HEAD.
  Response head(const std::string& url, const Timeouts& timeouts, const Tick& tick);

  /// Asks for the bytes from `offset` on. The server is free to send others.
  Response get(const std::string& url, std::int64_t offset, const Sink& sink, const Tick& tick);

 private:
  Response authorize(const std::function<Response(const std::string& token)>& request);

  Settings& settings_;
  std::shared_ptr<void> connections_;
};

}  // namespace flashmoon::hub
