#include "llm/perplexity.h"

#include <cmath>

#include "core/message.h"
#include "llm/cache.h"

namespace flashmoon::llm {
namespace {

// A whole window's logits would take 300 MB for Qwen3.
constexpr int64_t kLogitsAtOnce = 12 << 20;

/// The greedy token's log-probability gives all the others'.
double log_probability(std::span<const float> logits, Token token) {
  Token best = 0;
  float of_best = 0;
  ops::run(ops::Sample{.tokens = {&best, {1}},
                       .logits = {logits.data(), {std::ssize(logits)}},
                       .logprob = Operand(&of_best, {1})});
  return double{of_best} + logits[token] - logits[best];
}

/// The summed log-probabilities of `targets`, each after the same row of `states`.
Async<double> score_states(const Network& network, const Operand& states,
                           std::span<const Token> targets, Precision precision) {
  const Backend& backend = *network.backend;
  const int64_t vocabulary = network.config.vocabulary;
  const int64_t step = std::min(kLogitsAtOnce / vocabulary, states.shape[0]);
  const Operand room = alloc_rows(network, step, vocabulary);
  double sum = 0;
  for (int64_t first = 0; first < states.shape[0]; first += step) {
    const int64_t count = std::min(step, states.shape[0] - first);
    const Operand logits = room.slice(0, 0, count);
    const Program head = backend.compile(
        {head_step(network, states.slice(0, first, first + count), logits, precision)});
    backend.run({&head});
    const PendingRead read = backend.start_read(logits);
    const Tensor values = co_await read();
    for (int64_t row = 0; row < count; ++row) {
      sum += log_probability(values.values<float>().subspan(row * vocabulary, vocabulary),
                             targets[first + row]);
    }
  }
  co_return sum;
}

Async<double> score_window(const Network& network, const Cache& cache,
                           std::span<const Token> window, Precision precision) {
  const Backend& backend = *network.backend;
  backend.write(cache.tokens.slice(0, 0, std::ssize(window)),
                {window.data(), {std::ssize(window)}});
  // Nothing follows the last token, so it is not run.
  const int64_t inputs = std::ssize(window) - 1;
  double sum = 0;
  const int64_t chunk = chunk_tokens(network, precision);
  for (int64_t first = 0; first < inputs; first += chunk) {
    const int64_t count = std::min(chunk, inputs - first);
    const auto length = static_cast<std::int32_t>(first + count);
    backend.write(cache.length, {&length, {1}});
    const Activations activations(network, count);
    const Program layers = backend.compile(layer_steps(network, cache, activations, precision));
    backend.run({&layers});
    sum += co_await score_states(network, activations.x, window.subspan(first + 1), precision);
  }
  co_return sum;
}

}  // namespace

Async<Perplexity> perplexity(const Network& network, std::span<const Token> tokens,
                             SequenceOptions options, std::function<void(int64_t)> on_window) {
  const int64_t count = std::ssize(tokens);
  require(count >= 2, "perplexity needs at least 2 tokens, but the text has ", count);
  check_tokens(network.config, tokens);
  const Precision precision = resolve_precision(network, options);
  Cache cache;
  co_await grow(cache, network, options.kv, kPerplexityWindow);
  double sum = 0;
  for (int64_t first = 0; first < count; first += kPerplexityWindow) {
    const int64_t end = std::min(first + kPerplexityWindow, count);
    sum += co_await naming_overflow(
        score_window(network, cache, tokens.subspan(first, end - first), precision), cache,
        *network.backend);
    if (on_window) on_window(end);
  }
  const int64_t scored = count - ceil_div(count, kPerplexityWindow);
  co_return Perplexity{std::exp(-sum / static_cast<double>(scored)), scored};
}

}  // namespace flashmoon::llm
