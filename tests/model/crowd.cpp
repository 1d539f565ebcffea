#include "crowd.h"

#include <list>
#include <random>
#include <thread>

namespace flashmoon::test {
namespace {

constexpr int64_t kContext = 256;

class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}

  int below(int end) { return static_cast<int>(engine_() % end); }

  /// Of few kinds, so that pairs repeat and are drafted from.
  std::vector<Token> after(std::vector<Token> text, int count) {
    for (int index = 0; index < count; ++index) text.push_back(below(6));
    return text;
  }

  GenerateOptions options(int longest_reply) {
    GenerateOptions options = greedy(1 + below(longest_reply));
    if (below(2) == 0) {
      options.sampling = {
          .temperature = 0.8, .top_k = 40 * below(2), .seed = engine_(), .min_p = 0.02 * below(2)};
    }
    if (below(4) == 0) {
      options.sampling = {
          .repetition_penalty = 1.2, .presence_penalty = 0.3, .frequency_penalty = 0.1};
    }
    if (below(2) == 0) options.logit_bias = {{below(3), 9}, {3 + below(3), 9}};
    return options;
  }

 private:
  std::mt19937 engine_;
};

bool may_follow(std::span<const Token> reply, Token next) {
  return (next + (reply.empty() ? 0 : reply.back())) % 3 != 0;
}

void constrain(std::span<const Token> reply, std::span<std::uint32_t> mask) {
  for (Token token = 0; token < 32 * std::ssize(mask); ++token) {
    if (!may_follow(reply, token)) mask[token / 32] &= ~(1U << token % 32);
  }
}

void expect_idle(const EngineStatistics& statistics) {
  EXPECT_EQ(statistics.running + statistics.waiting, 0);
  EXPECT_EQ(statistics.used_tokens, 0);
  EXPECT_LE(statistics.kept_tokens, statistics.cache_tokens);
}

bool is_a_fault(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const OutOfMemory&) {
    return true;
  } catch (const DeviceLost&) {
    return true;
  }
}

}  // namespace

Crowd::Crowd(const Model& model, int seed, CrowdSize size)
    : options_{DType::f32,
               kContext,
               Precision::exact,
               static_cast<Speculation>(seed % 2),
               kContext + 64 * (1 + seed % 3),
               4},
      end_tokens_(llm::Access::state(model).defaults.end_tokens) {
  Dice dice(seed);
  const std::vector<Token> trunk = dice.after({}, 150);
  for (int index = 0; index < size.visitors; ++index) {
    // A new text, or the start of the trunk or of an earlier prompt and its reply.
    std::vector<Token> text = dice.below(4) == 0 ? std::vector<Token>() : trunk;
    if (index > 0 && dice.below(3) == 0) {
      const Visitor& earlier = visitors_[dice.below(index)];
      text = earlier.request.prompt;
      text.insert(text.end(), earlier.alone.ids.begin(), earlier.alone.ids.end());
    }
    const int cut = dice.below(3) == 0 ? 64 * dice.below(4) : dice.below(200);
    text.resize(std::min<std::size_t>(text.size(), cut));
    const int added = dice.below(2) * dice.below(50) + (text.empty() ? 1 : 0);
    Visitor visitor{{dice.after(text, added), dice.options(size.longest_reply)},
                    dice.below(size.visitors * size.longest_reply / 8)};
    if (dice.below(5) == 0) visitor.patience = dice.below(size.longest_reply);
    visitor.is_constrained = index % 4 == 1;
    visitor.alone = reply_alone(model, visitor);
    visitors_.push_back(visitor);
  }
}

llm::Job Crowd::job_of(const Visitor& visitor) const {
  const auto& [prompt, options] = visitor.request;
  llm::Job job{prompt, options.sampling.value(), options.max_tokens.value(), end_tokens_};
  for (const auto& [token, bias] : options.logit_bias) job.biases.push_back({token, bias});
  if (visitor.is_constrained) job.constraint = constrain;
  return job;
}

