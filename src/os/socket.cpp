#include "os/socket.h"

#ifdef _WIN32
#include <winsock2.h>
#include <ws2tcpip.h>
#else
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <system_error>

#include "core/message.h"

namespace flashmoon::os {
namespace {

#ifdef _WIN32
using Native = SOCKET;
constexpr int kReceiving = SD_RECEIVE;
constexpr int kSending = SD_SEND;
/// Here SO_REUSEADDR would let two programs share a port.
constexpr int kOwnPort = SO_EXCLUSIVEADDRUSE;

void prepare_sockets() {
  WSADATA unused;
  WSAStartup(MAKEWORD(2, 2), &unused);
}
void stop_blocking(Native socket) {
  u_long on = 1;
  ioctlsocket(socket, FIONBIO, &on);
}
void close_socket(Native socket) { closesocket(socket); }
int poll_one(pollfd& wanted, int milliseconds) { return WSAPoll(&wanted, 1, milliseconds); }
int socket_error() { return WSAGetLastError(); }
bool must_retry() { return socket_error() == WSAEWOULDBLOCK; }
#else
using Native = int;
constexpr int kReceiving = SHUT_RD;
constexpr int kSending = SHUT_WR;
/// A restart need not wait for the last run's connections to expire.
constexpr int kOwnPort = SO_REUSEADDR;

void prepare_sockets() { std::signal(SIGPIPE, SIG_IGN); }
void stop_blocking(Native socket) { fcntl(socket, F_SETFL, O_NONBLOCK); }
void close_socket(Native socket) { close(socket); }
int poll_one(pollfd& wanted, int milliseconds) { return poll(&wanted, 1, milliseconds); }
int socket_error() { return errno; }
bool must_retry() { return errno == EAGAIN || errno == EINTR; }
#endif

Native native(std::intptr_t handle) { return static_cast<Native>(handle); }
std::string socket_failure() { return std::system_category().message(socket_error()); }
int length_of(std::size_t size) { return static_cast<int>(std::min<std::size_t>(size, 1 << 30)); }

void switch_on(Native socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, reinterpret_cast<const char*>(&on), sizeof on);
}

bool comes(Native socket, short event, std::chrono::milliseconds within) {
  pollfd wanted{socket, event, 0};
  return poll_one(wanted, static_cast<int>(within.count())) > 0;
}

std::optional<std::size_t> moved(std::int64_t count) {
  if (count > 0) return static_cast<std::size_t>(count);
  return count < 0 && must_retry() ? std::optional<std::size_t>(0) : std::nullopt;
}

}  // namespace

Socket Socket::bound_to(const std::string& host, int port) {
  prepare_sockets();
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  require(getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) == 0,
          "cannot find the address of '", host, "'");
  const std::shared_ptr<addrinfo> owner(found, freeaddrinfo);
  std::string failure;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    Socket socket(static_cast<std::intptr_t>(::socket(each->ai_family, SOCK_STREAM, 0)));
    const Native handle = native(socket.handle_);
    switch_on(handle, SOL_SOCKET, kOwnPort);
    stop_blocking(handle);
    if (bind(handle, each->ai_addr, static_cast<socklen_t>(each->ai_addrlen)) == 0) return socket;
    // With the name's next address, its clients would reach either program.
    const bool is_taken =
        std::error_code(socket_error(), std::system_category()) == std::errc::address_in_use;
    failure = socket_failure();
    if (is_taken) break;
  }
  fail("cannot listen on port ", port, " of ", host, ": ", failure);
}

Socket::~Socket() {
  if (handle_ != -1) close_socket(native(handle_));
}

Socket::Address Socket::local_address() const {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  require(getsockname(native(handle_), address, &size) == 0 &&
              getnameinfo(address, size, host.data(), NI_MAXHOST, port.data(), NI_MAXSERV,
                          NI_NUMERICHOST | NI_NUMERICSERV) == 0,
          "cannot read a socket's address");
  return {host.data(), std::stoi(port.data())};
}

void Socket::listen() const {
  constexpr int kBacklog = 4096;
  if (::listen(native(handle_), kBacklog) == 0) return;
  const std::string failure = socket_failure();
  fail("cannot listen on port ", local_address().port, ": ", failure);
}

std::optional<Socket> Socket::accept() const {
  Socket client(static_cast<std::intptr_t>(::accept(native(handle_), nullptr, nullptr)));
  if (client.handle_ == -1) return std::nullopt;
  stop_blocking(native(client.handle_));
  switch_on(native(client.handle_), IPPROTO_TCP, TCP_NODELAY);
  return client;
}

bool Socket::becomes_readable(std::chrono::milliseconds within) const {
  return comes(native(handle_), POLLIN, within);
}

bool Socket::becomes_writable(std::chrono::milliseconds within) const {
  return comes(native(handle_), POLLOUT, within);
}

std::optional<std::size_t> Socket::receive(std::span<char> bytes) const {
  return moved(recv(native(handle_), bytes.data(), length_of(bytes.size()), 0));
}

std::optional<std::size_t> Socket::send(std::string_view bytes) const {
  return moved(::send(native(handle_), bytes.data(), length_of(bytes.size()), 0));
}

bool Socket::has_ended() const {
  char next = 0;
  return !moved(recv(native(handle_), &next, 1, MSG_PEEK));
}

void Socket::end_receiving() const { shutdown(native(handle_), kReceiving); }
void Socket::end_sending() const { shutdown(native(handle_), kSending); }

void allow_descriptors([[maybe_unused]] int count) {
#ifndef _WIN32
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::clamp(static_cast<rlim_t>(count), limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
#endif
}

}  // namespace flashmoon::os
