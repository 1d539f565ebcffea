// The limits of docs/limits.md that guard time and memory. The whole program has 1 GB, so a refusal
// that comes too late is a std::bad_alloc. --gtest_output=json gives each test's slowest refusal.
#include <sys/resource.h>

#include <ctime>

#include "core/message.h"
#include "flashmoon/attention.h"
#include "model/golden.h"
#include "text/template/chat_template.h"

namespace flashmoon::test {
namespace {

constexpr int kMiB = 1 << 20;
constexpr const char* kIndex = "model.safetensors.index.json";

class Limits : public testing::Test {
 protected:
  void SetUp() override {
    const rlimit one_gigabyte{1'000'000'000, 1'000'000'000};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &one_gigabyte), 0);
  }

  void expect_refusal(const std::function<void()>& action, const std::string& cause) {
    const std::clock_t start = std::clock();
    const std::string message = error_of(action);
    slowest_ = std::max(slowest_, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    RecordProperty("slowest_cpu_seconds", to_string(slowest_));
    EXPECT_THAT(message, testing::HasSubstr(cause));
    EXPECT_LT(message.size(), 1000U);
  }

  void expect_refusal(const ModelCopy& copy, const std::string& cause) {
    expect_refusal([&] { Chat(copy.load({.threads = 1})); }, cause);
  }

  void expect_refusal(const char* file, const std::string& contents, const std::string& cause) {
    const ModelCopy copy(std::string_view(file) == kIndex ? "qwen2-sharded" : "qwen3");
    copy.write(file, contents);
    expect_refusal(copy, cause);
  }

 private:
  double slowest_ = 0;
};

std::string repeat(std::string piece, std::size_t count) {
  const std::size_t size = piece.size() * count;
  piece.reserve(size);
  while (piece.size() < size) piece.append(piece, 0, size - piece.size());
  return piece;
}

/// `item(0),item(1),...`
std::string list_of(int count, const auto& item) {
  std::string list;
  for (int index = 0; index < count; ++index) list.append(index > 0 ? "," : "").append(item(index));
  return list;
}

std::string safetensors_of(const std::string& header) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

Tokenizer tiny_tokenizer(const std::string& changes = "{}") {
  io::Json file = read_json(golden("qwen3") / "tokenizer.json");
  file.merge_patch(io::Json::parse(changes));
  return Tokenizer(file.dump());
}

TEST_F(Limits, AHugeFileIsNotRead) {
  for (const auto& [file, cause] : {std::pair{"config.json", "limit of 67108864"},
                                    {"tokenizer.json", "limit of 67108864"},
                                    {"chat_template.jinja", "limit of 67108864"},
                                    {"model.safetensors", "the limit is 16777216"}}) {
    const ModelCopy copy("qwen3");
    const std::uint64_t length = 99'000'000;
    std::filesystem::resize_file(copy.write(file, {reinterpret_cast<const char*>(&length), 8}),
                                 2'000'000'000);
    expect_refusal(copy, cause);
  }
}

TEST_F(Limits, OnEveryJsonFile) {
  const std::string tiny_values = "[" + repeat(R"("",)", 600'000) + "0]";
  for (const char* file : {"config.json", "generation_config.json", "tokenizer_config.json", kIndex,
                           "tokenizer.json", "model.safetensors"}) {
    SCOPED_TRACE(file);
    const auto expect = [&](const std::string& json, const char* cause) {
      const bool is_header = std::string_view(file).ends_with("safetensors");
      expect_refusal(file, is_header ? safetensors_of(json) : json, cause);
    };
    expect(repeat("[", 65) + repeat("]", 65), "nests deeper than 64");
    expect(tiny_values, "more than 524288 values");
    expect(repeat("\n", kMiB + 1) + "x", "more than 1048576 bytes");
    expect('"' + repeat("a", kMiB + 1), "more than 1048576 bytes");
  }
}

TEST_F(Limits, OnTheLargestJson) {
  const std::string zeros = "[" + repeat("0,", 32 * kMiB - 2) + "0]";
  expect_refusal([&] { io::parse_json(zeros, "it"); }, "the limit is 16777216");
  expect_refusal([&] { Tokenizer{zeros}; }, "more than 1048576 bytes");
}

TEST_F(Limits, JsonJustInsideThem) {
  expect_refusal("config.json", repeat("\n", kMiB - 1) + "x", "not valid JSON");
  const std::string members = list_of(524'000, [](int n) { return concat('"', n, "\":0"); });
  expect_refusal("config.json", "{" + members + "}", "has no model_type");
}

TEST_F(Limits, OnShards) {
  const auto index_of = [](int shards) {
    const auto entry = [](int n) { return concat('"', n, "\":\"", n, '"'); };
    return R"({"weight_map": {)" + list_of(shards, entry) + "}}";
  };
  expect_refusal(kIndex, index_of(1025), "more than 1024 files");

  const ModelCopy copy("qwen2-sharded");
  copy.write(kIndex, index_of(17));
  const std::string padded = safetensors_of("{}" + repeat(" ", kMiB - 2));
  for (int shard = 0; shard < 17; ++shard) copy.write(concat(shard), padded);
  expect_refusal(copy, "the limit is 16777216");
}

TEST_F(Limits, OnAModelsSizes) {
  for (const auto& [changes, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {R"({"vocab_size": 1048577})", "to 1048576"},
           {R"({"hidden_size": 262145})", "to 262144"},
           {R"({"num_hidden_layers": 1025})", "to 1024"},
           {R"({"head_dim": 1026})", "to 1024"},
           {R"({"max_position_embeddings": 16777217})", "to 16777216"},
           {R"({"vocab_size": 1048576, "hidden_size": 262144, "intermediate_size": 262144,
                "num_hidden_layers": 1024, "num_attention_heads": 1024, "head_dim": 1024,
                "num_key_value_heads": 1024, "max_position_embeddings": 16777216})",
            "out of memory: the model needs"}}) {
    expect_refusal(ModelCopy("qwen3").patch("config.json", changes), cause);
  }
}

