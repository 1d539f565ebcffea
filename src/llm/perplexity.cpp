#include "llm/perplexity.h"

#include <cmath>
#include <numeric>

#include "core/message.h"
#include "llm/executor.h"

namespace flashmoon::llm {
namespace {

/// The summed log-probabilities of all but the first token. `rows` go in each step.
Async<double> score_window(Executor& executor, const Network& network,
                           std::span<const Token> window, int64_t rows) {
  std::vector<Page> pages(ceil_div(std::ssize(window), kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  // Nothing follows the last token, so it is not run.
  const int64_t inputs = std::ssize(window) - 1;
  double sum = 0;
  for (int64_t first = 0; first < inputs; first += rows) {
    Batch::Entry entry = lone_entry(network.config, pages, {first, std::min(first + rows, inputs)},
                                    std::ssize(window));
    entry.rule = ops::SampleRule{.is_given = 1};
    if (first == 0) entry.new_tokens.assign(window.begin(), window.end());
    const Batch batch{Batch::Kind::writing, {entry}};
    co_await executor.begin(batch);
    const PendingChoices pending = executor.end(batch);
    const std::vector<Chosen> choices = co_await pending();
    for (const Chosen& chosen : choices) {
      if (chosen.token < 0) throw co_await explain_non_finite(executor.cache(), network, entry);
      sum += chosen.logprob;
    }
  }
  co_return sum;
}

}  // namespace

Async<Perplexity> perplexity(const Network& network, std::span<const Token> tokens,
                             SequenceOptions options, std::function<void(int64_t)> on_window) {
  const int64_t count = std::ssize(tokens);
  require(count >= 2, "perplexity needs at least 2 tokens, but the text has ", count);
  check_tokens(network.config, tokens);
  const Sizing sizing = size_for_check(network, options, kPerplexityWindow);
  Executor executor(network, sizing);
  double sum = 0;
  for (int64_t first = 0; first < count; first += kPerplexityWindow) {
    const int64_t end = std::min(first + kPerplexityWindow, count);
    sum += co_await score_window(executor, network, tokens.subspan(first, end - first),
                                 sizing.write_rows);
    if (on_window) on_window(end);
  }
  const int64_t scored = count - ceil_div(count, kPerplexityWindow);
  co_return Perplexity{std::exp(-sum / static_cast<double>(scored)), scored};
}

}  // namespace flashmoon::llm
