// What each path does.
#pragma once

#include <ctime>

#include "server/admission.h"
#include "server/guard.h"
#include "server/metrics.h"
#include "server/served_model.h"

namespace flashmoon::server {

class Routes final : public Service {
 public:
  /// `capacity` is the most sequences that run or wait.
  Routes(Guard guard, ModelSettings model, std::int64_t capacity, const Log& log)
      : guard_(std::move(guard)), model_(std::move(model), log), admission_(capacity), log_(log) {}

  Response respond(Request& request, Record& record) override;
  void conclude(const Record& record) override;

 private:
  Response route(Request& request, Record& record);
  Response health() const;

  Guard guard_;
  ServedModel model_;
  Admission admission_;
  Metrics metrics_;
  Log log_;
  std::time_t started_ = std::time(nullptr);
};

}  // namespace flashmoon::server
