// HTTP requests that notice stalls and can be cancelled.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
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
  /// Of the whole file, even if the body is part of it. Empty if the server does not say.
  std::optional<std::int64_t> size_of_file() const;
  /// The ETag or else the date, which changes when the file does. Empty if there is neither.
  std::string validator() const;
  /// The hub redirects to signed addresses, which expire. Asking it again brings a fresh one.
  bool is_refusal_by_storage() const;
  bool is_worth_retrying() const;
  /// The fault, or the status and the server's explanation.
  std::string describe() const;
};

/// Takes the next piece of a successful response's body. False ends the request, without a fault.
using Sink = std::function<bool(const Response&, std::string_view)>;

/// The bytes from `begin` up to `end`, or to the end of the file.
struct Wanted {
  std::int64_t begin = 0;
  std::optional<std::int64_t> end{};
};

/// Follows redirects, and sends the token only to the scheme, host and port of the URL given.
/// If a server refuses the token but serves the request without it, it is dropped from `settings`.
class Client {
 public:
  explicit Client(Settings& settings);

  /// Stops at a redirect that describes the file, since storage servers may refuse HEAD.
  Response head(const std::string& url, const Timeouts& timeouts, const Tick& tick);

  /// The server is free to send other bytes than the wanted ones.
  Response get(const std::string& url, const Wanted& wanted, const Sink& sink, const Tick& tick,
               std::optional<Timeouts> timeouts = {});

 private:
  Response authorize(const std::function<Response(const std::string& token)>& request);

  Settings& settings_;
  std::shared_ptr<void> connections_;
};

}  // namespace flashmoon::hub
