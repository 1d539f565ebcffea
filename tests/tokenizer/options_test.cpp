// Each option of tokenizer.json, each refusal and each limit, on a tiny tokenizer.
#include <future>

#include "io/utf8.h"
#include "text/tokenizer/access.h"
#include "text/tokenizer/unicode.h"
#include "tokenizer/support.h"

namespace flashmoon {
namespace {

using io::Json;

/// The tiny tokenizer, changed by a JSON merge patch.
Tokenizer tiny(std::string_view patch = "{}") {
  Json file = golden().at("tiny");
  file.merge_patch(Json::parse(patch));
  return Tokenizer(file.dump());
}

Tokenizer split_by(std::string_view pattern) {
  return tiny(R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": )" +
              Json(pattern).dump() + R"(}}, {"type": "ByteLevel", "use_regex": false}]}})");
}

/// In the style of Llama 2.
Json llama_file() { return golden().at("prepended pieces").at("changes"); }

TEST(Options, MatchHuggingFace) {
  int variants = 0;
  for (const auto& [name, record] : golden().items()) {
    if (!record.contains("changes")) continue;
    SCOPED_TRACE(name);
    Json file = golden().at("tiny");
    file.update(record["changes"]);
    expect_golden(Tokenizer(file.dump()), golden().at("tiny texts"), record);
    ++variants;
  }
  EXPECT_GT(variants, 0);
}

TEST(Options, MergesMayBeWrittenAsLines) {
  Json file = golden().at("tiny");
  Json& merges = file["model"]["merges"];
  for (Json& merge : merges)
    merge = merge[0].get<std::string>() + " " + merge[1].get<std::string>();
  merges.insert(merges.begin(), "#version: 0.2");
  expect_golden(Tokenizer(file.dump()), golden().at("tiny texts"), golden().at("plain"));
}

TEST(Options, IgnoreMergesTakesWholeWordsFromTheVocabulary) {
  const Tokenizer ignoring = tiny(R"({"model": {"ignore_merges": true}})");
  EXPECT_EQ(tiny().encode("abc"), ids_of(ignoring, {"ab", "c"}));
  EXPECT_EQ(ignoring.encode("abc"), ids_of(ignoring, {"abc"}));
  EXPECT_EQ(ignoring.encode(" abc"), ids_of(ignoring, {"Ġabc"}));
  EXPECT_EQ(ignoring.encode("abcc"), ids_of(ignoring, {"ab", "c", "c"}));
}

TEST(Options, TemplateFramesTheText) {
  const Tokenizer framed = tiny(R"({"post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}},
                 {"SpecialToken": {"id": "e"}}],
      "special_tokens": {"s": {"ids": [70, 71]}, "e": {"ids": [72]}}}})");
  EXPECT_EQ(framed.encode("c"), (Ids{70, 71, *framed.find("c"), 72}));
  EXPECT_EQ(framed.encode(""), (Ids{70, 71, 72}));
  EXPECT_EQ(framed.encode("", false), Ids());
}

TEST(Options, FindKnowsAddedAndVocabularyTokens) {
  const Tokenizer tokenizer = tiny(R"({"added_tokens": [{"content": "<s>"}]})");
  const Json& vocab = golden().at("tiny").at("model").at("vocab");
  EXPECT_EQ(tokenizer.find("<s>"), static_cast<Token>(vocab.size()));
  EXPECT_EQ(tokenizer.find("Ġa"), vocab.at("Ġa").get<Token>());
  EXPECT_EQ(tokenizer.find(" a"), std::nullopt);
}

TEST(Options, ThoseThatChangeNothingAreTaken) {
  const Tokenizer padded = tiny(R"({"padding": {"strategy": {"Fixed": 8}},
      "truncation": {"max_length": 1},
      "model": {"dropout": 0.0, "continuing_subword_prefix": ""}})");
  EXPECT_EQ(padded.encode("aab"), tiny().encode("aab"));
}

TEST(Options, U180eIsNotWhiteSpace) {
  const Ids joined = tiny().encode(" \u180E");
  Ids cut = tiny().encode("\u180E");
  cut.insert(cut.begin(), *tiny().find("Ġ"));
  ASSERT_NE(cut, joined);
  for (const char* pattern : {R"(\s+)", R"(\S+)", R"([^\s]+)"}) {
    EXPECT_EQ(split_by(pattern).encode(" \u180E"), cut) << pattern;
  }
}

