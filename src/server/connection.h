// A client's socket, and how long and for how many bytes the server bears with it.
#pragma once

#include <array>
#include <atomic>

#include "os/socket.h"
#include "server/api_error.h"

namespace flashmoon::server {

inline constexpr std::size_t kMaxHeadBytes = 16 << 10;
inline constexpr std::size_t kMaxBodyBytes = 8 << 20;
/// Longer than proxies keep theirs, so that they do not send on one that is closing.
inline constexpr std::chrono::seconds kKeepAlive{75};

ApiError body_too_large();

class Connection {
 public:
  using Clock = std::chrono::steady_clock;

  /// The client has `patience` to send each request, and as much in all to keep a response waiting.
  Connection(os::Socket socket, Clock::duration patience)
      : socket_(std::move(socket)), patience_(patience) {}

  /// Whether a request has begun, or a new client is owed a `fault`.
  bool await_request();
  /// The head has been read, and so the body's limit applies.
  void expect_body();
  /// The request has been read as far as it will be.
  void stop_reading() { allowance_ = 0; }

  /// 0 at the end, or after a fault.
  std::size_t read(std::span<char> bytes);
  /// False if the client has left, or has stopped reading.
  bool write(std::string_view bytes);
  bool has_client_left() const { return is_broken_ || socket_.has_ended(); }
  bool is_broken() const { return is_broken_; }
  /// Why the request was cut short.
  const std::optional<ApiError>& fault() const { return fault_; }

  /// Closing a socket with bytes unread would reset it, and the client might lose the response.
  void linger();

  // The rest is for the acceptor's thread.

  enum class State : std::uint8_t {
    busy,
    idle,     ///< Waits for the client, between requests.
    stalled,  ///< Waits for the client, within a request or a response.
    crowded_out,
    stopped,
  };
  State state() const { return state_; }
  /// When it was accepted, or last answered.
  Clock::time_point since() const { return since_; }
  /// Ends its wait for good, unless that is over already.
  bool dismiss(State waiting, State reason);

 private:
  bool wait(State as, bool (os::Socket::*is_ready)(std::chrono::milliseconds) const,
            Clock::time_point deadline);
  bool fill(State as, Clock::time_point deadline);
  ApiError reason_for_silence() const;

  os::Socket socket_;
  Clock::duration patience_;
  std::atomic<State> state_ = State::busy;
  std::atomic<Clock::time_point> since_ = Clock::now();
  bool is_new_ = true;
  bool is_broken_ = false;

  std::array<char, 16 << 10> buffer_{};
  std::string_view unread_;

  /// These are the present request's.
  Clock::time_point read_deadline_;
  Clock::duration write_patience_{};
  std::size_t allowance_ = 0;
  bool is_in_body_ = false;
  std::optional<ApiError> fault_;
};

}  // namespace flashmoon::server
