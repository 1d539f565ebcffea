// Tokenizers from a GGUF file's metadata: llama.cpp's own files, real ones restated, and bad ones.
#include "io/gguf.h"

#include "core/message.h"
#include "text/tokenizer/gguf_tokenizer.h"
#include "text/tokenizer/tokenizer_file.h"
#include "tokenizer/support.h"

namespace flashmoon {
namespace {

using io::Json;
using testing::ElementsAre;

text::GgufTokenizer read_quietly(const Json& metadata) {
  return text::read_gguf_tokenizer(metadata, [](auto warning) { ADD_FAILURE() << warning; });
}

struct VectorCase {
  const char* name;
  Ids frame;
  Ids end_tokens;

  friend std::ostream& operator<<(std::ostream& out, const VectorCase& each) {
    return out << each.name;
  }
};

class VectorsOfLlamaCpp : public testing::TestWithParam<VectorCase> {};

TEST_P(VectorsOfLlamaCpp, PassWithTheirOwnFile) {
  const auto& [name, frame, end_tokens] = GetParam();
  const auto path =
      find_file("FLASHMOON_TEST_DATA", concat("llama.cpp/ggml-vocab-", name, ".gguf"));
  if (path.empty()) GTEST_SKIP() << "FLASHMOON_TEST_DATA lacks the vectors of " << name;
  const std::string bytes = read_file(path);
  const auto header =
      io::GgufHeader::parse(std::as_bytes(std::span(bytes)), std::ssize(bytes), name);
  const text::GgufTokenizer gguf = read_quietly(header.value().metadata());
  expect_vectors(gguf.tokenizer, path.string() + ".inp");
  EXPECT_EQ(gguf.tokenizer.encode(""), frame);
  EXPECT_EQ(gguf.end_tokens, end_tokens);
}

INSTANTIATE_TEST_SUITE_P(, VectorsOfLlamaCpp,
                         testing::Values(VectorCase{"gpt-2", {}, {50256}},
                                         VectorCase{"llama-bpe", {128000}, {128001, 128009}},
                                         VectorCase{"llama-spm", {1}, {2}},
                                         VectorCase{"phi-3", {1}, {32000, 32007}},
                                         VectorCase{"qwen2", {}, {151643, 151645}},
                                         VectorCase{"qwen35", {}, {151643, 151645}},
                                         VectorCase{"gemma-4", {2}, {1, 50, 106}}));

/// As llama.cpp's converter restates a byte-level tokenizer.json.
Json metadata_of(const text::TokenizerFile& file, const char* pre) {
  Json tokens, types, merges;
  for (Token id = 0; id < file.vocabulary.id_limit(); ++id) {
    tokens.push_back(file.vocabulary.token(id));
    types.push_back(1);
  }
  for (const Json& added : file.settings.at("added_tokens")) {
    const Token id = file.vocabulary.find(added.at("content").get<std::string>())
                         .value_or(static_cast<Token>(tokens.size()));
    tokens[id] = added.at("content");
    types[id] = added.at("special") == true ? 3 : 4;
  }
  for (std::size_t rank = 0; rank < file.merges.size(); ++rank) {
    merges.push_back(concat(file.merges.left(rank), ' ', file.merges.right(rank)));
  }
  Json metadata{{"tokenizer.ggml.model", "gpt2"}, {"tokenizer.ggml.pre", pre}};
  metadata["tokenizer.ggml.tokens"] = std::move(tokens);
  metadata["tokenizer.ggml.token_type"] = std::move(types);
  metadata["tokenizer.ggml.merges"] = std::move(merges);
  if (const auto bos = file.vocabulary.find("<s>")) metadata["tokenizer.ggml.bos_token_id"] = *bos;
  return metadata;
}

class NamedPattern : public testing::TestWithParam<std::pair<const char*, const char*>> {};

TEST_P(NamedPattern, GivesTheIdsOfTheTokenizerJson) {
  const auto& [model, pre] = GetParam();
  const auto path = find_file("FLASHMOON_TEST_DATA", concat(model, "/tokenizer.json"));
  if (path.empty()) GTEST_SKIP() << "FLASHMOON_TEST_DATA lacks the files of " << model;
  const Json metadata = metadata_of(text::TokenizerFile(read_file(path)), pre);
  expect_golden(read_quietly(metadata).tokenizer, golden().at("texts"), golden().at(model));
}

INSTANTIATE_TEST_SUITE_P(, NamedPattern,
                         testing::Values(std::pair{"smollm2", "smollm"},
                                         std::pair{"mistral-nemo", "tekken"},
                                         std::pair{"gpt4o", "gpt-4o"}));

/// Changed by a JSON merge patch, whose keys lack "tokenizer.ggml." if they have no dot.
Json scored(std::string_view patch = "{}") {
  Json keys = Json::parse(R"({"model": "llama",
      "tokens": ["<unk>", "<s>", "</s>", "<|end|>", "<b>", "[PAD]", "▁", "a", "b", "ab", "ba", "aa"],
      "token_type": [2, 3, 3, 3, 4, 5, 1, 1, 1, 1, 1, 1],
      "scores": [0, 0, 0, 0, 0, 0, -9, -9, -9, -2, 1, -2]})");
  keys.merge_patch(Json::parse(patch));
  Json metadata;
  for (const auto& [key, value] : keys.items()) {
    metadata[key.find('.') == std::string::npos ? "tokenizer.ggml." + key : key] = value;
  }
  return metadata;
}

std::string pieces_of(std::string_view text, std::string_view patch = "{}") {
  const Json metadata = scored(patch);
  std::string pieces;
  for (const Token id : read_quietly(metadata).tokenizer.encode(text)) {
    pieces += metadata["tokenizer.ggml.tokens"][id].get<std::string>() + ' ';
  }
  return pieces;
}

TEST(Scores, TheHighestMergesFirstAndThenTheLeftmost) {
  EXPECT_EQ(pieces_of("aba"), "<s> ▁ a ba ");
  EXPECT_EQ(pieces_of("aab"), "<s> ▁ aa b ");
  EXPECT_EQ(pieces_of("a??b"), "<s> ▁ a <unk> b ");
}

TEST(Gguf, FollowsItsFlags) {
  EXPECT_EQ(pieces_of(" a<b>a"), "<s> ▁ ▁ a <b> ▁ a ");
  EXPECT_EQ(pieces_of(" a<b>a", R"({"tokenizer.ggml.metaspace.prepend_scheme": "first"})"),
            "<s> ▁ a <b> a ");
  EXPECT_EQ(pieces_of("a", R"({"add_space_prefix": false, "add_bos_token": false,
                               "add_eos_token": true})"),
            "a </s> ");
  EXPECT_EQ(pieces_of("<|end|>\n a", R"({"general.architecture": "phi3"})"), "<s> <|end|> ▁ a ");
}

