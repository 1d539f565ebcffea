// Many requests on one engine: each gets the reply that it would get alone.
#include <future>
#include <numeric>

#include "crowd.h"
#include "llm/perplexity.h"

namespace flashmoon::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

std::vector<Token> counting(int64_t length, Token first = 0) {
  std::vector<Token> tokens(length);
  for (int64_t at = 0; at < length; ++at) tokens[at] = static_cast<Token>((first + at) % 251);
  return tokens;
}

/// The model's end token is banned.
GenerateOptions exactly(int64_t tokens) {
  GenerateOptions options = greedy(tokens);
  options.logit_bias = {{266, -100}};
  return options;
}

class Crowds : public OnBackend {};

TEST_P(Crowds, ArrivingAtAnyStepGetTheRepliesThatTheyWouldAlone) {
  const Model on_cpu(folder_files(golden("qwen3")));
  const Model tested = model();
  int64_t preemptions = 0;
  for (int seed = 1; seed <= (on_gpu() ? 1 : 20) * sweep_factor(); ++seed) {
    SCOPED_TRACE(seed);
    const Outcome outcome = Crowd(on_cpu, seed).visit_in_steps(llm::Access::state(tested).network);
    EXPECT_EQ(outcome.failures, 0);
    EXPECT_GT(outcome.reused_tokens, 200);
    EXPECT_GT(outcome.accepted_tokens, 0);
    preemptions += outcome.preemptions;
  }
  EXPECT_GT(preemptions, 0);
}

TEST_P(Crowds, OnManyThreadsDoToo) {
  const Model on_cpu(folder_files(golden("qwen3")));
  for (int seed = 1; seed <= (on_gpu() ? 1 : 6); ++seed) {
    const Crowd crowd(on_cpu, seed, {.visitors = on_gpu() ? 12 : 40});
    EXPECT_EQ(crowd.visit_from_threads(model(), 6), 0);
  }
}

TEST_P(Crowds, AConstraintThatFailsEndsOnlyItsOwnJob) {
  const Model tested = model();
  llm::Runner runner(llm::Access::state(tested).network, {DType::f32, 128, Precision::exact});
  const llm::Job free{counting(5), {}, 8};
  llm::Job failing = free;
  failing.constraint = [](std::span<const Token> reply, std::span<std::uint32_t>) {
    require(reply.size() < 3, "too complex");
  };
  llm::Runner::Ticket ticket = runner.submit(failing);
  const std::vector<Token> ids = ids_of(run_alone(runner, free));
  EXPECT_EQ(ids.size(), 8);
  const llm::Progress progress = ticket.look();
  EXPECT_THAT(ids_of(progress.tokens), testing::ElementsAreArray(ids.data(), 3));
  ASSERT_TRUE(progress.failure);
  EXPECT_ERROR(std::rethrow_exception(progress.failure), "too complex");
}

INSTANTIATE_TEST_SUITE_P(On, Crowds, testing::Values("cpu", "gpu"),
                         [](const auto& info) { return info.param; });

/// The CPU, but that one of its steps throws.
class Failing final : public llm::Backend {
 public:
  Failing(int64_t steps_before, std::exception_ptr failure)
      : Backend(1), countdown_(steps_before), failure_(std::move(failure)) {}

  bool has_struck() const { return countdown_ < 0; }

  void run(const llm::Program& program) const override {
    if (countdown_-- == 0) std::rethrow_exception(failure_);
    cpu_->run(program);
  }

  std::optional<int64_t> capacity() const override { return cpu_->capacity(); }
  ops::Operand alloc(DType dtype, const Shape& shape) const override {
    return cpu_->alloc(dtype, shape);
  }
  ops::Weight place(std::span<const llm::Matrix> matrices,
                    std::vector<llm::Transfer>& transfers) const override {
    return cpu_->place(matrices, transfers);
  }
  void write(const ops::Operand& to, const TensorView& from) const override {
    cpu_->write(to, from);
  }
  void copy(const ops::Operand& to, const ops::Operand& from) const override {
    cpu_->copy(to, from);
  }
  llm::PendingRead start_read(const ops::Operand& from) const override {
    return cpu_->start_read(from);
  }
  llm::Program compile(std::vector<llm::Step> steps, gpu::ScratchMemory& scratch) const override {
    return cpu_->compile(std::move(steps), scratch);
  }
  Async<> sync() const override { return cpu_->sync(); }

 private:
  std::shared_ptr<const llm::Backend> cpu_ = llm::cpu_backend(1);
  mutable int64_t countdown_;
  std::exception_ptr failure_;
};

