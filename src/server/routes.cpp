#include "server/routes.h"

#include "completion/json.h"
#include "server/log_line.h"
#include "server/relay.h"

namespace flashmoon::server {
namespace {

using completion::Endpoint;
using completion::Json;

constexpr std::string_view kServed =
    "POST /v1/chat/completions, POST /v1/completions, GET /v1/models, GET /health and GET /metrics";

/// Empty for a path that is not served.
std::string_view method_for(std::string_view path) {
  if (path == "/v1/chat/completions" || path == "/v1/completions") return "POST";
  const bool is_read = path == "/health" || path == "/metrics" || path == "/v1/models" ||
                       path.starts_with("/v1/models/");
  return is_read ? "GET" : "";
}

void check_route(const Request& request) {
  const std::string_view method = method_for(request.path());
  if (method == request.method() || (method == "GET" && request.method() == "HEAD")) return;
  const std::string message =
      concat("there is no ", request.method(), ' ', request.path(), "; the server has ", kServed);
  if (method.empty()) throw ApiError(404, "unknown_url", message);
  throw ApiError(405, "method_not_allowed", message);
}

}  // namespace

Response Routes::respond(Request& request, Record& record) {
  Response response;
  try {
    response = route(request, record);
  } catch (const std::exception&) {
    response = refusal(ApiError::current(), record);
  }
  if (response.status == 405) response.headers.emplace_back("Allow", method_for(request.path()));
  for (auto& header : guard_.cors_headers(request)) response.headers.push_back(std::move(header));
  return response;
}

void Routes::conclude(const Record& record) {
  metrics_.count(record);
  log_(log_line(record));
}

Response Routes::route(Request& request, Record& record) {
  const std::string& path = request.path();
  guard_.check_source(request);
  // A browser's preflight has no key, nor has a load balancer's probe.
  if (request.method() == "OPTIONS") return {.status = 204};
  if (path != "/health") guard_.check_key(request);
  check_route(request);

  if (request.method() == "POST") {
    const Endpoint endpoint = path == "/v1/completions" ? Endpoint::text : Endpoint::chat;
    return relay(endpoint, model_, admission_, request, record);
  }
  if (path == "/health") return health();
  if (path == "/metrics") {
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = metrics_.text(model_.statistics())};
  }
  // As in a request's body, any name means the one model.
  const Json model{
      {"id", model_.name()}, {"object", "model"}, {"created", started_}, {"owned_by", "flashmoon"}};
  const Json list{{"object", "list"}, {"data", Json::array({model})}};
  return {.body = completion::text_of(path == "/v1/models" ? list : model)};
}

Response Routes::health() const {
  if (model_.is_healthy()) return {.body = R"({"status":"ok"})"};
  throw ApiError(503, "device_lost", "the model is not loaded");
}

}  // namespace flashmoon::server
