#include "llm/context.h"

#include <algorithm>

#include "core/message.h"
#include "core/stopwatch.h"
#include "gpu/waiting.h"
#include "ops/check.h"
#include "os/threads.h"

namespace flashmoon::llm {
namespace {

constexpr int64_t kCapacityStep = 256;
constexpr double kMaxQueueDepth = 64;

std::optional<Operand> all_but(std::span<const Token> suppressed, const Network& network) {
  if (suppressed.empty()) return std::nullopt;
  Tensor allowed(DType::boolean, {network.config.vocabulary});
  const std::span<bool> flags = allowed.values<bool>();
  std::ranges::fill(flags, true);
  for (const Token token : suppressed) flags[token] = false;
  return network.backend->upload(allowed);
}

}  // namespace

Context::Context(const Network& network, const SequenceOptions& options,
                 std::span<const Token> suppressed)
    : network_(network),
      backend_(*network.backend),
      kv_(options.kv),
      precision_(resolve_precision(network, options)),
      limit_(resolve_context(network, options)),
      logits_(alloc_rows(network, 1, network.config.vocabulary)),
      logprob_(backend_.alloc(DType::f32, {1})),
      allowed_(all_but(suppressed, network)) {}

int64_t Context::reusable(std::span<const Token> prompt) const {
  // The last token always runs, since its logits are needed.
  const int64_t common = std::ranges::mismatch(prompt, cached_).in1 - prompt.begin();
  return std::min(common, std::max<int64_t>(std::ssize(prompt) - 1, 0));
}

Async<bool> Context::start(std::span<const Token> prompt, Request request) {
  return naming_overflow(read_prompt(prompt, std::move(request)), cache_, backend_);
}

Async<Context::Choice> Context::next() { return naming_overflow(choose_token(), cache_, backend_); }

Async<bool> Context::read_prompt(std::span<const Token> prompt, Request request) {
  const int64_t length = std::ssize(prompt);
  require(length > 0, "the prompt has no tokens");
  require(length < limit_, "the prompt has ", length, " tokens, but a context of ", limit_,
          " holds at most ", limit_ - 1, " and a reply");
  check_tokens(network_.config, prompt);
  ops::check_sampling(request.sampling);

  pending_.clear();
  latest_.reset();
  cached_.resize(reusable(prompt));
  request_ = request;
  final_length_ = length + request.max_tokens - 1;
  sampler_.reset();
  if (precision_ == Precision::fast) co_await backend_.check_fast_kernels();
  co_await reserve(length);

  while (std::ssize(cached_) < length) {
    co_await os::yield_to_host();
    if (request.cancelled && request.cancelled()) co_return false;
    const int64_t begin = std::ssize(cached_);
    if (request.on_chunk) request.on_chunk(begin, length);
    const int64_t end = std::min(begin + chunk_tokens(network_, precision_), length);
    queue_chunk(prompt.subspan(begin, end - begin), end == length);
    if (end < length) co_await backend_.sync();
    cached_.insert(cached_.end(), prompt.begin() + begin, prompt.begin() + end);
  }
  co_return true;
}

Async<Context::Choice> Context::choose_token() {
  const Stopwatch step_time;
  // The first token is not kept waiting while the decode step is prepared.
  while (latest_ && pending_.size() < queue_depth() && queued_length_ < final_length_) {
    co_await reserve(queued_length_ + 1);
    queue_choice(programs().decoding(), queued_length_ + 1);
  }
  require(!pending_.empty(), "no token was asked for");
  const Pending step = std::move(pending_.front());
  pending_.pop_front();
  Choice choice;
  choice.token = (co_await step.token()).values<Token>()[0];
  if (step.logprob) choice.logprob = (co_await step.logprob()).values<float>()[0];
  if (choice.token < 0) throw ops::NonFiniteLogits();
  if (latest_) {
    cached_.push_back(*latest_);
    ++decoded_;
    decode_seconds_ += step_time.seconds();
  }
  latest_ = choice.token;
  co_return choice;
}

/// The steps in flight. Running ahead only wastes work where the host does the work itself. Where
/// reading back is slow, the queue also holds what the GPU gets through in a few readbacks.
std::size_t Context::queue_depth() const {
  const std::optional<gpu::Device> device = backend_.device();
  if (!device) return 1;
  const double least = device->info().kind == gpu::AdapterKind::software ? 1 : 3;
  const double per_second =
      decode_seconds_ > 0 ? static_cast<double>(decoded_) / decode_seconds_ : 0;
  return static_cast<std::size_t>(
      std::min(least + 4 * gpu::readback_seconds(*device) * per_second, kMaxQueueDepth));
}

Async<> Context::reserve(int64_t positions) {
  if (positions <= capacity_) co_return;
  const int64_t wanted =
      std::min(round_up(std::max(positions + 1, capacity_ * 3 / 2), kCapacityStep), limit_);
  // The programs are bound to the old cache, and would keep it alive.
  programs_.reset();
  sampler_.reset();
  // Should growing fail halfway, the next call evens the layers out.
  capacity_ = 0;
  co_await grow(cache_, network_, kv_, wanted);
  capacity_ = wanted;
}

Programs& Context::programs() {
  return programs_ ? *programs_ : programs_.emplace(network_, cache_, logits_, precision_);
}

const Program& Context::sampler() {
  if (!sampler_) {
    ops::Sample sample{cache_.tokens, Operand(logits_.data, logits_.dtype, {logits_.shape[1]}),
                       request_.sampling, cache_.length};
    if (request_.logprobs) sample.logprob = logprob_;
    sample.allowed = allowed_;
    sampler_ = backend_.compile({{"sampling", sample}});
  }
  return *sampler_;
}

void Context::set_length(int64_t length) {
  const auto narrow_length = static_cast<std::int32_t>(length);
  backend_.write(cache_.length, {&narrow_length, {1}});
}

void Context::queue_chunk(std::span<const Token> tokens, bool is_last) {
  const int64_t begin = std::ssize(cached_);
  const int64_t count = std::ssize(tokens);
  const int64_t rows =
      programs().rows_for(count, std::min(capacity_ - begin, chunk_tokens(network_, precision_)));
  // No token attends to the padding, whose keys and values the next tokens overwrite.
  std::vector<Token> padded(tokens.begin(), tokens.end());
  padded.resize(rows, tokens.back());
  backend_.write(cache_.tokens.slice(0, begin, begin + rows), {padded.data(), {rows}});
  if (count == 1 && is_last) return queue_choice(programs().decoding(), begin + 1);

  set_length(begin + rows);
  backend_.run({&programs().caching(rows)});
  if (is_last) queue_choice(programs().finishing(count), begin + count);
}

void Context::queue_choice(const Program& to_logits, int64_t length) {
  set_length(length);
  queued_length_ = length;
  backend_.run({&to_logits, &sampler()});
  pending_.push_back({backend_.start_read(cache_.tokens.slice(0, length, length + 1)),
                      request_.logprobs ? backend_.start_read(logprob_) : nullptr});
}

}  // namespace flashmoon::llm
