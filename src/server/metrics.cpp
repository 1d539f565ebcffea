#include "server/metrics.h"

#include "core/message.h"

namespace flashmoon::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return concat("# HELP flashmoon_", name, ' ', help, "\n# TYPE flashmoon_", name, ' ', type, '\n');
}

/// `series` is a name, with any labels.
std::string sample(std::string_view series, auto value) {
  return concat("flashmoon_", series, ' ', std::to_string(value), '\n');
}

std::string counter(std::string_view name, std::int64_t value, std::string_view help) {
  return heading(name, "counter", help) + sample(name, value);
}

std::string gauge(std::string_view name, std::int64_t value, std::string_view help) {
  return heading(name, "gauge", help) + sample(name, value);
}

}  // namespace

void Metrics::Histogram::add(double seconds) {
  for (std::size_t index = 0; index < kBounds.size(); ++index) {
    if (seconds <= kBounds[index]) ++buckets_[index];
  }
  ++count_;
  sum_ += seconds;
}

std::string Metrics::Histogram::text(std::string_view name, std::string_view help) const {
  std::string text = heading(name, "histogram", help);
  for (std::size_t index = 0; index < kBounds.size(); ++index) {
    text += sample(concat(name, "_bucket{le=\"", kBounds[index], "\"}"), buckets_[index]);
  }
  return text + sample(concat(name, "_bucket{le=\"+Inf\"}"), count_) +
         sample(concat(name, "_sum"), sum_) + sample(concat(name, "_count"), count_);
}

void Metrics::count(const Record& record) {
  const std::scoped_lock lock(mutex_);
  ++requests_by_status_[record.status];
  if (record.first_token_seconds) first_token_.add(*record.first_token_seconds);
  if (!record.usage) return;
  if (record.status == 200) duration_.add(record.elapsed.seconds());
  usage_.prompt_tokens += record.usage->prompt_tokens;
  usage_.cached_tokens += record.usage->cached_tokens;
  usage_.completion_tokens += record.usage->completion_tokens;
}

std::string Metrics::text(const EngineStatistics& engine) const {
  const std::scoped_lock lock(mutex_);
  std::string requests = heading("requests_total", "counter", "Requests that have ended.");
  for (const auto& [status, count] : requests_by_status_) {
    requests += sample(concat("requests_total{status=\"", status, "\"}"), count);
  }
  return concat(
      requests, counter("prompt_tokens_total", usage_.prompt_tokens, "Tokens of prompts."),
      counter("cached_tokens_total", usage_.cached_tokens, "Those that were in the cache."),
      counter("completion_tokens_total", usage_.completion_tokens, "Tokens generated."),
      counter("preemptions_total", engine.preemptions, "Times that a sequence gave up its pages."),
      gauge("sequences_running", engine.running, "Sequences that have pages."),
      gauge("sequences_waiting", engine.waiting, "Sequences that wait for their turn."),
      gauge("cache_capacity_tokens", engine.cache_tokens, "The size of the cache."),
      gauge("cache_used_tokens", engine.used_tokens, "What running sequences use of it."),
      gauge("cache_kept_tokens", engine.kept_tokens, "What it keeps for prompts to come."),
      first_token_.text("time_to_first_token_seconds", "From a request to its first token."),
      duration_.text("request_duration_seconds", "From a request to the end of its completion."));
}

}  // namespace flashmoon::server