TEST(CrowdsOnCpu, SurviveAFaultAtAnyStep) {
  const Model model(folder_files(golden("qwen3")));
  const Crowd crowd(model, 3, {.visitors = 10, .longest_reply = 20});
  for (const bool is_lost : {false, true}) {
    int64_t step = 0;
    for (bool has_struck = true; has_struck; ++step) {
      SCOPED_TRACE(step);
      for (const int threads : {0, 4}) {
        const auto backend =
            std::make_shared<Failing>(step, is_lost ? std::make_exception_ptr(DeviceLost("lost"))
                                                    : std::make_exception_ptr(OutOfMemory("full")));
        llm::ModelState state = llm::Access::state(model);
        state.network.backend = backend;
        const int64_t failures =
            threads > 0 ? crowd.visit_from_threads(llm::Access::make_model(state), threads)
                        : crowd.visit_in_steps(state.network).failures;
        EXPECT_LE(failures, !backend->has_struck() ? 0 : is_lost ? 10 : 1);
        if (threads == 0) has_struck = backend->has_struck();
      }
    }
    EXPECT_GT(step, 30);
  }
}

class Engines : public OnBackend {};

TEST_P(Engines, DraftsAreAcceptedAndChangeNoToken) {
  // Two tokens take turns, at random, so that drafts both hit and miss.
  GenerateOptions options{.sampling = Sampling{.temperature = 50, .seed = 3}, .max_tokens = 50};
  options.logit_bias = {{7, 1000}, {8, 920}};
  const auto reply = [&](Speculation mode) {
    return Sequence(model(), {.kv = DType::f32, .speculate = mode}).generate(counting(9), options);
  };
  const Generation plain = reply(Speculation::off);
  const Generation drafted = reply(Speculation::on);
  EXPECT_EQ(drafted.ids, plain.ids);
  EXPECT_EQ(plain.drafted_tokens, 0);
  EXPECT_GT(drafted.accepted_tokens, 10);
  EXPECT_LT(drafted.accepted_tokens, drafted.drafted_tokens);
}

TEST_P(Engines, AnEightBitCacheIsCloseToF32AndAgreesWithTheOracle) {
  const auto perplexity_on = [](const std::string& backend, DType kv) {
    const llm::Network network = network_of(folder_files(golden("qwen3")), backend);
    return llm::perplexity(network, counting(130), {kv, 0, Precision::exact}).get().value;
  };
  const double in_8_bits = perplexity_on(GetParam(), DType::q8);
  const double in_f32 = perplexity_on("reference", DType::f32);
  EXPECT_NE(in_8_bits, in_f32);
  EXPECT_NEAR(in_8_bits / in_f32, 1, 0.02);
  EXPECT_NEAR(in_8_bits / perplexity_on("reference", DType::q8), 1, 2e-3);
}

TEST_P(Engines, LogitsThatAreNotFiniteFailOneRequestAndNotItsNeighbour) {
  llm::Network network = network_of(folder_files(golden("qwen3")), GetParam());
  Tensor table = random_tensor(DType::f32, {267, 48}, 1);
  table.values<float>()[std::size_t{250} * 48] = NAN;
  network.embedding = {network.backend->upload(table)};
  const llm::Job sound{.prompt = counting(4), .max_tokens = 6};
  llm::Runner runner(network, {.kv = DType::f32});
  const std::vector<Token> expected = ids_of(run_alone(runner, sound));
  // It chooses the broken token, and then embeds it.
  llm::Runner::Ticket broken =
      runner.submit({.prompt = counting(4, 9), .max_tokens = 6, .biases = {{250, 99}}});
  EXPECT_EQ(ids_of(run_alone(runner, sound)), expected);
  const llm::Progress progress = broken.look();
  EXPECT_THAT(ids_of(progress.tokens), testing::ElementsAre(250));
  ASSERT_TRUE(progress.failure);
  EXPECT_ERROR(std::rethrow_exception(progress.failure), "NaN");
}

INSTANTIATE_TEST_SUITE_P(On, Engines, testing::Values("cpu", "gpu"),
                         [](const auto& info) { return info.param; });

class EnginesOnCpu : public testing::Test {
 protected:
  Model model{folder_files(golden("qwen3"))};
};

TEST_F(EnginesOnCpu, RequestsThatArriveTogetherReadTheirPrefixOnce) {
  const Engine engine(model);
  std::vector<Request> requests(3, {counting(600), exactly(4)});
  int64_t most_used = 0;
  for (Token last = 0; Request& request : requests) {
    request.prompt.push_back(last++);
    request.options.on_text = [&](const Piece&) {
      most_used = std::max(most_used, engine.statistics().used_tokens);
    };
  }
  const std::vector<Generation> replies = engine.generate_all(requests);
  EXPECT_EQ(replies[0].reused_tokens, 0);
  EXPECT_EQ(replies[1].reused_tokens, 576);
  EXPECT_EQ(replies[2].reused_tokens, 576);
  EXPECT_EQ(most_used, 576 + 3 * 64);
  // It is kept through another text.
  engine.generate(counting(300, 9), exactly(1));
  EXPECT_EQ(engine.generate(requests[1].prompt, exactly(1)).reused_tokens, 600);
}

