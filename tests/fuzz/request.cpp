// The input is a request, and then two bytes: its endpoint, and the tiny model that takes it. One
// that is accepted must also run, and its chunks must add up to its response.
#include <array>
#include <map>

#include "completion/completion.h"
#include "completion/json.h"
#include "support.h"

namespace flashmoon::fuzz {
namespace {

using completion::Json;

constexpr int kMostSteps = 24;

completion::Completer completer_of(const char* name) {
  const std::filesystem::path folder = std::filesystem::path("tests/model/golden") / name;
  return {Engine(Model(folder_files(folder), {.threads = 1}), {.max_sequences = 2}), name};
}

std::string text_in(const Json& choice, const char* holder) {
  if (choice.contains("text")) return choice["text"];
  const Json content = choice[holder].value("content", Json());
  return content.is_null() ? "" : content;
}

void run_briefly(completion::Completion& completion) {
  std::map<int, std::string> streamed;
  for (int step = 0; step < kMostSteps && !completion.has_ended(); ++step) {
    for (const std::string& text : completion.advance().get()) {
      check(text.find('\n') == std::string::npos, "a chunk has several lines");
      const Json chunk = Json::parse(text);
      for (const Json& choice : chunk["choices"])
        streamed[choice["index"]] += text_in(choice, "delta");
    }
  }
  if (!completion.has_ended()) return;
  const Json response = Json::parse(completion.response());
  check(std::ssize(response["choices"]) == completion.choices(), "a choice is missing");
  for (const Json& choice : response["choices"]) {
    check(!completion.is_streamed() || streamed[choice["index"]] == text_in(choice, "message"),
          "the chunks differ from the response");
  }
}

}  // namespace

void run(std::string_view input) {
  static const std::array completers{completer_of("tools"), completer_of("gemma4")};
  const std::string_view request = take_part(input);
  const auto choice = [&](std::size_t at) { return at < input.size() ? input[at] & 1 : 0; };
  const completion::Completer& completer = completers[choice(1)];
  try {
    completion::Completion completion =
        completer.start(static_cast<completion::Endpoint>(choice(0)), request).get();
    accepted([&] { run_briefly(completion); });
  } catch (const completion::BadRequest& refusal) {
    check_message(refusal.what());
  }
  const EngineStatistics left = completer.engine().statistics();
  check(left.running + left.waiting + left.used_tokens == 0, "a request has kept its pages");
}

}  // namespace flashmoon::fuzz
