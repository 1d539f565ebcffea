// The pauses between retries.
#pragma once

#include <string_view>

#include "hub/http.h"

namespace flashmoon::hub {

/// Counts failures, and pauses after each.
class Backoff {
 public:
  explicit Backoff(const Settings& settings) : settings_(settings) {}

  /// False, at once, if the attempts are used up. A pause that the server asks for is logged.
  bool pause_after(const Response& failure, const Tick& tick);
  void reset() { failures_ = 0; }

 private:
  const Settings& settings_;
  int failures_ = 0;
};

/// Zero if the server does not say.
std::chrono::seconds pause_asked_by(const Response& failure);

std::string_view advice_on_rate_limit(const Settings& settings);

}  // namespace flashmoon::hub