TEST_F(Limits, OnAttentionsSizes) {
  const float one = 1;
  const auto attend = [&](int64_t keys, int64_t depth) {
    const TensorView q(&one, DType::f32, {1, 1, 1, depth}, {0, 0, 0, 0});
    const TensorView k(&one, DType::f32, {1, 1, keys, depth}, {0, 0, 0, 0});
    const TensorView v(&one, DType::f32, {1, 1, keys, 1}, {0, 0, 0, 0});
    attention(q, k, v, {.block_cols = 1024, .threads = 1});
  };
  expect_refusal([&] { attend((1 << 29) + 1, 1); }, "at most 2^29");
  expect_refusal([&] { attend(1, int64_t{1} << 54); }, "at most 2^29");
  expect_refusal([&] { attend(1, 1 << 29); }, "out of memory");
}

TEST_F(Limits, OnAVocabulary) {
  const std::string merges =
      R"({"model": {"merges": [)" + repeat(R"("a b",)", 1 << 21) + R"("a b")";
  expect_refusal([&] { Tokenizer{merges}; }, "more than 2097152 merges");
  const std::string long_token = R"({"model": {"vocab": {")" + repeat("a", 4097) + "\": 999}}}";
  expect_refusal([&] { tiny_tokenizer(long_token); }, "the limit is 4096");
}

TEST_F(Limits, OnTokensThatCollide) {
  constexpr int kTokens = 40;
  int next = 0;
  const std::string colliding = list_of(kTokens, [&](int id) {
    while (std::hash<std::string>()(concat(++next)) % 128 != 0) continue;
    return concat('"', next, "\":", id);
  });
  expect_refusal([&] { Tokenizer{R"({"model": {"vocab": {)" + colliding + "}}}"}; }, "collide");
}

TEST_F(Limits, OnTextToTokenize) {
  const Tokenizer tokenizer = tiny_tokenizer(R"({"model": {"vocab": {"aa": 256}}})");
  expect_refusal([&] { tokenizer.encode(repeat("a", 256 * kMiB + 1)); }, "the limit is 268435456");
  expect_refusal([&] { tokenizer.encode(repeat("a", 16 * kMiB + 1)); }, "more than 16777216");
}

TEST_F(Limits, OnAPatternsWork) {
  for (const char* pattern : {"(a+)+b", "a*b|a", "(?=a*)a", "a*a*a*a*a*a*b"}) {
    const Tokenizer tokenizer = tiny_tokenizer(concat(
        R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Split",
            "behavior": "Isolated", "pattern": {"Regex": ")",
        pattern, R"("}}, {"type": "ByteLevel"}]}})"));
    expect_refusal([&] { tokenizer.encode(repeat("a", 100'000) + "cb"); }, "too much work");
  }
}

TEST_F(Limits, OnAConversation) {
  const text::ChatTemplate chat({}, "{{ 'a' * 1000 * 258 }}{{ messages[0].content }}");
  std::vector<ChatMessage> messages{{"user", "Hi"}};
  EXPECT_EQ(chat.render(messages).size(), 258'002U);
  expect_refusal([&] { text::ChatTemplate({}, "{{ 'a' * 1000 * 264 }}").render(messages); },
                 "wrote 264000 bytes");
  messages.resize(16'385);
  expect_refusal([&] { chat.render(messages); }, "16385 messages");
  messages = {{"user", repeat("a", 8 * kMiB)}};
  expect_refusal([&] { chat.render(messages); }, "the limit is 8388608");
}

TEST_F(Limits, OnATemplateWithTheLargestBudget) {
  const std::vector<ChatMessage> messages{{"user", repeat("\1", 8 * kMiB - 4)}};
  const auto iterated = [](const char* start, const char* next) {
    return concat("{% set n = namespace(v=", start,
                  ") %}{% for i in range(99) %}{% set n.v = ", next, " %}{% endfor %}");
  };
  for (const std::string& source :
       {iterated("'a'", "n.v + n.v"), iterated("[1]", "n.v + n.v"),
        concat("{{ (messages[0].content * 12)|tojson }}"), concat("{{ range(999999999) }}"),
        concat("{{ messages[0].content|list }}")}) {
    expect_refusal([&] { text::ChatTemplate({}, source).render(messages); }, "8388608 steps");
  }
}

}  // namespace
}  // namespace flashmoon::test
