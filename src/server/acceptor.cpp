#include "server/acceptor.h"

#include <system_error>

namespace flashmoon::server {
namespace {

using State = Connection::State;

constexpr std::chrono::milliseconds kTick{50};

}  // namespace

Acceptor::~Acceptor() {
  std::unique_lock lock(mutex_);
  for (join_departed(); !clients_.empty(); join_departed()) {
    for (Client& client : clients_) client.connection.dismiss(State::idle, State::stopped);
    on_departure_.wait_for(lock, kTick);
  }
}

void Acceptor::accept_from(os::Socket listener, const std::function<bool()>& must_stop) {
  while (!must_stop()) {
    const bool is_wanted = listener.becomes_readable(kTick);
    std::unique_lock lock(mutex_);
    join_departed();
    if (!is_wanted) continue;
    std::optional<os::Socket> socket =
        clients_.size() < settings_.max_connections ? listener.accept() : std::nullopt;
    socket ? start(std::move(*socket)) : make_room(lock);
  }
}

void Acceptor::start(os::Socket socket) {
  const auto client = clients_.emplace(clients_.end(), std::move(socket), settings_.patience);
  try {
    client->thread = std::thread([this, client] {
      try {
        settings_.converse(client->connection);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it costs this client only.
      }
      const std::scoped_lock lock(mutex_);
      departed_.splice(departed_.end(), clients_, client);
      on_departure_.notify_one();
    });
  } catch (const std::system_error&) {
    clients_.erase(client);
  }
}

void Acceptor::make_room(std::unique_lock<std::mutex>& lock) {
  Connection* oldest = nullptr;
  State waiting = State::busy;
  for (Client& client : clients_) {
    const State state = client.connection.state();
    if (state != State::idle && state != State::stalled) continue;
    if (oldest != nullptr && oldest->since() <= client.connection.since()) continue;
    oldest = &client.connection;
    waiting = state;
  }
  if (oldest != nullptr && !oldest->dismiss(waiting, State::crowded_out)) return;
  on_departure_.wait_for(lock, kTick);
}

/// This closes their sockets.
void Acceptor::join_departed() {
  for (Client& client : departed_) client.thread.join();
  departed_.clear();
}

}  // namespace flashmoon::server
