// A model on a GPU that fails at each call in turn, and replies that are cancelled at each token.
#include <map>

#include "crowd.h"
#include "gpu/state.h"
#include "support/forwarding_driver.h"

namespace flashmoon::test {
namespace {

enum class Fault : std::uint8_t { loss, no_memory };

/// One real device behind many short-lived ones, so that each shader is compiled once.
class Saboteur {
 public:
  gpu::Device open() { return gpu::detail::make_device(std::make_unique<Driver>(*this), {}); }

  /// After this many more calls, or allocations for `no_memory`, one fails.
  void arm(Fault fault, int64_t after) {
    fault_ = fault;
    countdown_ = after;
  }

  /// Whether the fault is still to come. It then never does.
  bool disarm() { return std::exchange(countdown_, -1) >= 0; }

 private:
  class Driver : public ForwardingDriver {
   public:
    explicit Driver(Saboteur& saboteur) : ForwardingDriver(*saboteur.real_), saboteur_(saboteur) {}

    gpu::AdapterInfo info() const override {
      gpu::AdapterInfo info = saboteur_.real_->info();
      info.kind = gpu::AdapterKind::discrete;  // Steps are then queued ahead.
      return info;
    }
    /// Emulated ones would take minutes.
    std::optional<gpu::MatrixUnits> matrix_units() const override { return std::nullopt; }
    gpu::Handle create_buffer(int64_t bytes, gpu::BufferUse use) override {
      if (saboteur_.strikes(Fault::no_memory)) throw OutOfMemory("out of GPU memory");
      return next().create_buffer(bytes, use);
    }
    gpu::Handle create_pipeline(std::string_view wgsl, std::string_view label,
                                gpu::Trust trust) override {
      gpu::Driver& driver = next();
      gpu::Handle& pipeline = saboteur_.pipelines_[std::string(wgsl)];
      if (!pipeline) pipeline = driver.create_pipeline(wgsl, label, trust);
      return pipeline;
    }

   private:
    gpu::Driver& next() override {
      EXPECT_FALSE(is_lost_) << "a lost device was used";
      is_lost_ = saboteur_.strikes(Fault::loss);
      if (is_lost_) throw DeviceLost("the GPU was reset");
      return *saboteur_.real_;
    }

    Saboteur& saboteur_;
    bool is_lost_ = false;
  };

  bool strikes(Fault fault) {
    if (fault != fault_ || countdown_ < 0) return false;
    --countdown_;
    return countdown_ < 0;
  }

  std::unique_ptr<gpu::Driver> real_ = gpu::implementation.open_driver(0, {});
  std::map<std::string, gpu::Handle> pipelines_;
  Fault fault_ = Fault::loss;
  int64_t countdown_ = -1;
};

/// The first turn leaves the cache of 256 tokens so full that it must grow during the second reply.
class Faults : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_GPU();
    // Never closed: a driver may be gone by the time that static objects are destroyed.
    static auto* const shared = new Saboteur;
    saboteur = shared;
    folder.patch("config.json", R"({"num_hidden_layers": 1, "layer_types": null})");
  }

  static Chat after_one_turn(const Model& model) {
    Chat chat(model, {.kv = DType::f32});
    chat.send(std::string(207, 'a'), greedy(1));
    return chat;
  }

  static Reply second_turn(Chat& chat) { return chat.send("More", greedy(8)); }

  /// Runs `action` with the fault at this point. False if it ended before that.
  template <class Thrown>
  bool fails_after(int64_t calls, const auto& action) {
    saboteur->arm(std::same_as<Thrown, DeviceLost> ? Fault::loss : Fault::no_memory, calls);
    bool threw = false;
    try {
      action();
    } catch (const Thrown&) {
      threw = true;
    }
    EXPECT_NE(threw, saboteur->disarm()) << "after " << calls;
    return threw;
  }

  ModelCopy folder{"qwen3"};
  Saboteur* saboteur = nullptr;
};

TEST_F(Faults, ALossWhileLoadingIsAnError) {
  for (int64_t calls = 0;; ++calls) {
    const gpu::Device device = saboteur->open();
    if (fails_after<DeviceLost>(calls, [&] { folder.load({device}); })) continue;
    EXPECT_GT(calls, 20);
    break;
  }
}

