// Generation against transformers' results, and the cache, chat and checks built on it.
#include <numeric>

#include "core/message.h"
#include "golden.h"
#include "llm/checks.h"
#include "llm/loading.h"
#include "llm/model_state.h"
#include "llm/perplexity.h"
#include "llm/reply_text.h"
#include "llm/safetensors_checkpoint.h"
#include "networks.h"
#include "support/units.h"

namespace flashmoon::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

class Generating : public OnBackend {};

TEST_P(Generating, ARewoundCacheMatchesAColdOne) {
  const Model shared = model();
  Sequence warm(shared, {.kv = DType::f32});
  std::vector<Token> prompt = shared.tokenizer().encode("The quick brown fox jumps");
  // Stopping early leaves steps in flight that must not count.
  GenerateOptions stopped = greedy(100);
  stopped.cancelled = [asked = 0]() mutable { return ++asked > 12; };
  const Generation first = warm.generate(prompt, stopped);
  EXPECT_EQ(first.finish_reason, FinishReason::cancelled);

  const std::size_t shared_length = prompt.size() + 5;
  prompt.insert(prompt.end(), first.ids.begin(), first.ids.begin() + 5);
  prompt.insert(prompt.end(), {(first.ids[5] + 1) % 256, 7, 7});
  const Generation second = warm.generate(prompt, greedy(20));
  const Generation cold = Sequence(shared, {.kv = DType::f32}).generate(prompt, greedy(20));
  EXPECT_EQ(second.reused_tokens, shared_length);
  EXPECT_EQ(cold.reused_tokens, 0);
  EXPECT_EQ(second.ids, cold.ids);
  EXPECT_THAT(second.logprobs, Pointwise(FloatNear(1e-4), cold.logprobs));
}

TEST_P(Generating, ASeedRepeatsAndTheContextBounds) {
  const Model shared = model();
  Sequence sequence(shared, {.context = 40});
  const auto sampled = [&](std::uint64_t seed) {
    return sequence.generate(std::vector<Token>(10, 5),
                             {.sampling = Sampling{1, 20, 0.9, 1.1, seed}});
  };
  const Generation first = sampled(1);
  EXPECT_NE(sampled(2).ids, first.ids);
  EXPECT_EQ(sampled(1).ids, first.ids);
  EXPECT_EQ(first.ids.size(), 30U);
  EXPECT_EQ(first.finish_reason, FinishReason::context);
  EXPECT_ERROR(sequence.generate(std::vector<Token>(40)), "40 tokens, but a context of 40");
  EXPECT_ERROR(sequence.generate({}), "no tokens");
  EXPECT_ERROR(sequence.generate({{267}}), "token 267");
  EXPECT_ERROR(Sequence(shared, {.context = 1025}), "2 to 1024");
}

TEST_P(Generating, NanLogitsAreAnError) {
  llm::Network network = network_of(folder_files(golden("qwen3")), GetParam());
  network.final_norm.weight = network.backend->upload(filled({48}, kNan));
  llm::Runner runner(network, {});
  EXPECT_ERROR(run_alone(runner, {{1, 2}}), "NaN");
}

TEST_P(Generating, AgreesWithTheReference) {
  const Agreement agreement = model().check_against_reference();
  EXPECT_GT(agreement.error, 0);
  EXPECT_LT(agreement.error, 1e-5);
}

TEST_P(Generating, TheChecksNameTheFirstWrongOp) {
  const ModelFiles files = folder_files(golden("qwen3"));
  llm::Network network = network_of(files, GetParam());
  const llm::Checkpoint checkpoint =
      llm::open_safetensors(llm::sources_of(files), network.config).get();
  std::swap(network.layers[1].gate, network.layers[1].up);
  EXPECT_EQ(llm::check_against_reference(network, checkpoint).get().op,
            "layer 1 gate and up projections, in prefill");
  network.layers[0].key_norm = network.layers[0].query_norm;
  const Agreement gate = llm::check_against_cpu(network, checkpoint, 1).get();
  EXPECT_FALSE(gate.matches());
  EXPECT_EQ(gate.op, "layer 0 RoPE, in prefill");
}

INSTANTIATE_TEST_SUITE_P(On, Generating, testing::Values("cpu", "gpu"),
                         [](const auto& info) { return info.param; });

TEST(GeneratingOnGpu, PassesTheGate) {
  REQUIRE_GPU();
  const Agreement gate =
      Model(folder_files(golden("qwen3")), {device_named("gpu")}).check_against_cpu();
  EXPECT_TRUE(gate.matches()) << gate.op;
  // The devices sum in different orders, so none at all would mean that one was compared with
  // itself.
  EXPECT_GT(gate.error, 0);
}

