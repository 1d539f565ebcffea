// What /metrics reports, in Prometheus's text format.
#pragma once

#include <array>
#include <map>
#include <mutex>

#include "server/exchange.h"

namespace flashmoon::server {

/// For any number of threads.
class Metrics {
 public:
  void count(const Record& record);
  std::string text(const EngineStatistics& engine) const;

 private:
  class Histogram {
   public:
    void add(double seconds);
    std::string text(std::string_view name, std::string_view help) const;

   private:
    static constexpr std::array kBounds{0.01, 0.025, 0.05, 0.1,  0.25, 0.5,   1.0,
                                        2.5,  5.0,   10.0, 30.0, 60.0, 120.0, 300.0};
    /// Each counts all up to its bound.
    std::array<std::int64_t, kBounds.size()> buckets_{};
    std::int64_t count_ = 0;
    double sum_ = 0;
  };

  mutable std::mutex mutex_;
  std::map<int, std::int64_t> requests_by_status_{{200, 0}};
  completion::Usage usage_;
  Histogram first_token_;
  Histogram duration_;
};

}  // namespace flashmoon::server
