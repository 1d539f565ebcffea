#pragma once

#include <string>
#include <utility>

#include "flashmoon/error.h"

namespace flashmoon::completion {

/// The fault is the request's. The members are those of OpenAI's errors, and may be empty.
class BadRequest : public Error {
 public:
  explicit BadRequest(const std::string& message, std::string param = {}, std::string code = {})
      : Error(message), param(std::move(param)), code(std::move(code)) {}

  /// Such as "messages[2].content".
  std::string param;
  /// Such as "context_length_exceeded".
  std::string code;
};

}  // namespace flashmoon::completion