class FastModel : public UnitsTest {
 protected:
  void expect_little_change(const ModelFiles& files) const {
    const Model model(files,
                      {on_gpu() ? std::optional(*device_with_matrix_units()) : std::nullopt});
    const std::vector<Token> text = model.tokenizer().encode("Thirty tokens or so, of a text.");
    const auto perplexity_at = [&](Precision precision) {
      return llm::perplexity(llm::Access::state(model).network, text, {.precision = precision})
          .get()
          .value;
    };
    const double ratio = perplexity_at(Precision::fast) / perplexity_at(Precision::exact);
    EXPECT_NE(ratio, 1);
    EXPECT_NEAR(ratio, 1, 3 * rounding());
  }
};

INSTANTIATE_TEST_SUITE_P(On, FastModel, testing::ValuesIn(all_units()),
                         testing::PrintToStringParamName());

TEST_P(FastModel, MovesThePerplexityLittle) { expect_little_change(folder_files(golden("qwen3"))); }

TEST_P(FastModel, DoesSoTooWithActivationsFarBeyondF16) {
  // As in real Gemmas, these are the stream and what goes into the down projection.
  TensorCopy gemma("gemma3");
  for (auto& [name, tensor] : gemma.tensors) {
    if (!name.ends_with("up_proj.weight") && name.find(".post_") == std::string::npos) continue;
    for (float& value : tensor.values<float>()) value *= 1e6;
  }
  expect_little_change(folder_files(gemma.save().path()));
}

TEST(GeneratingOnGpu, ADecodeStepCreatesNothing) {
  REQUIRE_GPU();
  const gpu::Device device = gpu::Device::open();
  Sequence sequence(Model(folder_files(golden("qwen3")), {device}),
                    {.speculate = Speculation::off});
  std::vector<gpu::Statistics> seen;
  GenerateOptions options = greedy(60);
  options.cancelled = [&] {
    seen.push_back(device.statistics());
    return false;
  };
  sequence.generate({{1, 2, 3}}, options);
  ASSERT_EQ(seen.size(), 60U);
  EXPECT_EQ(seen.back().buffers, seen[5].buffers);
  EXPECT_EQ(seen.back().bind_groups, seen[5].bind_groups);
  EXPECT_EQ(seen.back().pipelines, seen[5].pipelines);

  // In a later reply, not even the first step does.
  seen.clear();
  sequence.generate({{1, 2, 4, 5}}, options);
  EXPECT_EQ(seen.back().buffers, seen[1].buffers);
  EXPECT_EQ(seen.back().bind_groups, seen[1].bind_groups);
}

TEST(GeneratingOnGpu, PromptsOfSimilarLengthsShareTheirPrograms) {
  REQUIRE_GPU();
  const llm::Network network = network_of(folder_files(golden("qwen3")), "gpu");
  const llm::Network oracle = network_of(folder_files(golden("qwen3")), "reference");
  const EngineOptions options{.kv = DType::f32, .context = 60};
  llm::Runner runner(network, options);
  const auto bind_groups_for = [&](Token first, int length) {
    llm::Job job{.prompt = std::vector<Token>(length), .max_tokens = 2};
    std::iota(job.prompt.begin(), job.prompt.end(), first);
    const int64_t before = network.backend->device()->statistics().bind_groups;
    llm::Runner expected(oracle, options);
    EXPECT_THAT(logprobs_of(run_alone(runner, job)),
                Pointwise(FloatNear(2e-4), logprobs_of(run_alone(expected, job))))
        << length;
    return network.backend->device()->statistics().bind_groups - before;
  };
  EXPECT_GT(bind_groups_for(1, 30), 0);
  EXPECT_EQ(bind_groups_for(2, 9), 0);
  EXPECT_EQ(bind_groups_for(3, 32), 0);
  // The padding goes past the end of the context.
  EXPECT_GT(bind_groups_for(4, 33), 0);
  EXPECT_EQ(bind_groups_for(5, 57), 0);
}

TEST(GeneratingOnGpu, LosingTheDeviceInMidReplyKeepsTheConversation) {
  REQUIRE_GPU();
  const gpu::Device device = gpu::Device::open();
  Chat chat(Model(folder_files(golden("qwen3")), {device}));
  chat.send("One", greedy(5));
  GenerateOptions options = greedy(50);
  options.on_text = [&](const Piece&) { device.destroy(); };
  EXPECT_ERROR(chat.send("Two", options), "destroyed");
  ASSERT_EQ(chat.messages.size(), 2U);

  Chat again(Model(folder_files(golden("qwen3")), {gpu::Device::open()}));
  again.messages = chat.messages;
  EXPECT_EQ(again.send("Two", greedy(5)).ids.size(), 5U);
}