TEST_F(Faults, AFailedAllocationWhileLoadingLeavesNothingBehind) {
  const gpu::Device device = saboteur->open();
  const int64_t idle = device.statistics().live_bytes;
  int64_t calls = 0;
  for (; fails_after<OutOfMemory>(calls, [&] { folder.load({device}); }); ++calls) {
    EXPECT_EQ(device.statistics().live_bytes, idle) << "after " << calls;
  }
  EXPECT_GT(calls, 8);
}

TEST_F(Faults, ALossInAReplyKeepsTheConversation) {
  Chat healthy = after_one_turn(folder.load({saboteur->open()}));
  const std::vector<ChatMessage> before = healthy.messages;
  const Reply expected = second_turn(healthy);
  for (int64_t calls = 0;; ++calls) {
    Chat chat = after_one_turn(folder.load({saboteur->open()}));
    if (!fails_after<DeviceLost>(calls, [&] { second_turn(chat); })) {
      EXPECT_GT(calls, 100);
      break;
    }
    EXPECT_EQ(chat.messages, before) << "after " << calls;
    EXPECT_THROW(second_turn(chat), DeviceLost);
  }
  Chat again(folder.load({saboteur->open()}), {.kv = DType::f32});
  again.messages = before;
  EXPECT_EQ(second_turn(again).ids, expected.ids);
}

TEST_F(Faults, AReplyCanBeTriedAgainAfterAFailedAllocation) {
  const Model model = folder.load({saboteur->open()});
  Chat healthy = after_one_turn(model);
  const std::vector<ChatMessage> before = healthy.messages;
  const Reply expected = second_turn(healthy);
  ASSERT_LT(expected.prompt_tokens, 255);
  ASSERT_GT(expected.prompt_tokens + std::ssize(expected.ids), 257);
  for (int64_t calls = 0;; ++calls) {
    Chat chat = after_one_turn(model);
    if (!fails_after<OutOfMemory>(calls, [&] { second_turn(chat); })) {
      EXPECT_GT(calls, 15);
      break;
    }
    EXPECT_EQ(chat.messages, before) << "after " << calls;
    const Reply retried = second_turn(chat);
    EXPECT_EQ(retried.ids, expected.ids) << "after " << calls;
    EXPECT_THAT(retried.logprobs, testing::Pointwise(testing::FloatNear(1e-4), expected.logprobs));
  }
}

TEST_F(Faults, ACrowdSurvivesAFailedAllocationOrALossAtAnyCallOfTheDriver) {
  const Crowd crowd(folder.load(), 5, {.visitors = 4, .longest_reply = 5});
  for (const Fault fault : {Fault::no_memory, Fault::loss}) {
    int64_t faults = 0;
    for (bool has_struck = true; has_struck; ++faults) {
      const Model model = folder.load({saboteur->open()});
      saboteur->arm(fault, faults);
      SCOPED_TRACE(faults);
      const int64_t failures = crowd.visit_in_steps(llm::Access::state(model).network).failures;
      has_struck = !saboteur->disarm();
      // Only a request that runs out of memory by itself may fail for it.
      if (fault == Fault::no_memory) EXPECT_LE(failures, has_struck ? 1 : 0);
    }
    EXPECT_GT(faults, 10);
  }
}

TEST_F(Faults, AReplyCanBeCancelledAtAnyPoint) {
  for (const std::optional<gpu::Device>& device : {std::optional(saboteur->open()), {}}) {
    const Model model = folder.load({device});
    // Several chunks of prompt, and then a reply across a growth of the cache.
    const std::string question(745, 'a');
    Chat whole(model, {.kv = DType::f32});
    const Reply expected = whole.send(question, greedy(10));
    for (int64_t allowed = 0;; ++allowed) {
      Chat chat(model, {.kv = DType::f32});
      std::string shown;
      GenerateOptions options = greedy(10);
      int64_t asked = 0;
      options.cancelled = [&] { return asked++ >= allowed; };
      options.on_text = [&](const Piece& piece) { shown += piece.text; };
      const Reply cut = chat.send(question, options);
      if (cut.finish_reason != FinishReason::cancelled) {
        EXPECT_GT(allowed, 10);
        break;
      }
      EXPECT_TRUE(std::ranges::equal(cut.ids, std::span(expected.ids).first(cut.ids.size())));
      EXPECT_THAT(chat.messages, testing::ElementsAre(ChatMessage{"user", question},
                                                      ChatMessage{"assistant", shown}));
      chat.messages.clear();
      EXPECT_EQ(chat.send(question, greedy(10)).ids, expected.ids) << "after " << allowed;
    }
  }
}

}  // namespace
}  // namespace flashmoon::test
