// A request and its response, apart from how they travel.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "completion/completion.h"
#include "core/stopwatch.h"
#include "server/api_error.h"

namespace flashmoon::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

class Request {
 public:
  virtual ~Request() = default;

  virtual const std::string& method() const = 0;
  /// Decoded, and without the query.
  virtual const std::string& path() const = 0;
  /// Empty if it has none.
  virtual std::string header(const std::string& name) const = 0;
  /// Of a POST, once. Throws an ApiError for one that is too large, late or malformed.
  virtual std::string read_body() = 0;
  virtual bool has_client_left() const = 0;
};

struct Response {
  /// False if the client has left, or has stopped reading.
  using Write = std::function<bool(std::string_view)>;

  int status = 200;
  std::string content_type = "application/json";
  std::string body{};
  Headers headers{};
  /// Writes the body instead, once the headers are sent. The request and its record outlive it.
  std::function<void(const Write&)> stream{};
};

/// What the log and the metrics learn of a request.
struct Record {
  Stopwatch elapsed{};
  /// Empty if the request could not be read.
  std::string method{};
  std::string path{};
  /// Of a stream that fails, what it would have had.
  int status = 0;
  std::optional<ApiError> error{};
  /// If it reached the engine.
  std::optional<completion::Usage> usage{};
  std::optional<double> first_token_seconds{};

  void fail(const ApiError& cause) {
    status = cause.status;
    error = cause;
  }
};

/// Also records it.
inline Response refusal(const ApiError& error, Record& record) {
  record.fail(error);
  Response response{.status = error.status, .body = error.json()};
  if (error.is_passing()) response.headers.emplace_back("Retry-After", "1");
  if (error.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

/// For any number of threads.
class Service {
 public:
  virtual ~Service() = default;

  virtual Response respond(Request& request, Record& record) = 0;
  /// Once for each request, after its response.
  virtual void conclude(const Record& record) = 0;
};

}  // namespace flashmoon::server
