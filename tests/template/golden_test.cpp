// Renderings against those of transformers, which tools/make_template_golden.py records.
#include <gmock/gmock.h>

#include <cstdlib>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "flashmoon/error.h"
#include "io/json.h"
#include "os/os.h"
#include "text/template/chat_template.h"

namespace flashmoon::text {
namespace {

using io::Json;

std::string contents_of(const std::filesystem::path& path) {
  const os::MappedFile file = os::open_file(path).map();
  return {reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()};
}

const Json& golden() {
  static const Json recorded = Json::parse(contents_of("tests/template/golden.json"));
  return recorded;
}

std::vector<ChatMessage> conversation(const std::string& name) {
  std::vector<ChatMessage> messages;
  for (const Json& turn : golden()["conversations"][name]) messages.push_back({turn[0], turn[1]});
  return messages;
}

/// The recorded date and time, in whatever zone the test runs in.
std::chrono::system_clock::time_point recorded_time() {
  std::tm calendar{};
  std::istringstream(golden()["now"].get<std::string>()) >>
      std::get_time(&calendar, "%Y-%m-%dT%H:%M:%S");
  calendar.tm_isdst = -1;
  return std::chrono::system_clock::from_time_t(std::mktime(&calendar));
}

RenderOptions options_of(const Json& setting) {
  RenderOptions options{.add_generation_prompt = setting["add_generation_prompt"],
                        .now = recorded_time()};
  if (setting.contains("enable_thinking"))
    options.thinking = setting["enable_thinking"].get<bool>();
  return options;
}

std::uint32_t crc32(std::string_view text) {
  std::uint32_t sum = ~0U;
  for (const unsigned char byte : text) {
    sum ^= byte;
    for (int bit = 0; bit < 8; ++bit) sum = sum >> 1 ^ (sum & 1) * 0xEDB88320;
  }
  return ~sum;
}

TEST(Constructs, RenderOrFailAsInTransformers) {
  ASSERT_FALSE(golden()["constructs"].empty());
  for (const Json& each : golden()["constructs"]) {
    SCOPED_TRACE(each["name"].get<std::string>());
    const auto render = [&] {
      return ChatTemplate(golden()["config"].dump(), each["template"].get<std::string>())
          .render(conversation("turns"), {.now = recorded_time()});
    };
    if (each["text"].is_null()) {
      EXPECT_THROW(render(), Error);
    } else {
      EXPECT_NO_THROW(EXPECT_EQ(render(), each["text"].get<std::string>()));
    }
  }
}

TEST(TemplatesOfLlamaCpp, RenderOrFailAsInTransformers) {
  const char* data = std::getenv("FLASHMOON_TEST_DATA");
  const auto folder = std::filesystem::path(data != nullptr ? data : "") / "llama.cpp/templates";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  const Json recorded = Json::parse(contents_of("tests/template/llama_cpp.json"));
  ASSERT_FALSE(recorded["templates"].empty());
  for (const auto& [name, line] : recorded["templates"].items()) {
    const std::string source = contents_of(folder / name);
    std::optional<ChatTemplate> chat;
    std::istringstream checksums(line.get<std::string>());
    for (const Json& setting : recorded["settings"]) {
      std::string expected, actual = "-", outcome;
      checksums >> expected;
      try {
        if (!chat) chat.emplace(golden()["config"].dump(), source);
        outcome = chat->render(conversation(setting["conversation"]), options_of(setting));
        actual = std::to_string(crc32(outcome));
      } catch (const Error& error) {
        outcome = error.what();
      }
      EXPECT_EQ(actual, expected) << name << ' ' << setting << '\n' << outcome;
    }
  }
}

class RealTemplate : public testing::Test {
 protected:
  explicit RealTemplate(std::string model) : model_(std::move(model)) {}

  void SetUp() override {
    const char* data = std::getenv("FLASHMOON_TEST_DATA");
    if (data == nullptr) GTEST_SKIP() << "FLASHMOON_TEST_DATA is not set";
    const auto config = std::filesystem::path(data) / model_ / "tokenizer_config.json";
    if (!std::filesystem::exists(config)) GTEST_SKIP() << config << " is absent";
    chat_.emplace(contents_of(config), std::nullopt);
  }

  std::string model_;
  std::optional<ChatTemplate> chat_;
};

struct EachModel : RealTemplate, testing::WithParamInterface<const char*> {
  EachModel() : RealTemplate(GetParam()) {}
};
struct Qwen3 : RealTemplate {
  Qwen3() : RealTemplate("qwen3") {}
};
struct Llama3 : RealTemplate {
  Llama3() : RealTemplate("llama3") {}
};

INSTANTIATE_TEST_SUITE_P(, EachModel,
                         testing::Values("qwen3", "qwen2.5", "llama3", "smollm2", "gemma3",
                                         "mistral-nemo"));

TEST_P(EachModel, RendersAsInTransformers) {
  ASSERT_FALSE(golden()["models"][model_].empty());
  for (const Json& each : golden()["models"][model_]) {
    const auto render = [&] {
      return chat_->render(conversation(each["conversation"]), options_of(each));
    };
    if (each["text"].is_null()) {
      EXPECT_THROW(render(), Error);
    } else {
      EXPECT_EQ(render(), each["text"].get<std::string>());
    }
  }
  EXPECT_EQ(chat_->has_thinking_switch(), model_ == "qwen3");
}

TEST_P(EachModel, RendersTwoHundredLongTurns) {
  const std::string words(10'000, 'w');
  const std::string reply = "<think>\n" + words + "\n</think>\n\n" + words;
  std::vector<ChatMessage> messages;
  for (int turn = 0; turn < 200; ++turn) {
    messages.push_back({"user", words});
    messages.push_back({"assistant", reply});
  }
  EXPECT_GT(chat_->render(messages).size(), messages.size() * words.size());
}

TEST_F(Qwen3, ThinkingOffWritesAnEmptyBlock) {
  EXPECT_EQ(chat_->render(conversation("greeting"), {.thinking = false}),
            "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n");
}

TEST_F(Qwen3, ASecondTurnDropsTheFirstThoughts) {
  const std::vector<ChatMessage> messages{
      {"user", "Hi"}, {"assistant", "<think>\nhm\n</think>\n\nHello"}, {"user", "Bye"}};
  EXPECT_EQ(chat_->render(messages),
            chat_->render(conversation("greeting")) +
                "Hello<|im_end|>\n<|im_start|>user\nBye<|im_end|>\n<|im_start|>assistant\n");
}

TEST_F(Llama3, WritesOneBos) {
  EXPECT_EQ(chat_->render(conversation("turns")).rfind("<|begin_of_text|>"), 0);
}

}  // namespace
}  // namespace flashmoon::text