TEST_F(EnginesOnCpu, ALongPromptHoldsUpNeitherAWriterNorAShortPrompt) {
  std::string events;
  const auto named = [&](char name, int64_t length, int64_t tokens) {
    Request request{counting(length, name), exactly(tokens)};
    request.options.cancelled = [&events, name, asked = 0]() mutable {
      if (name == 'a' && asked++ > 0) events += name;
      return false;
    };
    request.options.on_prompt = [&events, name](int64_t read, int64_t total) {
      if (read == total) events += static_cast<char>(std::toupper(name));
    };
    return request;
  };
  std::vector<int64_t> progress;
  std::vector requests{named('a', 3, 100), named('b', 900, 1), named('c', 30, 1)};
  requests[1].options.on_prompt = [&](int64_t read, int64_t total) {
    progress.push_back(read);
    if (read == total) events += 'B';
  };
  Engine(model, {.precision = Precision::exact, .speculate = Speculation::off})
      .generate_all(requests);
  EXPECT_LT(events.find('C'), 5U);
  EXPECT_GT(events.find('B'), 15U);
  EXPECT_GT(progress.size(), 10U);
  EXPECT_TRUE(std::ranges::is_sorted(progress));
}

TEST_F(EnginesOnCpu, ABlockedCallbackHoldsUpNoOtherThread) {
  const Engine engine(model);
  std::promise<void> is_blocked;
  std::promise<void> may_go_on;
  GenerateOptions slow = exactly(5);
  slow.on_prompt = [&](int64_t read, int64_t total) {
    if (read < total) return;
    is_blocked.set_value();
    may_go_on.get_future().wait();
  };
  auto first = std::async(std::launch::async, [&] { return engine.generate(counting(4), slow); });
  is_blocked.get_future().wait();
  const Generation second = engine.generate(counting(4), exactly(20));
  may_go_on.set_value();
  EXPECT_THAT(first.get().ids, testing::ElementsAreArray(std::span(second.ids).first(5)));
}

TEST_F(EnginesOnCpu, ChatsKeepTheirOwnPagesAndASequenceAloneTakesNoMore) {
  const Engine engine(model);
  Chat first(engine);
  Chat second(engine);
  const Reply before = first.send(std::string(200, 'a'), exactly(1));
  for (const char letter : {'b', 'c', 'd', 'e'}) {
    second.messages.clear();
    second.send(std::string(200, letter), exactly(1));
  }
  EXPECT_EQ(engine.statistics().kept_tokens, 2 * 256);
  EXPECT_GE(first.send("More", exactly(1)).reused_tokens, before.prompt_tokens - 1);
}

TEST_F(EnginesOnCpu, ReportsTheLikeliestTokensBeforeAnyBias) {
  GenerateOptions options = greedy(3);
  options.top_logprobs = 4;
  const Generation plain = Sequence(model).generate(counting(5), options);
  ASSERT_THAT(plain.top_logprobs, testing::SizeIs(3));
  const std::vector<TokenLogprob>& likeliest = plain.top_logprobs[0];
  ASSERT_THAT(likeliest, testing::SizeIs(4));
  EXPECT_EQ(likeliest[0].token, plain.ids[0]);

  options.logit_bias = {{plain.ids[0], -100}};
  const Generation biased = Sequence(model).generate(counting(5), options);
  EXPECT_EQ(biased.ids[0], likeliest[1].token);
  EXPECT_EQ(biased.logprobs[0], likeliest[1].logprob);
  EXPECT_EQ(biased.top_logprobs[0][0].token, plain.ids[0]);
}

TEST_F(EnginesOnCpu, RefusesAtOnceWhatCouldNeverRun) {
  const Engine engine(model, {.cache_tokens = 128});
  EXPECT_EQ(engine.context(), 128);
  EXPECT_ERROR(engine.generate(counting(128)), "128 tokens, but a context of 128");
  EXPECT_ERROR(engine.generate({{1}}, {.logit_bias = {{267, 1}}}), "logit_bias: token 267");
  EXPECT_ERROR(engine.generate({{1}}, {.logit_bias = {{2, NAN}}}), "token 2 has nan");
  EXPECT_ERROR(engine.generate({{1}}, {.top_logprobs = 21}), "top_logprobs is 21");
  EXPECT_ERROR(engine.generate({{1}}, {.sampling = Sampling{.min_p = 2}}), "min_p is 2");
  EXPECT_ERROR(engine.generate_all(std::vector<Request>{{{1}}, {{}}}), "no tokens");
  EXPECT_EQ(engine.statistics().running, 0);
  EXPECT_ERROR(Engine(model, {.context = 200, .cache_tokens = 128}),
               "128 tokens cannot hold a context of 200");
  EXPECT_ERROR(Engine(model, {.max_sequences = 65}), "max_sequences is 65");
  EXPECT_ERROR(Engine(model, {.kv = DType::q4}), "not q4");
}

}  // namespace
}  // namespace flashmoon::test
