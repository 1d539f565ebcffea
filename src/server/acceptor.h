// Gives each connection a thread. At the limit, the one whose client has kept the server waiting
// longest makes room, so that neither idle nor slow clients shut others out.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "server/connection.h"

namespace flashmoon::server {

class Acceptor {
 public:
  struct Settings {
    std::size_t max_connections;
    Connection::Clock::duration patience;
    /// Runs on the connection's thread.
    std::function<void(Connection&)> converse;
  };

  explicit Acceptor(Settings settings) : settings_(std::move(settings)) {}
  /// Waits for the requests that have begun.
  ~Acceptor();

  /// Until `must_stop`, which is asked many times a second. Then it closes the listener.
  void accept_from(os::Socket listener, const std::function<bool()>& must_stop);

 private:
  struct Client {
    Client(os::Socket socket, Connection::Clock::duration patience)
        : connection(std::move(socket), patience) {}

    Connection connection;
    std::thread thread;
  };

  void start(os::Socket socket);
  void make_room(std::unique_lock<std::mutex>& lock);
  void join_departed();

  Settings settings_;
  std::mutex mutex_;
  std::condition_variable on_departure_;
  std::list<Client> clients_;
  /// Their threads are ending.
  std::list<Client> departed_;
};

}  // namespace flashmoon::server
