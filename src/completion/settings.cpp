#include "completion/settings.h"

#include <charconv>

#include "completion/random.h"
#include "llm/sampling_choices.h"

namespace flashmoon::completion {
namespace {

constexpr std::size_t kMaxStops = 32;
constexpr std::size_t kMaxStopBytes = 256;
constexpr std::int64_t kTextTokensByDefault = 16;

/// OpenAI's, and other servers' ways to ask for a grammar. Ignoring one would give a reply that
/// looks right and is not.
constexpr std::pair<const char*, const char*> kUnsupported[] = {
    {"audio", "audio"},
    {"web_search_options", "searching the web"},
    {"suffix", "filling in the middle"},
    {"functions", "this older form of `tools`"},
    {"function_call", "this older form of `tool_choice`"},
    {"grammar", "a grammar other than `response_format`"},
    {"json_schema", "a schema outside `response_format`"},
    {"guided_json", "a schema outside `response_format`"},
    {"guided_regex", "a grammar other than `response_format`"},
    {"guided_choice", "a grammar other than `response_format`"},
    {"guided_grammar", "a grammar other than `response_format`"},
    {"structured_outputs", "a grammar other than `response_format`"},
};

void refuse_unsupported(const Field& request, std::int64_t choices) {
  for (const auto& [name, what] : kUnsupported) {
    const Json& value = request[name].json();
    const bool is_empty = value.is_string() ? request[name].text().empty() : value.empty();
    if (!is_empty) request[name].lacks_support_for(what);
  }
  for (const Field& modality : request["modalities"].items()) modality.one_of({"text"});
  if (request["best_of"].whole(1, INT32_MAX).value_or(1) > choices) {
    request["best_of"].lacks_support_for("choosing among more replies than `n`");
  }
}

std::uint64_t read_seed(const Field& seed) {
  if (seed.json().is_number_integer()) return seed.json().get<std::uint64_t>();
  return seed ? static_cast<std::uint64_t>(seed.whole(INT32_MIN, UINT32_MAX).value())
              : random_bits();
}

Sampling read_sampling(const Field& request, const Sampling& model_defaults) {
  llm::SamplingChoices choices{
      .temperature = request["temperature"].number(0, 100),
      .top_p = request["top_p"].number(0, 1),
      .min_p = request["min_p"].number(0, 1),
      .repetition_penalty = request["repetition_penalty"].number(0.01, 100),
      .presence_penalty = request["presence_penalty"].number(-2, 2),
      .frequency_penalty = request["frequency_penalty"].number(-2, 2),
      .seed = read_seed(request["seed"])};
  // To other servers, -1 keeps all tokens, and a `top_p` of 0 only the likeliest.
  if (const auto top_k = request["top_k"].whole(-1, INT32_MAX)) {
    choices.top_k = std::max(static_cast<int>(*top_k), 0);
  }
  if (choices.top_p == 0) std::tie(choices.top_p, choices.top_k) = std::tuple(1.0, 1);
  return choices.over(model_defaults);
}

std::vector<std::string> read_stops(const Field& stop) {
  std::vector<std::string> stops;
  for (const Field& each : stop.json().is_string() ? std::vector{stop} : stop.items(kMaxStops)) {
    if (each.text().size() > kMaxStopBytes)
      each.must_be(concat("at most ", kMaxStopBytes, " bytes"));
    if (!each.text().empty()) stops.push_back(each.text());
  }
  return stops;
}

std::map<Token, float> read_biases(const Field& biases, std::int64_t vocabulary) {
  std::map<Token, float> read;
  if (!biases) return read;
  if (std::ssize(biases.object()) > ops::kMaxBiases) {
    biases.refuse(
        concat("it has ", biases.json().size(), " tokens, but the limit is ", ops::kMaxBiases));
  }
  for (const auto& item : biases.object().items()) {
    const std::string& key = item.key();
    Token token = -1;
    const char* end = std::from_chars(key.data(), key.data() + key.size(), token).ptr;
    if (end != key.data() + key.size() || token < 0 || token >= vocabulary) {
      biases[key].refuse(concat("a key must be a token's id, from 0 to ", vocabulary - 1));
    }
    read[token] = static_cast<float>(biases[key].number(-100, 100).value_or(0));
  }
  return read;
}

void read_logprobs(Endpoint endpoint, const Field& request, GenerateOptions& options) {
  const Field count = request[endpoint == Endpoint::chat ? "top_logprobs" : "logprobs"];
  options.top_logprobs = static_cast<int>(count.whole(0, ops::kMaxAlternatives).value_or(0));
  options.logprobs = endpoint == Endpoint::chat ? request["logprobs"].flag().value_or(false)
                                                : static_cast<bool>(count);
  if (options.top_logprobs > 0 && !options.logprobs) count.refuse("it needs `logprobs` to be true");
}

}  // namespace

Settings read_settings(Endpoint endpoint, const Field& request, const Sampling& model_defaults,
                       std::int64_t vocabulary) {
  Settings settings{
      .generate = {.sampling = read_sampling(request, model_defaults),
                   .max_tokens = request["max_tokens"].whole(1, INT32_MAX),
                   .stop = read_stops(request["stop"]),
                   .logit_bias = read_biases(request["logit_bias"], vocabulary)},
      .choices_per_prompt = request["n"].whole(1, kMaxChoices).value_or(1),
      .ignores_end = request["ignore_eos"].flag().value_or(false),
      .is_streamed = request["stream"].flag().value_or(false),
      .streams_usage = request["stream_options"]["include_usage"].flag().value_or(false)};
  std::optional<std::int64_t>& max_tokens = settings.generate.max_tokens;
  if (const auto newer = request["max_completion_tokens"].whole(1, INT32_MAX)) max_tokens = newer;
  if (endpoint == Endpoint::text && !max_tokens) max_tokens = kTextTokensByDefault;
  read_logprobs(endpoint, request, settings.generate);
  refuse_unsupported(request, settings.choices_per_prompt);
  return settings;
}

}  // namespace flashmoon::completion