TEST(Gguf, DecodesUserDefinedTokensButNotControlOrUnusedOnes) {
  EXPECT_EQ(read_quietly(scored()).tokenizer.decode(Ids{1, 6, 7, 3, 4, 5, 6, 8}), "a<b> b");
}

TEST(Gguf, KnowsWhatEndsAReply) {
  EXPECT_THAT(read_quietly(scored()).end_tokens, ElementsAre(2, 3));
  EXPECT_THAT(read_quietly(scored(R"({"eot_token_id": 4, "eom_token_id": 7})")).end_tokens,
              ElementsAre(2, 3, 4, 7));
  std::string warning;
  text::read_gguf_tokenizer(scored(R"({"eot_token_id": 99})"), [&](auto text) { warning = text; });
  EXPECT_THAT(warning, testing::HasSubstr("eot_token_id is 99, which has no token"));
}

TEST(Gguf, ATemplateWritesTheBosOnce) {
  const auto restored = [](const std::string& source, bool adds_bos) {
    const Json patch{{"tokenizer.chat_template", source}, {"add_bos_token", adds_bos}};
    return read_quietly(scored(patch.dump())).chat_template.value();
  };
  EXPECT_EQ(restored("a", true), "{{ bos_token }}a");
  EXPECT_EQ(restored("a", false), "a");
  EXPECT_EQ(restored("{{- bos_token }}a", true), "{{- bos_token }}a");
  EXPECT_EQ(restored("<s>a", true), "<s>a");
}

TEST(Gguf, BadMetadataIsNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model": null})", "the GGUF file: tokenizer.ggml.model is missing"},
      {R"({"model": "bert"})", R"(model is "bert", which is not one of these: gpt2 llama)"},
      {R"({"model": "gpt2"})", "tokenizer.ggml.pre is missing"},
      {R"({"model": "gpt2", "pre": "falcon"})", R"(pre is "falcon", which is not one of these)"},
      {R"({"model": "gemma4"})", "merges is missing"},
      {R"({"model": "gemma4", "merges": ["ab"]})", R"(merges[0] is "ab", which is not a pair)"},
      {R"({"model": "gemma4", "merges": ["b b"]})", R"("bb", which tokenizer.ggml.tokens lacks)"},
      {R"({"tokens": "a"})", "where a list is needed"},
      {R"({"tokens": []})", "tokens has 0 entries"},
      {R"({"tokens": ["a", 7]})", "tokens[1] is 7, where a string"},
      {R"({"tokens": ["a", "a"]})", "tokens gives one token the ids 0 and 1"},
      {R"({"token_type": [1]})", "token_type has 1 entries, where 12 to"},
      {R"({"tokens": ["a"], "token_type": [9]})", "token_type[0] is 9"},
      {R"({"scores": null})", "scores is missing"},
      {R"({"tokens": ["a"], "scores": ["b"]})", R"(scores[0] is "b")"},
      {R"({"eos_token_id": "2"})", "where an id is needed"},
      {R"({"add_bos_token": 1})", "add_bos_token is 1"},
      {R"({"tokenizer.ggml.normalizer.lowercase": true})", "lowercase is true"},
      {R"({"tokenizer.chat_template": 1})", "chat_template is 1"},
  };
  for (const auto& row : cases) expect_error([&] { read_quietly(scored(row.first)); }, row.second);

  Json broken = scored();
  broken["tokenizer.ggml.tokens"][4] = "\xE2\x96";
  expect_error([&] { read_quietly(broken); }, "which is not valid UTF-8");
}

}  // namespace
}  // namespace flashmoon