TEST(SentencePiece, FollowsTheClassAsTransformersDoes) {
  ASSERT_FALSE(golden().at("classes").empty());
  for (const Json& record : golden().at("classes")) {
    SCOPED_TRACE(record["model"].dump() + record["config"].dump());
    text::TokenizerConfig config(record["config"].dump());
    config.read_model_type(record["model"].dump());
    const Tokenizer tokenizer =
        detail::TokenizerAccess::make(text::TokenizerFile(llama_file().dump()), config);
    expect_golden(tokenizer, golden().at("tiny texts"), record);
  }
}

TEST(SentencePiece, StripsOnlyTheFirstSpaceOfAText) {
  const Tokenizer llama(llama_file().dump());
  const Token word = *llama.find("▁a");
  StreamDecoder stream(llama);
  EXPECT_EQ(stream.push(*llama.find("<l>")), "");
  EXPECT_EQ(stream.push(word), "a");
  EXPECT_EQ(stream.push(word), " a");
  EXPECT_EQ(stream.finish(), "");
  EXPECT_EQ(stream.push(word), "a");
}

TEST(SentencePiece, StreamsWholeCharactersFromByteTokens) {
  const Tokenizer llama(llama_file().dump());
  StreamDecoder stream(llama);
  EXPECT_EQ(stream.push(*llama.find("<0xE3>")), "");
  EXPECT_EQ(stream.push(*llama.find("<0x80>")), "");
  EXPECT_EQ(stream.push(*llama.find("<0x80>")), "\u3000");
  EXPECT_EQ(stream.push(*llama.find("<0xE3>")), "");
  EXPECT_EQ(stream.push(*llama.find("a")), "\uFFFDa");
}

TEST(SentencePiece, AnUnknownTokenMustExistOnlyWhenItIsNeeded) {
  const Tokenizer tokenizer = tiny(R"({"model": {"unk_token": "<unk>"}})");
  EXPECT_EQ(tokenizer.encode("ab"), tiny().encode("ab"));
  expect_error([&] { tokenizer.encode("a_"); }, R"(unk_token, "<unk>")");
}

TEST(Limits, BoundWhatANormalizerMakesOfAText) {
  const std::string twice = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})";
  const Tokenizer tokenizer = tiny(R"({"normalizer": {"type": "Sequence", "normalizers": [)" +
                                   repeat(twice + ",", 15) + twice + "]}}");
  expect_error([&] { tokenizer.encode(repeat("a", 100)); }, "turns 100 bytes into 800");
}

TEST(Refusals, NameTheOption) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"normalizer": {"type": "NFKC"}})", R"(normalizer.type is "NFKC")"},
      {R"({"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}}})", "pattern is {"},
      {R"({"normalizer": {"type": "Replace", "pattern": {"String": ""}}})", "1 to 64 bytes"},
      {R"({"normalizer": {"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaa"}})",
       "over 4 times as long"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", R"(pre_tokenizer.type is "Whitespace")"},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "ab"}})", "not one character"},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "last",
                             "add_prefix_space": null}})",
       R"(prepend_scheme is "last")"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "Doubled"}})", R"("Doubled")"},
      {R"({"pre_tokenizer": {"type": "Sequence",
           "pretokenizers": [{"type": "ByteLevel"}, {"type": "Digits"}]}})",
       R"(pretokenizers[1].type is "Digits", which is not supported after ByteLevel)"},
      {R"({"pre_tokenizer": {"use_regex": 1}})", "use_regex is 1, where true or false"},
      {R"({"post_processor": {"type": "BertProcessing"}})", "BertProcessing"},
      {R"({"post_processor": {"type": "TemplateProcessing", "single": []}})", "exactly once"},
      {R"({"decoder": {"type": "WordPiece"}})", R"(decoder.type is "WordPiece")"},
      {R"({"decoder": null})", "decoder is missing"},
      {R"({"decoder": {"type": "Sequence", "decoders": [{"type": "Strip"}, {"type": "Fuse"}]}})",
       R"(decoders[0].type is "Strip", which is not supported at this place)"},
      {R"({"decoder": {"type": "Sequence",
           "decoders": [{"type": "Fuse"}, {"type": "Strip", "stop": 1}]}})",
       "decoders[1].stop is 1"},
      {R"({"model": {"type": "Unigram", "vocab": [["a", -1.5]]}})", R"(type is "Unigram")"},
      {R"({"model": {"dropout": 0.5}})", "model.dropout is 0.5"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"merges": null}})", "model.merges is missing"},
      {R"({"model": {"merges": ["a b", "a b c"]}})", "merges[1] is not a pair"},
      {R"({"model": {"merges": [["a"]]}})", "merges[0] is not a pair"},
      {R"({"model": {"merges": [["a", ["b"]]]}})", "merges[0] is not a pair"},
      {R"({"model": {"merges": ["c c"]}})", R"(merges[0] is "cc", which model.vocab lacks)"},
      {R"({"model": {"vocab": {"z": -1}}})", "needs an id from 0"},
      {R"({"model": {"vocab": {"z": 4294967296}}})", "needs an id from 0"},
      {R"({"model": {"vocab": {"z": 0}}})", "two tokens the id 0"},
      {R"({"added_tokens": [{"content": "x"}, {"content": "x"}]})", "listed twice"},
      {R"({"added_tokens": [7]})", "added_tokens[0] is 7, where an object"},
  };
  for (const auto& row : cases) expect_error([&] { tiny(row.first); }, row.second);
}

