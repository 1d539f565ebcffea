#include "request_fields.h"

namespace flashmoon::cli {

completion::Json request_fields(const ReplyArguments& arguments) {
  completion::Json fields = completion::Json::object();
  const auto add = [&](const char* name, const auto& value) {
    if (value) fields[name] = *value;
  };
  const llm::SamplingChoices& sampling = arguments.sampling;
  add("temperature", sampling.temperature);
  add("top_k", sampling.top_k);
  add("top_p", sampling.top_p);
  add("min_p", sampling.min_p);
  add("repetition_penalty", sampling.repetition_penalty);
  add("presence_penalty", sampling.presence_penalty);
  add("frequency_penalty", sampling.frequency_penalty);
  add("seed", sampling.seed);
  add("max_tokens", arguments.max_tokens);
  for (const auto& [token, bias] : arguments.logit_bias) {
    fields["logit_bias"][std::to_string(token)] = bias;
  }
  if (!arguments.stop.empty()) fields["stop"] = arguments.stop;
  // As a default, this gives way to either of a request's ways to switch thinking.
  if (arguments.thinking) fields["reasoning_effort"] = *arguments.thinking ? "medium" : "none";
  return fields;
}

}  // namespace flashmoon::cli
