// TCP, for a server. No call blocks, but for those that take a time to wait.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace flashmoon::os {

class Socket {
 public:
  /// On the first address of `host` that can be bound. Port 0 takes a free one. Throws.
  static Socket bound_to(const std::string& host, int port);

  Socket(Socket&& other) noexcept : handle_(std::exchange(other.handle_, -1)) {}
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  struct Address {
    /// In digits.
    std::string host;
    int port = 0;
  };
  Address local_address() const;

  /// Until then, connections are refused. Throws.
  void listen() const;
  /// It sends without delay. Nothing if no one waits, or if the process is out of descriptors.
  std::optional<Socket> accept() const;

  /// Both are also true once the connection has ended or failed.
  bool becomes_readable(std::chrono::milliseconds within) const;
  bool becomes_writable(std::chrono::milliseconds within) const;

  /// The bytes moved, which are 0 if it would have to wait. Nothing at the connection's end.
  std::optional<std::size_t> receive(std::span<char> bytes) const;
  std::optional<std::size_t> send(std::string_view bytes) const;
  /// Whether all that is left to receive is the end.
  bool has_ended() const;

  /// Except on Windows, this wakes a thread that waits to read.
  void end_receiving() const;
  void end_sending() const;

 private:
  explicit Socket(std::intptr_t handle) : handle_(handle) {}

  std::intptr_t handle_;
};

/// Raises this process's limit on open files and sockets to `count`, as far as it may.
void allow_descriptors(int count);

}  // namespace flashmoon::os
