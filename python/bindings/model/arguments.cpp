#include "arguments.h"

#include <limits>

#include "completion/random.h"
#include "core/precision.h"
#include "io/diagnosis.h"
#include "llm/sampling_choices.h"

namespace flashmoon::python {
namespace {

std::string described(std::string_view name, nb::handle value) {
  return concat(name, " is ", io::excerpt(nb::repr(value).c_str()));
}

[[noreturn]] void must_be(std::string_view name, nb::handle value, std::string_view wanted) {
  throw nb::type_error(concat(described(name, value), ", but must be ", wanted).c_str());
}

template <class Number>
Number read_number(std::string_view name, nb::handle value) {
  if (Number converted{}; nb::try_cast(value, converted)) return converted;
  if constexpr (std::integral<Number>) {
    require(!nb::isinstance<nb::int_>(value), described(name, value), ", outside ",
            std::numeric_limits<Number>::min(), "..", std::numeric_limits<Number>::max());
  }
  must_be(name, value, std::integral<Number> ? "an integer" : "a number");
}

/// Bytes and dicts can be iterated over too, but are never meant as lists.
nb::list read_list(std::string_view name, nb::handle value, std::string_view wanted) {
  if (!nb::isinstance<nb::iterable>(value) || nb::isinstance<nb::str>(value) ||
      nb::isinstance<nb::bytes>(value) || nb::isinstance<nb::dict>(value)) {
    must_be(name, value, wanted);
  }
  return nb::list(value);
}

/// Keyword arguments, where None asks for the default.
struct Keywords {
  const nb::dict& given;

  nb::object operator[](const char* name) const { return given.get(name, nb::none()); }

  template <class Number>
  std::optional<Number> number(const char* name) const {
    const nb::object value = (*this)[name];
    return value.is_none() ? std::nullopt : std::optional(read_number<Number>(name, value));
  }

  template <class Choice>
  Choice choice(const char* name,
                std::initializer_list<std::pair<std::string_view, Choice>> choices) const {
    const std::string word = read_string(name, (*this)[name]);
    std::string words;
    for (const auto& [own, choice] : choices) {
      if (own == word) return choice;
      words += concat(words.empty() ? "" : ", ", own);
    }
    fail(described(name, (*this)[name]), ", but must be one of ", words);
  }
};

std::vector<std::string> read_stops(nb::handle stop) {
  if (stop.is_none()) return {};
  if (nb::isinstance<nb::str>(stop)) return {read_string("stop", stop)};
  std::vector<std::string> stops;
  for (const nb::handle each : read_list("stop", stop, "a string or a list of them")) {
    stops.push_back(read_string("a stop", each));
  }
  return stops;
}

std::map<Token, float> read_biases(nb::handle given) {
  std::map<Token, float> biases;
  if (given.is_none()) return biases;
  if (!nb::hasattr(given, "items")) must_be("logit_bias", given, "a dict");
  for (const nb::handle item : given.attr("items")()) {
    biases[read_number<Token>("a key of logit_bias", item[0])] =
        static_cast<float>(read_number<double>("a value of logit_bias", item[1]));
  }
  return biases;
}

}  // namespace

std::string read_string(std::string_view name, nb::handle value) {
  if (!nb::isinstance<nb::str>(value)) must_be(name, value, "a string");
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<std::size_t>(size)};
}

std::vector<Token> read_tokens(std::string_view name, nb::handle value) {
  const std::string item = concat("an item of ", name);
  std::vector<Token> tokens;
  for (const nb::handle id : read_list(name, value, "a list of token ids")) {
    tokens.push_back(read_number<Token>(item, id));
  }
  return tokens;
}

std::vector<ChatMessage> read_messages(nb::handle value) {
  std::vector<ChatMessage> messages;
  for (const nb::handle message : read_list("messages", value, "a list")) {
    const std::string name = concat("messages[", messages.size(), "]");
    if (!nb::isinstance<nb::dict>(message)) must_be(name, message, "a dict");
    const auto fields = nb::borrow<nb::dict>(message);
    messages.push_back({read_string(name + "['role']", Keywords{fields}["role"]),
                        read_string(name + "['content']", Keywords{fields}["content"])});
  }
  return messages;
}

LoadOptions read_load_options(const nb::dict& given) {
  using enum DType;
  using enum Speculation;
  const Keywords keywords{given};
  LoadOptions options{.device = read_string("device", keywords["device"]),
                      .threads = keywords.number<int>("threads").value_or(0)};
  if (!keywords["weights"].is_none()) {
    options.weights = keywords.choice<DType>("weights", {{"q8", q8}, {"q4", q4}});
  }
  EngineOptions& engine = options.engine;
  engine.kv = keywords.choice<DType>("kv", {{"f16", f16}, {"f32", f32}, {"q8", q8}});
  engine.context = keywords.number<std::int64_t>("context").value_or(0);
  engine.precision = precision_named(read_string("precision", keywords["precision"]));
  engine.speculate =
      keywords.choice<Speculation>("speculate", {{"auto", automatic}, {"on", on}, {"off", off}});
  engine.cache_tokens = keywords.number<std::int64_t>("cache_tokens").value_or(0);
  engine.max_sequences = keywords.number<int>("max_sequences").value_or(engine.max_sequences);
  return options;
}

GenerateOptions read_generate_options(const nb::dict& given, Sampling defaults) {
  const Keywords keywords{given};
  const llm::SamplingChoices choices{
      .temperature = keywords.number<double>("temperature"),
      .top_k = keywords.number<int>("top_k"),
      .top_p = keywords.number<double>("top_p"),
      .min_p = keywords.number<double>("min_p"),
      .repetition_penalty = keywords.number<double>("repetition_penalty"),
      .presence_penalty = keywords.number<double>("presence_penalty"),
      .frequency_penalty = keywords.number<double>("frequency_penalty"),
      .seed = keywords.number<std::uint64_t>("seed")};
  defaults.seed = completion::random_bits();
  return {.sampling = choices.over(defaults),
          .max_tokens = keywords.number<std::int64_t>("max_tokens"),
          .stop = read_stops(keywords["stop"]),
          .logprobs = static_cast<bool>(nb::bool_(keywords["logprobs"])),
          .logit_bias = read_biases(keywords["logit_bias"]),
          .top_logprobs = keywords.number<int>("top_logprobs").value_or(0)};
}

}  // namespace flashmoon::python
