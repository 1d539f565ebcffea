#include "server/connection.h"

#include <algorithm>

#include "core/message.h"

namespace flashmoon::server {

ApiError body_too_large() {
  return {413, "request_too_large",
          concat("the request's body is over the limit of ", kMaxBodyBytes, " bytes")};
}

bool Connection::await_request() {
  const bool was_new = std::exchange(is_new_, false);
  if (!was_new) since_ = Clock::now();
  write_patience_ = patience_;
  if (unread_.empty() && !fill(State::idle, Clock::now() + kKeepAlive)) {
    // A client expects a connection that it has used before to close, and tries another.
    if (was_new && state_ != State::busy) fault_ = reason_for_silence();
    return fault_.has_value();
  }
  read_deadline_ = Clock::now() + patience_;
  allowance_ = kMaxHeadBytes;
  is_in_body_ = false;
  return true;
}

void Connection::expect_body() {
  // The framing of chunks may take as much again.
  allowance_ = 2 * kMaxBodyBytes;
  is_in_body_ = true;
}

std::size_t Connection::read(std::span<char> bytes) {
  if (fault_) return 0;
  if (allowance_ == 0) {
    fault_ = is_in_body_ ? body_too_large()
                         : ApiError(413, "request_too_large",
                                    concat("the request's headers are over the limit of ",
                                           kMaxHeadBytes, " bytes"));
    return 0;
  }
  if (unread_.empty() && !fill(State::stalled, read_deadline_)) {
    fault_ = reason_for_silence();
    return 0;
  }
  const std::size_t count = unread_.copy(bytes.data(), std::min(bytes.size(), allowance_));
  unread_.remove_prefix(count);
  allowance_ -= count;
  return count;
}

bool Connection::write(std::string_view bytes) {
  while (!is_broken_ && !bytes.empty()) {
    const std::optional<std::size_t> count = socket_.send(bytes);
    bytes.remove_prefix(count.value_or(0));
    is_broken_ = !count;
    if (count != 0) continue;
    const Clock::time_point deadline = Clock::now() + write_patience_;
    is_broken_ = !wait(State::stalled, &os::Socket::becomes_writable, deadline);
    write_patience_ = deadline - Clock::now();
  }
  return !is_broken_;
}

void Connection::linger() {
  if (is_broken_) return;
  socket_.end_sending();
  const Clock::time_point deadline = Clock::now() + patience_;
  while (Clock::now() < deadline && fill(State::idle, deadline)) {
  }
}

bool Connection::dismiss(State waiting, State reason) {
  if (!state_.compare_exchange_strong(waiting, reason)) return false;
  socket_.end_receiving();
  return true;
}

/// False at the deadline, or if it is dismissed.
bool Connection::wait(State as, bool (os::Socket::*is_ready)(std::chrono::milliseconds) const,
                      Clock::time_point deadline) {
  // Not every wait is woken by a dismissal.
  constexpr std::chrono::milliseconds kSlice{500};
  State expected = State::busy;
  if (!state_.compare_exchange_strong(expected, as)) return false;
  bool has_come = false;
  while (!has_come && state_ == as) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) break;
    has_come = (socket_.*is_ready)(std::min(left, kSlice));
  }
  return state_.compare_exchange_strong(as, State::busy) && has_come;
}

bool Connection::fill(State as, Clock::time_point deadline) {
  std::optional<std::size_t> count = socket_.receive(buffer_);
  while (count == 0 && wait(as, &os::Socket::becomes_readable, deadline)) {
    count = socket_.receive(buffer_);
  }
  unread_ = {buffer_.data(), count.value_or(0)};
  return !unread_.empty();
}

ApiError Connection::reason_for_silence() const {
  if (state_ == State::crowded_out) {
    return {429, "too_many_connections", "the server has too many connections"};
  }
  if (state_ == State::stopped) return {503, "shutting_down", "the server is shutting down"};
  if (Clock::now() < read_deadline_) return {400, "", "the request ends too soon"};
  return {408, "request_timeout",
          concat("the request did not arrive within ",
                 std::chrono::duration<double>(patience_).count(), " s")};
}

}  // namespace flashmoon::server
