// OpenAI's API over HTTP, in front of a completion::Completer.
//
//     acceptor     gives each connection a thread
//     connection   bounds the client's time and bytes
//     http         reads a Request, and writes its Response
//     routes       asks the guard, and answers or calls the relay
//     relay        takes places in the queue, and runs the completion
#pragma once

#include "server/guard.h"
#include "server/served_model.h"

namespace flashmoon::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  /// 0 takes a free one.
  int port = 8080;
  Permissions permissions{};
  /// The sequences that may wait, beyond those that the engine runs together.
  int max_queue = 256;
  /// The seconds that a client has to send a request, and to keep its response waiting.
  int client_timeout = 30;
};

/// Loads the model, and answers until SIGINT or SIGTERM. Then it finishes the requests under way,
/// unless a second signal ends the process. `log` is called by one thread at a time.
void serve(const ServerOptions& options, ModelSettings model, const Log& log);

}  // namespace flashmoon::server
