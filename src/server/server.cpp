#include "server/server.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "server/acceptor.h"
#include "server/http.h"
#include "server/routes.h"

namespace flashmoon::server {
namespace {

/// Beyond one for each sequence, so that a full queue leaves room to refuse, and for /health.
constexpr int kSpareConnections = 256;
/// For the model's files and the GPU's driver.
constexpr int kOtherDescriptors = 256;

std::atomic<bool> is_stopping = false;

void on_stop_signal(int number) {
  if (is_stopping.exchange(true)) std::_Exit(128 + number);
  std::signal(number, on_stop_signal);  // Windows forgets a handler that it has called.
}

std::string url_of(const os::Socket::Address& address) {
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return concat("http://", is_ipv6 ? '[' + address.host + ']' : address.host, ':', address.port);
}

}  // namespace

void serve(const ServerOptions& options, ModelSettings model, const Log& log) {
  std::mutex log_mutex;
  const Log say = [&](std::string_view line) {
    const std::scoped_lock lock(log_mutex);
    log(line);
  };

  // What is wrong with the options shows before the model is loaded.
  os::Socket listener = os::Socket::bound_to(options.host, options.port);
  const os::Socket::Address address = listener.local_address();
  const bool is_local = is_loopback(address.host);
  Guard guard(options.permissions, is_local);

  const std::string name = model.name;
  const int capacity = model.engine.max_sequences + options.max_queue;
  Routes routes(std::move(guard), std::move(model), capacity, say);

  os::allow_descriptors(capacity + kSpareConnections + kOtherDescriptors);
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, on_stop_signal);
  const std::function<bool()> must_stop = [] { return is_stopping.load(); };
  Acceptor acceptor({
      .max_connections = static_cast<std::size_t>(capacity + kSpareConnections),
      .patience = std::chrono::seconds(options.client_timeout),
      .converse = [&](Connection& connection) { converse(connection, routes, must_stop); },
  });

  listener.listen();
  if (!is_local && !options.permissions.api_key) {
    say("Warning: anyone who can reach this machine can use the server. Set --api-key.");
  }
  say(concat("Serving ", name, " at ", url_of(address), "/v1"));
  acceptor.accept_from(std::move(listener), must_stop);
  say("Finishing the requests under way. A second signal ends them.");
}

}  // namespace flashmoon::server
