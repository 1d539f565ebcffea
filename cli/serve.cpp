// flashmoon serve
#include "hub/model_name.h"
#include "model_arguments.h"
#include "os/os.h"
#include "request_fields.h"
#include "server/server.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

/// Clients learn no folder of this machine, nor a URL's signature.
std::string public_name(const std::string& model) {
  std::error_code error;
  if (const auto path = CLI::to_path(model); std::filesystem::exists(path, error)) {
    const std::filesystem::path full = std::filesystem::absolute(path).lexically_normal();
    return os::display((full.has_filename() ? full : full.parent_path()).filename());
  }
  if (const auto name = hub::parse_model_name(model)) return to_string(*name);
  const std::optional<hub::GgufUrl> url = hub::parse_gguf_url(model);
  return url ? url->file : model;
}

struct ServeArguments {
  ReplyArguments reply;
  EngineOptions engine;
  server::ServerOptions server;

  void add_to(CLI::App& command) {
    reply.add_to(command);
    // These are for each request to say.
    for (const char* name : {"--system", "--stop", "--logit-bias"}) {
      command.remove_option(command.get_option(name));
    }
    const auto add = [&](const char* name, auto& value, const char* help) {
      return command.add_option(name, value, help)->group("Serving");
    };
    const auto add_list = [&](const char* name, std::vector<std::string>& list,
                              const std::string& help) {
      return command.add_option(name, help)
          ->group("Serving")
          ->take_all()
          ->each([&list](const std::string& text) { list.push_back(text); });
    };
    add("--host", server.host, "The address to listen on; 0.0.0.0 is all of this machine's")
        ->capture_default_str();
    add("--port", server.port, "0 takes a free one")
        ->check(between(0, 65535))
        ->capture_default_str();
    command
        .add_option_function<std::string>(
            "--api-key", [this](const std::string& key) { server.permissions.api_key = key; },
            "What clients must send as their bearer token")
        ->group("Serving")
        ->envname("FLASHMOON_API_KEY");
    add_list("--allow-origin", server.permissions.origins,
             "Let pages from this origin call, or from any with *; may be repeated")
        ->type_name("ORIGIN");
    add_list("--allow-host", server.permissions.hosts,
             "On loopback, also answer to this name, as a proxy may send it; may be repeated")
        ->type_name("NAME");
    add("--max-sequences", engine.max_sequences, "The most replies to run together")
        ->check(between(1, 64))
        ->capture_default_str();
    add("--max-queue", server.max_queue, "The most replies that wait beyond those")
        ->check(between(0, 4096))
        ->capture_default_str();
    add("--cache-tokens", engine.cache_tokens,
        "The tokens that all replies' caches hold together (default: suits the memory at hand)")
        ->check(between(1, INT32_MAX));
    add("--client-timeout", server.client_timeout,
        "The seconds that a client has to send a request, or may keep a response waiting")
        ->check(between(1, 86400))
        ->capture_default_str();
  }

  server::ModelSettings model() const {
    const auto load = [this] {
      llm::CheckedModel loaded = reply.model.load_checked();
      reply.model.announce(loaded);
      return loaded;
    };
    const SequenceOptions& each = reply.sequence;
    return {public_name(reply.model.model),
            load,
            {each.kv, each.context, each.precision, each.speculate, engine.cache_tokens,
             engine.max_sequences},
            completion::text_of(request_fields(reply))};
  }
};

}  // namespace

void add_serve(CLI::App& app) {
  const auto arguments = std::make_shared<ServeArguments>();
  CLI::App& command = *app.add_subcommand("serve", "Answer OpenAI's API over HTTP");
  command.footer("Sampling, --max-tokens and --think apply where a request does not say.");
  arguments->add_to(command);
  command.add_option("MODEL", arguments->reply.model.model, "The same as --model")
      ->excludes("--model");
  command.callback([arguments] {
    arguments->reply.sampling.over({});  // Refuses a bad value before the model loads.
    server::serve(arguments->server, arguments->model(), note);
  });
}

}  // namespace flashmoon::cli
