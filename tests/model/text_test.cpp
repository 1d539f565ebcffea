// What differs between families in a model's text: markers of thoughts, first spaces, and where the
// template lies.
#include "llm/reply_text.h"
#include "llm/tokenizer_files.h"
#include "model/golden.h"

namespace flashmoon::test {
namespace {

using io::Json;
using testing::ElementsAre;

/// The tiny Qwen3's tokenizer, with these special tokens for <think> and </think>.
Json with_markers(const char* start, const char* end) {
  Json file = read_json(golden("qwen3") / "tokenizer.json");
  for (Json& token : file["added_tokens"]) {
    if (token["special"] == true) continue;
    token.update({{"content", token["content"] == "<think>" ? start : end}, {"special", true}});
  }
  return file;
}

/// With thoughts in braces.
std::string reply_text(const Json& file, const std::string& prompt, const std::string& written) {
  const Tokenizer tokenizer(file.dump());
  std::string marked;
  bool thinking = false;
  const GenerateOptions options{.on_text = [&](const Piece& piece) {
    if (std::exchange(thinking, piece.thinking) != piece.thinking) marked += thinking ? '{' : '}';
    marked += piece.text;
  }};
  llm::ReplyText reply(tokenizer, tokenizer.encode(prompt), options);
  for (const Token token : tokenizer.encode(written, false)) reply.push(token);
  reply.finish();
  return marked;
}

TEST(Thoughts, OfEveryFamilyAreWithinThinkTags) {
  const Json gemma = with_markers("<|channel>", "<channel|>");
  EXPECT_EQ(reply_text(gemma, "", "<|channel>thought\nhm<channel|>So"), "{<think>\nhm</think>}So");
  EXPECT_EQ(reply_text(gemma, "", "<|channel>thou art<channel|>"), "{<think>thou art</think>");
  EXPECT_EQ(reply_text(gemma, "", "<|channel>thou"), "{<think>thou");
  EXPECT_EQ(reply_text(gemma, "<|channel>thought\n<channel|>", "A <think>"), "A <think>");
  const Json mistral = with_markers("[THINK]", "[/THINK]");
  EXPECT_EQ(reply_text(mistral, "", "[THINK]hm[/THINK]So"), "{<think>hm</think>}So");
  EXPECT_EQ(reply_text(mistral, "[THINK]", "hm[/THINK]So"), "{hm</think>}So");
}

TEST(Thoughts, GoBackToTheTemplateInItsOwnMarkers) {
  const Tokenizer gemma(with_markers("<|channel>", "<channel|>").dump());
  EXPECT_EQ(llm::ThoughtMarkers::of(gemma).for_template("<think>\nhm</think>"),
            "<|channel>thought\nhm<channel|>");

  const ModelCopy copy("qwen3");
  copy.write("tokenizer.json", with_markers("[THINK]", "[/THINK]").dump());
  const Model model = copy.load();
  GenerateOptions options = greedy(1);
  options.logit_bias = {{*model.tokenizer().find("[THINK]"), 100}};
  Chat chat(model);
  EXPECT_EQ(chat.send("Hi", options).text, "<think>");
  EXPECT_EQ(chat.messages.back().content, "[THINK][/THINK]");
}

/// Gives the tiny Qwen3 a tokenizer in the style of Llama 2.
void use_pieces(const ModelCopy& copy) {
  const Json file = read_json("tests/tokenizer/golden.json")["prepended pieces"]["changes"];
  copy.write("tokenizer.json", file.dump());
  copy.write("tokenizer_config.json", R"({"chat_template": "{{ messages[-1].content }}"})");
}

TEST(FirstSpace, StaysInAContinuationButNotInAChatsTurn) {
  const ModelCopy copy("qwen3");
  use_pieces(copy);
  const Model model = copy.load();
  GenerateOptions options = greedy(2);
  options.logit_bias = {{*model.tokenizer().find("▁a"), 100}};
  EXPECT_EQ(Sequence(model).generate(model.tokenizer().encode("b"), options).text, " a a");
  EXPECT_EQ(Sequence(model).generate(model.tokenizer().encode("<l>"), options).text, "a a");
  EXPECT_EQ(Chat(model).send("b", options).text, "a a");
}

TEST(TokenizerFiles, TheModelsTypeDecidesWhetherTheClassCounts) {
  const ModelCopy copy("qwen3");
  use_pieces(copy);
  copy.patch("tokenizer_config.json", R"({"tokenizer_class": "LlamaTokenizer"})");
  const auto round_trip = [&] {
    const Tokenizer tokenizer =
        llm::read_tokenizer(llm::sources_of(folder_files(copy.path()))).get();
    return tokenizer.decode(tokenizer.encode("a<l>b"));
  };
  EXPECT_EQ(round_trip(), "ab");
  copy.patch("config.json", R"({"model_type": "mistral"})");
  EXPECT_EQ(round_trip(), "a b");
}

TEST(TokenizerFiles, AProcessorMayHoldTheTemplate) {
  const ModelCopy copy("qwen3");
  copy.patch("tokenizer_config.json", R"({"chat_template": null, "processor_class": "Any"})");
  copy.write("chat_template.json", R"({"chat_template": "{{ bos_token }}"})");
  EXPECT_THAT(Chat(copy.load()).prompt_for("Hi"), ElementsAre(256));
}

TEST(TokenizerFiles, ComeFromGgufMetadata) {
  Json metadata = Json::parse(R"({"tokenizer.ggml.model": "llama",
      "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", "<|end|>", "▁", "a"],
      "tokenizer.ggml.token_type": [2, 3, 3, 3, 1, 1], "tokenizer.ggml.scores": [0, 0, 0, 0, 0, 0]})");
  EXPECT_THAT(std::get<Error>(llm::TokenizerFiles::of_gguf(metadata).chat_template()).what(),
              testing::HasSubstr("tokenizer.chat_template"));

  metadata["tokenizer.chat_template"] = "{{ messages[0].content + eos_token }}";
  const auto files = llm::TokenizerFiles::of_gguf(metadata);
  const Tokenizer tokenizer = files.read_tokenizer().get();
  const std::vector<ChatMessage> messages{{"user", "a"}};
  const std::string prompt = std::get<text::ChatTemplate>(files.chat_template()).render(messages);
  EXPECT_THAT(tokenizer.encode(prompt, false), ElementsAre(1, 4, 5, 2));
  EXPECT_EQ(files.end_token(tokenizer), 2);
  EXPECT_THAT(files.end_tokens(), ElementsAre(2, 3));
}

}  // namespace
}  // namespace flashmoon::test
