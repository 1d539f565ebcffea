#include "llm/generation_defaults.h"

#include <algorithm>
#include <set>

#include "llm/fields.h"
#include "ops/sampling.h"

namespace flashmoon::llm {
namespace {

/// A setting of transformers' `generate`. A null, a false and an empty list change nothing.
struct Option {
  const char* key;
  /// A number that changes nothing either.
  std::optional<double> neutral{};

  bool is_set_in(const Fields& fields) const {
    const io::Json& value = fields.raw(key);
    return !value.empty() && value != false && !(neutral && value == *neutral);
  }
};

constexpr Option kFollowed[] = {{"do_sample"},       {"temperature", 1}, {"top_k", 50},
                                {"top_p", 1},        {"bad_words_ids"},  {"repetition_penalty", 1},
                                {"suppress_tokens"}, {"max_new_tokens"}, {"min_p", 0}};

constexpr Option kIgnored[] = {{"begin_suppress_tokens"},
                               {"constraints"},
                               {"dola_layers"},
                               {"encoder_no_repeat_ngram_size", 0},
                               {"encoder_repetition_penalty", 1},
                               {"epsilon_cutoff", 0},
                               {"eta_cutoff", 0},
                               {"exponential_decay_length_penalty"},
                               {"force_words_ids"},
                               {"forced_bos_token_id"},
                               {"forced_eos_token_id"},
                               {"frequency_penalty", 0},
                               {"guidance_scale", 1},
                               {"max_time"},
                               {"min_length", 0},
                               {"min_new_tokens", 0},
                               {"no_repeat_ngram_size", 0},
                               {"num_beams", 1},
                               {"penalty_alpha", 0},
                               {"presence_penalty", 0},
                               {"sequence_bias"},
                               {"stop_strings"},
                               {"token_healing"},
                               {"top_h"},
                               {"typical_p", 1},
                               {"watermarking_config"}};

// Older versions of transformers wrote their default of 20 into every config.
constexpr Option kMaxLength{"max_length", 20};

/// An id that no token has, such as -1, is allowed: it is never generated.
Token token_in(const Fields& fields, const char* key, const io::Json& id) {
  fields.expect(Fields::is_whole_in(id, {INT32_MIN, INT32_MAX}), key, "token ids");
  return id.get<Token>();
}

std::vector<Token> tokens_in(const Fields& fields, const char* key) {
  std::vector<Token> tokens;
  for (const io::Json& id : fields.list(key)) tokens.push_back(token_in(fields, key, id));
  return tokens;
}

Sampling read_sampling(const Fields& fields) {
  const bool samples = fields.flag("do_sample", false);
  // Configs that were written for vLLM switch top-k off with -1.
  const int64_t top_k = fields.integer("top_k", {-1, INT32_MAX}, samples ? 50 : 0);
  const Sampling sampling{.temperature = samples ? fields.number("temperature", 1) : 0,
                          .top_k = static_cast<int>(std::max<int64_t>(top_k, 0)),
                          .top_p = std::min(fields.number("top_p", 1), 1.0),
                          .repetition_penalty = fields.number("repetition_penalty", 1),
                          .min_p = fields.number("min_p", 0)};
  try {
    ops::check_sampling(sampling);
  } catch (const Error& error) {
    fail(fields.source(), ": ", error.what());
  }
  return sampling;
}

std::vector<Token> read_suppressed(const Fields& fields, int64_t vocabulary, const Warn& warn) {
  const std::vector<Token> listed = tokens_in(fields, "suppress_tokens");
  std::set<Token> suppressed(listed.begin(), listed.end());
  const std::vector<Token> ends = tokens_in(fields, "eos_token_id");
  const std::set<Token> never_bad(ends.begin(), ends.end());
  bool has_other_words = false;
  for (const io::Json& word : fields.list("bad_words_ids")) {
    has_other_words |= !word.is_array() || word.size() > 1;
    if (!word.is_array() || word.size() != 1) continue;
    const Token token = token_in(fields, "bad_words_ids", word[0]);
    if (!never_bad.contains(token)) suppressed.insert(token);
  }
  if (has_other_words) {
    warn(concat(fields.source(), ": bad_words_ids other than lists of one token are ignored"));
  }
  std::erase_if(suppressed, [&](Token token) { return token < 0 || token >= vocabulary; });
  require(std::ssize(suppressed) < vocabulary, fields.source(), " suppresses all ", vocabulary,
          " tokens");
  return {suppressed.begin(), suppressed.end()};
}

void warn_of_ignored(const Fields& fields, int64_t max_context, const Warn& warn) {
  const auto ignore = [&](const Option& option) {
    if (!option.is_set_in(fields)) return;
    warn(concat(fields.source(), ": ", option.key, " is not supported, and is ignored"));
  };
  std::ranges::for_each(kIgnored, ignore);
  if (!fields.has("max_new_tokens") && fields.raw(kMaxLength.key) < max_context) ignore(kMaxLength);
}

void warn_of_overruled(const Fields& model, const Fields& generation, const Warn& warn) {
  const auto overrule = [&](const Option& option) {
    if (!option.is_set_in(model) || generation.has(option.key)) return;
    warn(concat("config.json: ", option.key,
                " is ignored, as in transformers: it belongs in generation_config.json"));
  };
  std::ranges::for_each(kFollowed, overrule);
  std::ranges::for_each(kIgnored, overrule);
}

}  // namespace

GenerationDefaults parse_generation_defaults(const Config& config, const Fields& model,
                                             const std::optional<Fields>& generation,
                                             const Warn& warn) {
  const Fields& fields = generation ? *generation : model;
  GenerationDefaults defaults;
  defaults.sampling = read_sampling(fields);
  for (const Fields* file : {&model, &fields}) {
    for (const Token token : tokens_in(*file, "eos_token_id")) defaults.end_tokens.push_back(token);
  }
  defaults.suppressed = read_suppressed(fields, config.vocabulary, warn);
  if (const io::Json& most = fields.raw("max_new_tokens");
      Fields::is_whole_in(most, {1, int64_t{1} << 53})) {
    defaults.max_tokens = most.get<int64_t>();
  } else if (!most.is_null()) {
    warn(concat(fields.source(), ": max_new_tokens is ", io::excerpt_of(most),
                ", which is no number of tokens, and is ignored"));
  }
  warn_of_ignored(fields, config.max_context, warn);
  warn_of_overruled(model, fields, warn);
  return defaults;
}

}  // namespace flashmoon::llm