TEST(Refusals, NameSyntaxThatRegexEnginesReadDifferently) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(a\w)", R"(1: \w)"}, {R"(\h)", R"(0: \h)"},           {R"(\C)", R"(0: \C)"},
      {"a$", "1: $"},         {"(?i:ss)", "0: (?i:"},          {"a{1,2}+", "1: {1,2}+"},
      {"a{,2}", "1: {,2}"},   {"[a&&b]", "0: [a&&b]"},         {"[a[b]]", "0: [a[b]]"},
      {"(*ACCEPT)", "0: (*"}, {R"(\p{Han})", R"(0: \p{Han})"},
  };
  for (const auto& row : cases) {
    expect_error([&] { split_by(row.first); },
                 std::string("unsupported syntax at byte ") + row.second);
  }
  expect_error([] { split_by("(a"); }, "missing closing parenthesis");
}

TEST(Files, MayHaveABomAndCrlf) {
  const Tokenizer saved("\xEF\xBB\xBF\r\n" + golden().at("tiny").dump() + "\r\n");
  EXPECT_EQ(saved.encode("aab"), tiny().encode("aab"));
}

TEST(Files, ThatAreSomethingElseGetAMessage) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "not valid JSON"},
      {R"({"model": {"vocab": {"a)", "not valid JSON"},
      {"[]", "where an object is needed"},
      {"\xFF\xFE{", "UTF-16"},
      {"version https://git-lfs", "Git LFS pointer"},
  };
  for (const auto& row : cases) expect_error([&] { Tokenizer{row.first}; }, row.second);
}

TEST(Limits, BoundTheFile) {
  expect_error([] { Tokenizer{std::string(65 << 20, ' ')}; }, "the limit is 67108864");
  expect_error([] { split_by(std::string(5000, 'a')); }, "5000 bytes");
  expect_error([] { tiny(R"({"added_tokens": [{"content": ")" + std::string(300, 'x') + "\"}]}"); },
               "300 bytes");
}

TEST(Text, InvalidUtf8IsRefusedWithItsOffset) {
  const Tokenizer tokenizer = tiny();
  for (const char* bytes : {"\x80", "\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF",
                            "\xF4\x90\x80\x80", "\xE2\x82", "\xE2\x82z", "\xFF"}) {
    expect_error([&] { tokenizer.encode(std::string("aé") + bytes); }, "UTF-8 at byte 3");
  }
  expect_error([&] { tokenizer.decode(Ids{-1}); }, "negative id -1");
}

TEST(Text, EachBrokenCharacterBecomesOneReplacement) {
  std::string bytes = "\xF0\x9F\xA6z\xED\xA0\xC3\xA9\xE2\x82";
  EXPECT_EQ(io::take_characters(bytes), "\uFFFDz\uFFFD\uFFFDé");
  EXPECT_EQ(bytes, "\xE2\x82");
}

TEST(Text, NfcSortsComposesAndExcludes) {
  EXPECT_EQ(text::to_nfc("a" + repeat("\u0301\u0323", 50'000)),
            "\u1EA1" + repeat("\u0323", 49'999) + repeat("\u0301", 50'000));
  EXPECT_EQ(text::to_nfc("\u1100\u1161\u11A8 \uAC00\u11A7"), "\uAC01 \uAC00\u11A7");
  EXPECT_EQ(text::to_nfc("\u0958\u212B\u1F82"), "\u0915\u093C\u00C5\u1F82");
}

TEST(Threads, ShareOneTokenizer) {
  const Tokenizer tokenizer = split_by(R"(\s+|\d)");
  const std::string text = repeat("aab 12 cab", 500);
  const auto encode = [&] { return tokenizer.encode(text); };
  std::array<std::future<Ids>, 4> results;
  for (auto& result : results) result = std::async(std::launch::async, encode);
  for (auto& result : results) EXPECT_EQ(result.get(), encode());
}

}  // namespace
}  // namespace flashmoon