TEST(Chat, WritesOneBosAndDropsTheOldestTurns) {
  const Model model(folder_files(golden("qwen3")));
  Chat chat(model, {.context = 120});
  EXPECT_EQ(std::ranges::count(chat.prompt_for("Hi"), *model.tokenizer().find("<|begin|>")), 1);
  chat.messages = {{"system", "Be kind."},
                   {"user", "first"},
                   {"assistant", std::string(40, 'a')},
                   {"user", "second"},
                   {"assistant", "b"}};
  EXPECT_EQ(chat.send("third", greedy(20)).dropped_messages, 2);
  ASSERT_EQ(chat.messages.size(), 5U);
  EXPECT_EQ(chat.messages[0].role, "system");
  EXPECT_EQ(chat.messages[1].content, "second");

  const std::vector<ChatMessage> before = chat.messages;
  EXPECT_ERROR(chat.send(std::string(200, 'x')), "a context of 120");
  EXPECT_EQ(chat.messages, before);
}

TEST(Chat, RefusesAHugeMessageUnreadButDropsAnOldOne) {
  Chat chat(Model(folder_files(golden("qwen3"))));
  const std::string huge(3'000'000, 'x');
  EXPECT_ERROR(chat.send(huge), "3000000 bytes, but the limit for a context of 1024 tokens");
  EXPECT_ERROR(chat.prompt_for(huge), "3000000 bytes");
  chat.messages = {{"user", huge}, {"assistant", "No."}, {"user", "Hi"}, {"assistant", "Hello."}};
  EXPECT_EQ(chat.send("More", greedy(1)).dropped_messages, 2);
}

TEST(Chat, ASecondTurnWithoutTheFirstThoughtMatchesAColdRun) {
  const Model model(folder_files(golden("qwen3")));
  Chat chat(model, {.kv = DType::f32});
  chat.thinking = true;
  const Reply first = chat.send("Hi", greedy(10));
  EXPECT_EQ(chat.messages.back().content, first.text + "\n</think>\n\n");
  Chat cold(model, {.kv = DType::f32});
  cold.thinking = true;
  cold.messages = chat.messages;
  const Reply second = chat.send("More", greedy(10));
  EXPECT_EQ(second.reused_tokens, first.prompt_tokens - 1);
  EXPECT_EQ(second.ids, cold.send("More", greedy(10)).ids);
}

TEST(Chat, QwensTemplateAndTokenizerGiveTheIdsOfTransformers) {
  const char* data = std::getenv("FLASHMOON_TEST_DATA");
  const auto folder = std::filesystem::path(data != nullptr ? data : "") / "qwen3";
  if (!std::filesystem::exists(folder / "tokenizer.json"))
    GTEST_SKIP() << "Qwen3's tokenizer is absent";
  const ModelFiles qwen = folder_files(folder);
  const ModelFiles tiny = folder_files(golden("qwen3"));
  Chat chat(Model([&](std::string_view name, bool required) {
    return (name.starts_with("tokenizer") ? qwen : tiny)(name, required);
  }));
  chat.thinking = false;
  EXPECT_THAT(chat.prompt_for("Hi"), ElementsAre(151644, 872, 198, 13048, 151645, 198, 151644,
                                                 77091, 198, 151667, 271, 151668, 271));
}

/// The pieces, with thoughts in brackets, when a model writes `text`.
std::string streamed(const std::string& text, const std::vector<std::string>& stop,
                     const std::string& prompt = "") {
  const Tokenizer tokenizer(
      llm::read_text(llm::sources_of(folder_files(golden("qwen3"))), "tokenizer.json").get());
  std::string pieces;
  const GenerateOptions options{.stop = stop, .on_text = [&](const Piece& piece) {
                                  pieces += piece.thinking ? concat("[", piece.text, "]")
                                                           : concat(piece.text, "|");
                                }};
  llm::ReplyText reply(tokenizer, tokenizer.encode(prompt), options);
  for (const Token token : tokenizer.encode(text, false)) {
    if (reply.push(token)) break;
  }
  const std::string whole = reply.finish();
  return pieces + " = " + whole;
}

TEST(ReplyText, HoldsBackWhatMayBeAStopAndMarksThoughts) {
  EXPECT_EQ(streamed("aENbENDc", {"END", "zz"}), "a|ENb| = aENb");
  EXPECT_EQ(streamed("éE", {"END"}), "é|E| = éE");
  EXPECT_EQ(streamed("<think>a</think>b", {}), "[<think>][a][</think>]b| = <think>a</think>b");
  EXPECT_EQ(streamed("a</think>b", {}, "<think>\n"), "[a][</think>]b| = a</think>b");
}

}  // namespace
}  // namespace flashmoon::test