Generation Crowd::reply_alone(const Model& model, const Visitor& visitor) const {
  const SequenceOptions options{DType::f32, kContext, Precision::exact, Speculation::off};
  if (!visitor.is_constrained) {
    return Sequence(model, options).generate(visitor.request.prompt, visitor.request.options);
  }
  llm::Runner runner(llm::Access::state(model).network, llm::alone(options));
  const std::vector<llm::Chosen> reply = run_alone(runner, job_of(visitor));
  const std::vector<Token> ids = ids_of(reply);
  for (std::size_t at = 0; at < ids.size(); ++at) {
    EXPECT_TRUE(may_follow(std::span(ids).first(at), ids[at])) << at;
  }
  return {ids, logprobs_of(reply), ""};
}

void Crowd::Visitor::expect(std::span<const Token> ids, std::span<const float> logprobs,
                            bool is_whole) const {
  const std::size_t count = is_whole ? alone.ids.size() : std::min(ids.size(), alone.ids.size());
  EXPECT_THAT(ids, testing::ElementsAreArray(std::span(alone.ids).first(count)));
  EXPECT_THAT(logprobs,
              testing::Pointwise(testing::FloatNear(2e-4), std::span(alone.logprobs).first(count)));
}

Outcome Crowd::visit_in_steps(const llm::Network& network) const {
  struct Visit {
    const Visitor& visitor;
    llm::Runner::Ticket ticket;
    std::vector<llm::Chosen> reply{};
  };
  llm::Runner runner(network, options_);
  const llm::Claim lasting = llm::new_claim();
  std::list<Visit> visits;
  Outcome outcome;
  for (int64_t step = 0, left = std::ssize(visitors_); left > 0; ++step) {
    if (step > 10'000) throw Error("a request starves");
    for (const Visitor& visitor : visitors_) {
      if (visitor.arrival != step) continue;
      llm::Job job = job_of(visitor);
      if (step % 3 != 0) job.claim = lasting;
      visits.push_back({visitor, runner.submit(job)});
    }
    runner.advance(runner.turn()).get();
    left -= static_cast<int64_t>(visits.remove_if([&](Visit& visit) {
      if (step - visit.visitor.arrival >= visit.visitor.patience) visit.ticket.cancel();
      const llm::Progress progress = visit.ticket.look();
      visit.reply.insert(visit.reply.end(), progress.tokens.begin(), progress.tokens.end());
      if (!progress.finish && !progress.failure) return false;
      if (progress.failure && is_a_fault(progress.failure)) ++outcome.failures;
      outcome.reused_tokens += progress.reused.value_or(0);
      outcome.accepted_tokens += progress.accepted;
      visit.visitor.expect(ids_of(visit.reply), logprobs_of(visit.reply),
                           progress.finish && progress.finish != FinishReason::cancelled);
      return true;
    }));
  }
  expect_idle(runner.statistics());
  EXPECT_EQ(runner.used_annexes(), 0);
  outcome.preemptions = runner.statistics().preemptions;
  return outcome;
}

int64_t Crowd::visit_from_threads(const Model& model, int threads) const {
  const Engine engine(model, options_);
  std::atomic<std::size_t> next = 0;
  std::atomic<int64_t> failures = 0;
  const auto visit = [&] {
    for (std::size_t index = next++; index < visitors_.size(); index = next++) {
      const Visitor& visitor = visitors_[index];
      if (visitor.is_constrained) continue;
      GenerateOptions options = visitor.request.options;
      std::string shown;
      options.on_text = [&, own = std::this_thread::get_id()](const Piece& piece) {
        EXPECT_EQ(std::this_thread::get_id(), own);
        shown += piece.text;
      };
      options.cancelled = [patience = visitor.patience]() mutable { return patience-- == 0; };
      try {
        const Generation reply = engine.generate(visitor.request.prompt, options);
        visitor.expect(reply.ids, reply.logprobs, reply.finish_reason != FinishReason::cancelled);
        EXPECT_EQ(shown, reply.text);
      } catch (const Error&) {
        if (is_a_fault(std::current_exception())) ++failures;
      }
    }
  };
  std::vector<std::thread> pool(threads);
  for (std::thread& thread : pool) thread = std::thread(visit);
  for (std::thread& thread : pool) thread.join();
  expect_idle(engine.statistics());
  return failures;
}

}  // namespace flashmoon::test
