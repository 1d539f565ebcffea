#include "hub/backoff.h"

#include <algorithm>
#include <thread>

#include "core/message.h"
#include "hub/names.h"

namespace flashmoon::hub {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;
using std::chrono::seconds;

seconds parse_seconds(std::string_view text) {
  return seconds(std::min<std::int64_t>(parse_count(text).value_or(0), 86'400));
}

/// RateLimit lists quotas such as `"resolvers";r=0;t=40`: `r` requests remain for `t` more seconds,
/// rounded down.
seconds until_quotas_renew(std::string_view header) {
  seconds longest{0};
  for (const std::string_view quota : split(header, ',')) {
    bool is_used_up = false;
    seconds left{0};
    for (const std::string_view padded : split(quota, ';')) {
      const std::string parameter = trim(padded);
      if (parameter == "r=0") is_used_up = true;
      if (parameter.starts_with("t=")) left = parse_seconds(parameter.substr(2)) + seconds(1);
    }
    if (is_used_up) longest = std::max(longest, left);
  }
  return longest;
}

}  // namespace

seconds pause_asked_by(const Response& failure) {
  return std::max(parse_seconds(failure.header("retry-after")),
                  until_quotas_renew(failure.header("ratelimit")));
}

std::string_view advice_on_rate_limit(const Settings& settings) {
  return settings.token.empty()
             ? "The hub allows more requests with an access token: set HF_TOKEN"
             : "The hub counts the requests of every program that uses your account";
}

bool Backoff::pause_after(const Response& failure, const Tick& tick) {
  if (++failures_ >= settings_.attempts) return false;
  const milliseconds asked = pause_asked_by(failure);
  const milliseconds doubled = settings_.first_pause * (1 << std::min(failures_ - 1, 20));
  const milliseconds pause = std::min(std::max(asked, doubled), settings_.longest_pause);
  const bool is_limited = failure.status == 429;
  if (is_limited || asked > doubled) {
    settings_.log(concat("Waiting ", std::chrono::ceil<seconds>(pause).count(), " s for ",
                         settings_.endpoint, " (", failure.describe(), ").",
                         is_limited ? concat(' ', advice_on_rate_limit(settings_), '.') : ""));
  }
  for (const Clock::time_point end = Clock::now() + pause; Clock::now() < end;) {
    tick();
    std::this_thread::sleep_until(std::min(end, Clock::now() + kTickInterval));
  }
  return true;
}

}  // namespace flashmoon::hub
