// The tokenizers of real models, against Hugging Face's ids and llama.cpp's vectors.
#include <map>

#include "tokenizer/support.h"

namespace flashmoon {
namespace {

namespace fs = std::filesystem;

const std::optional<Tokenizer>& load(const std::string& model) {
  static std::map<std::string, std::optional<Tokenizer>> loaded;
  const fs::path path = find_file("FLASHMOON_TEST_DATA", fs::path(model) / "tokenizer.json");
  std::optional<Tokenizer>& tokenizer = loaded[model];
  if (!tokenizer && !path.empty()) tokenizer.emplace(read_file(path));
  return tokenizer;
}

#define LOAD_OR_SKIP(name, model)                                                         \
  if (!load(model)) GTEST_SKIP() << "FLASHMOON_TEST_DATA lacks the files of " << (model); \
  const Tokenizer& name = *load(model)  // NOLINT(bugprone-macro-parentheses)

class RealTokenizer : public testing::TestWithParam<const char*> {};

TEST_P(RealTokenizer, MatchesHuggingFaceOnMixedScripts) {
  LOAD_OR_SKIP(tokenizer, GetParam());
  expect_golden(tokenizer, golden().at("texts"), golden().at(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(, RealTokenizer,
                         testing::Values("qwen3", "qwen2.5", "llama3", "smollm2", "gpt2", "gemma3",
                                         "llama2", "mistral-nemo", "gpt4o"));

void expect_conformance(const std::string& model, const std::string& vectors) {
  LOAD_OR_SKIP(tokenizer, model);
  const fs::path path =
      find_file("FLASHMOON_CONFORMANCE", "tokenizer/ggml-vocab-" + vectors + ".gguf.inp");
  if (path.empty()) GTEST_SKIP() << "FLASHMOON_CONFORMANCE lacks the vectors of " << vectors;
  expect_vectors(tokenizer, path);
}

TEST(Conformance, Qwen) { expect_conformance("qwen3", "qwen2"); }
TEST(Conformance, Gpt2) { expect_conformance("gpt2", "gpt-2"); }

TEST(Qwen3, ComposesAccents) {
  LOAD_OR_SKIP(qwen, "qwen3");
  EXPECT_EQ(qwen.encode("cafe\u0301"), (Ids{924, 58858}));
}

TEST(Qwen3, CutsOutAddedTokensAndSkipsOnlySpecialOnes) {
  LOAD_OR_SKIP(qwen, "qwen3");
  const Ids thought{64, 151667, 65, 151668};
  EXPECT_EQ(qwen.encode("a<think>b</think>"), thought);
  EXPECT_EQ(qwen.decode(thought), "a<think>b</think>");
  const Ids turn{55, 13, 151645};
  EXPECT_EQ(qwen.encode("X.<|im_end|>"), turn);
  EXPECT_EQ(qwen.decode(turn), "X.");
  EXPECT_EQ(qwen.decode(turn, false), "X.<|im_end|>");
  // NFC would join > and U+0338.
  EXPECT_EQ(qwen.encode("<|im_end|>\u0338").front(), 151645);
}

TEST(Qwen3, SplitsWhiteSpace) {
  LOAD_OR_SKIP(qwen, "qwen3");
  EXPECT_EQ(qwen.encode("  x"), (Ids{220, 856}));
  EXPECT_EQ(qwen.encode("a\n\n  b"), (Ids{64, 271, 220, 293}));
  EXPECT_EQ(qwen.encode("a \r\n b"), (Ids{64, 2529, 293}));
}

TEST(Qwen3, EncodesLongRuns) {
  LOAD_OR_SKIP(qwen, "qwen3");
  EXPECT_EQ(qwen.encode(std::string(100'000, 'a')), Ids(12'500, 69440));
  EXPECT_EQ(qwen.encode(std::string(50'000, '\n')).size(), 1563U);
  for (const std::string_view piece : {" ", " \t", "1", " 1", "\t1", "'", "\n "}) {
    const std::string text = repeat(piece, 10'000) + "x";
    EXPECT_EQ(qwen.decode(qwen.encode(text)), text);
  }
}

TEST(Qwen3, StreamsWholeCharacters) {
  LOAD_OR_SKIP(qwen, "qwen3");
  StreamDecoder stream(qwen);
  EXPECT_EQ(stream.push(11162), " ");
  EXPECT_EQ(stream.push(99), "");
  EXPECT_EQ(stream.push(247), "\U0001F999");
  EXPECT_EQ(stream.finish(), "");
  EXPECT_EQ(stream.push(11162), " ");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.push(64), "a");
}

TEST(Qwen3, DecodesAnIdWithoutATokenToNothing) {
  LOAD_OR_SKIP(qwen, "qwen3");
  EXPECT_EQ(qwen.decode(Ids{151935}), "");
}

TEST(Llama3, AddsBosOnlyWhenAsked) {
  LOAD_OR_SKIP(llama, "llama3");
  EXPECT_EQ(llama.encode("Hi"), (Ids{128000, 13347}));
  EXPECT_EQ(llama.encode("<|begin_of_text|>Hi", false), (Ids{128000, 13347}));
}

TEST(Llama2, EncodesATextThatIsOneLongWord) {
  LOAD_OR_SKIP(llama, "llama2");
  for (const std::string_view piece : {"a", " ", "the cat ", "\U0001F999"}) {
    const std::string text = repeat(piece, 50'000);
    EXPECT_EQ(llama.decode(llama.encode(text)), text);
  }
}

TEST(O200k, SplitsLongRunsWithinThePatternsBudget) {
  LOAD_OR_SKIP(gpt, "gpt4o");
  for (const std::string_view piece : {"A", "aA", "\u4E00", "A\u0301", "'s", "/\n"}) {
    const std::string text = repeat(piece, 10'000);
    EXPECT_EQ(gpt.decode(gpt.encode(text)), text);
  }
}

TEST(SmolLm2, DropsBytesThatHaveNoToken) {
  LOAD_OR_SKIP(smol, "smollm2");
  EXPECT_EQ(smol.decode(smol.encode("a\4b")), "ab");
}

}  // namespace
}  // namespace flashmoon
