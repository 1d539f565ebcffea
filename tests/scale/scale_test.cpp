// Long jobs, whose memory and work must grow no faster than they do. The software GPU does a small
// part of each, unless FLASHMOON_FULL_SCALE is set. --gtest_output=json records the times.
#include <malloc.h>

#include "core/message.h"
#include "core/stopwatch.h"
#include "flashmoon/gpu_attention.h"
#include "model/golden.h"

namespace flashmoon::test {
namespace {

/// What the process holds.
struct Holdings {
  int64_t heap_bytes = 0;
  int64_t gpu_bytes = 0;
  int64_t files = 0;
  int64_t threads = 0;
  int64_t mapped_models = 0;
};

int64_t entries_in(const char* folder) {
  return std::ranges::distance(std::filesystem::directory_iterator(folder));
}

int64_t heap_bytes() {
  // The successor of this call needs glibc 2.33. Its counters wrap round at 4 GiB.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const struct mallinfo heap = mallinfo();
#pragma GCC diagnostic pop
  return int64_t{static_cast<unsigned>(heap.uordblks)} + static_cast<unsigned>(heap.hblkhd);
}

class Scale : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (heap_bytes() == 0) GTEST_SKIP() << "the allocator is not glibc's";
    if (GetParam() == "gpu") {
      REQUIRE_GPU();
      device = gpu::Device::open();
    }
  }

  int64_t sized(int64_t full, int64_t on_software_gpu) const {
    const bool is_slow = device && device->info().kind == gpu::AdapterKind::software;
    return is_slow && std::getenv("FLASHMOON_FULL_SCALE") == nullptr ? on_software_gpu : full;
  }

  Holdings holdings() const {
    if (device) device->sync();
    int64_t mapped = 0;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) mapped += line.ends_with(".safetensors");
    return {heap_bytes(), device ? device->statistics().live_bytes : 0, entries_in("/proc/self/fd"),
            entries_in("/proc/self/task"), mapped};
  }

  /// The first run of the job compiles its shaders and fills the caches. The others must add next
  /// to nothing. A leak shows in every run, so the heap is judged by the median one: the driver's
  /// pools can take another megabyte in any run, depending on timing. `runs` is even, so that the
  /// growths between them have a middle.
  void expect_no_leak(int runs, const auto& job) const {
    ASSERT_EQ(runs % 2, 0);
    std::vector<Holdings> after;
    std::vector<int64_t> growths;
    for (int run = 0; run < runs; ++run) {
      const Stopwatch elapsed;
      job();
      RecordProperty(concat("seconds_", run), to_string(elapsed.seconds()));
      after.push_back(holdings());
      if (run > 0) growths.push_back(after[run].heap_bytes - after[run - 1].heap_bytes);
    }
    const Holdings& warm = after.front();
    const Holdings& now = after.back();
    RecordProperty("heap_growth", concat(now.heap_bytes - warm.heap_bytes));
    std::ranges::sort(growths);
    EXPECT_LE(growths[growths.size() / 2], 32 << 10) << testing::PrintToString(growths);
    EXPECT_EQ(now.gpu_bytes, warm.gpu_bytes);
    EXPECT_EQ(now.files, warm.files);
    EXPECT_EQ(now.threads, warm.threads);
    EXPECT_EQ(now.mapped_models, warm.mapped_models);
  }

  std::optional<gpu::Device> device;
};

TEST_P(Scale, AttentionOnChangingShapes) {
  const Tensor values = random_tensor(DType::f32, {2, 4, 300, 32}, 1);
  const auto call = [&](int64_t index) {
    const TensorView all = values.view().slice(0, 0, 1 + index % 2);
    const TensorView q = all.slice(2, 0, index % 3 == 0 ? 1 : 5 + index % 37);
    const TensorView kv = all.slice(1, 0, 2).slice(2, 0, 42 + index % 257);
    const AttentionOptions options{.causal = index % 5 == 0};
    device ? attention(*device, q, kv, kv, options) : attention(q, kv, kv, options);
  };
  const int64_t calls = sized(20'000, 100);
  expect_no_leak(6, [&] {
    for (int64_t index = 0; index < calls; ++index) call(index);
  });
}

TEST_P(Scale, LoadsAndUnloads) {
  expect_no_leak(6, [&] {
    for (int64_t load = 0; load < sized(20, 3); ++load)
      Chat(Model(folder_files(golden("qwen3")), {device})).send("Hi", greedy(2));
  });
}

TEST_P(Scale, ALongChatReadsEachTokenAFewTimes) {
  Chat chat(Model(folder_files(golden("qwen3")), {device}));
  const int64_t turns = sized(200, 50);
  const auto converse = [&] {
    chat.messages.clear();
    int64_t computed = 0;
    int64_t dropped = 0;
    for (int64_t turn = 0; turn < turns; ++turn) {
      const Reply reply = chat.send(concat("This is turn ", turn), greedy(2));
      computed += reply.prompt_tokens - reply.reused_tokens;
      dropped += reply.dropped_messages;
    }
    EXPECT_EQ(dropped + std::ssize(chat.messages), 2 * turns);
    EXPECT_GT(dropped, turns / 2);
    // A turn has about 40 tokens. Reading the whole context again would take 1,000.
    EXPECT_LT(computed / turns, 5 * 40);
    RecordProperty("tokens_per_turn", concat(computed / turns));
  };
  converse();  // Until the cache has its final size, the shaders are not the final ones.
  expect_no_leak(4, converse);
}

TEST_P(Scale, ALongPromptTakesMemoryInProportion) {
  const ModelCopy folder("qwen3");
  const Model model =
      folder.patch("config.json", R"({"max_position_embeddings": 32768})").load({device});
  const auto peak_bytes = [&](int64_t tokens) {
    std::vector<Token> prompt(tokens);
    for (int64_t i = 0; i < tokens; ++i) prompt[i] = static_cast<Token>(i * i % 251);
    const Holdings before = holdings();
    int64_t peak = 0;
    GenerateOptions options = greedy(2);
    options.cancelled = [&] {
      const Holdings now = holdings();
      peak = std::max(
          peak, device ? now.gpu_bytes - before.gpu_bytes : now.heap_bytes - before.heap_bytes);
      return false;
    };
    const Generation result = Sequence(model).generate(prompt, options);
    RecordProperty(concat("seconds_for_", tokens), to_string(result.prefill_seconds));
    RecordProperty(concat("bytes_for_", tokens), concat(peak));
    return peak;
  };
  const int64_t tokens = sized(20'000, 3'000);
  const int64_t for_a_tenth = peak_bytes(tokens / 10);
  const int64_t for_all = peak_bytes(tokens);
  EXPECT_GT(for_all, for_a_tenth);
  EXPECT_LT(for_all, 10 * for_a_tenth);
}

INSTANTIATE_TEST_SUITE_P(On, Scale, testing::Values("cpu", "gpu"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace flashmoon::test
