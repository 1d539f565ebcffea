// The export behind web/src/model/completion.ts.
#include "completion/completion.h"
#include "engines.h"
#include "exports.h"

namespace flashmoon::web {
namespace {

using js::Value;

struct SharedCompleter {
  std::shared_ptr<Engine> engine;
  completion::Completer completer;
};

/// The latest outlives its requests, so that the next one finds their cache.
SharedCompleter completer_for(const Argument& request) {
  static std::optional<SharedCompleter> latest;
  const std::shared_ptr<Engine> engine = engine_for(request);
  if (!latest || latest->engine != engine) {
    latest = {engine, {*engine, request["modelName"].as<std::string>()}};
  }
  return *latest;
}

Async<completion::Completion> start(const completion::Completer& completer,
                                    const Argument& request) {
  using enum completion::Endpoint;
  const auto body = request["body"].as<std::string>();
  try {
    co_return co_await completer.start(request["isChat"].as<bool>() ? chat : text, body);
  } catch (const completion::BadRequest& refusal) {
    const auto if_any = [](const std::string& name) { return name.empty() ? Value() : name; };
    const Value fields = Value::object({{"code", "invalid"},
                                        {"message", refusal.what()},
                                        {"param", if_any(refusal.param)},
                                        {"requestCode", if_any(refusal.code)}});
    throw js::Thrown(js::services().call("errorFrom", fields));
  }
}

}  // namespace

/// Gives the response, unless it is streamed or cancelled.
FLASHMOON_EXPORT(complete) {
  const SharedCompleter shared = completer_for(request);
  completion::Completion reply = co_await start(shared.completer, request);
  const Value host = request["host"].value;
  host.call("emit", Value::array());
  while (!reply.has_ended()) {
    if (host["cancelled"].is_true()) co_return Value();
    const std::vector<std::string> chunks = co_await reply.advance();
    if (!chunks.empty()) host.call("emit", Value::array(chunks));
  }
  co_return reply.is_streamed() ? Value() : reply.response();
}

}  // namespace flashmoon::web
