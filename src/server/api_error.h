// Why a request gets no answer, in OpenAI's shape.
#pragma once

#include <string>
#include <utility>

#include "flashmoon/error.h"

namespace flashmoon::server {

/// The status that the log and the metrics give to a request whose client left, as nginx does.
inline constexpr int kClientLeft = 499;

class ApiError : public Error {
 public:
  ApiError(int status, std::string code, const std::string& message, std::string param = {})
      : Error(message), status(status), code(std::move(code)), param(std::move(param)) {}

  /// What the exception that is being handled means to a client.
  static ApiError current();

  std::string json() const;
  /// Whether the same request may soon succeed.
  bool is_passing() const { return status == 408 || status == 429 || status == 503; }

  int status;
  /// Either may be empty.
  std::string code;
  std::string param;
};

}  // namespace flashmoon::server
