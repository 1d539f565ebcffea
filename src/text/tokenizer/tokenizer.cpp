// The pipeline: added tokens, NFC, more added tokens, words, BPE, and the post-processor's frame.
// Truncation and padding are left out: transformers applies them only to a call that asks.
#include "flashmoon/tokenizer.h"

#include <map>
#include <unordered_map>
#include <utility>

#include "core/message.h"
#include "io/utf8.h"
#include "text/tokenizer/access.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace flashmoon {
namespace {

using text::Setting;

// Each byte may become an id of four.
constexpr std::size_t kMaxTextBytes = 256 << 20;
constexpr std::size_t kMaxFrameTokens = 256;

bool reads_as_nfc(const Setting& normalizer) {
  const std::vector<Setting> steps = normalizer.steps("normalizers");
  for (const Setting& step : steps) {
    if (!step["type"].is("NFC")) step["type"].refuse();
  }
  return !steps.empty();
}

/// The special tokens that the post-processor puts round a text.
struct Frame {
  std::vector<Token> before;
  std::vector<Token> after;
};

Frame read_template(const Setting& processor) {
  Frame frame;
  int texts = 0;
  for (const Setting& piece : processor["single"].items()) {
    if (const Setting sequence = piece["Sequence"]; !sequence.is_null()) {
      if (!sequence["id"].is("A")) sequence["id"].refuse();
      ++texts;
      continue;
    }
    const std::string_view name = piece["SpecialToken"]["id"].text();
    for (const Setting& id : processor["special_tokens"][name]["ids"].items()) {
      (texts == 0 ? frame.before : frame.after).push_back(id.token());
    }
    require(frame.before.size() + frame.after.size() <= kMaxFrameTokens,
            "tokenizer.json: post_processor adds more than ", kMaxFrameTokens, " tokens");
  }
  if (texts != 1) processor["single"].refuse("which does not hold the text exactly once");
  return frame;
}

Frame read_frame(const Setting& post_processor) {
  std::optional<Frame> frame;
  for (const Setting& step : post_processor.steps("processors")) {
    if (step["type"].is("ByteLevel")) continue;  // It changes only offsets.
    if (!step["type"].is("TemplateProcessing")) step["type"].refuse();
    if (frame) step["type"].refuse("which is supported only once");
    frame = read_template(step);
  }
  return frame.value_or(Frame());
}

Frame frame_asked_by(const Setting& config, const std::map<std::string, Token>& added_ids) {
  const auto side = [&](const char* wanted, const char* name) -> std::vector<Token> {
    if (!config[wanted].flag() || config[name].is_null()) return {};
    const auto token = added_ids.find(std::string(text::content_of(config[name]).text()));
    return token == added_ids.end() ? std::vector<Token>() : std::vector{token->second};
  };
  return {side("add_bos_token", "bos_token"), side("add_eos_token", "eos_token")};
}

}  // namespace

struct Tokenizer::State {
  State(const Setting& root, text::TokenizerFile& file, const text::TokenizerConfig& config)
      : nfc(reads_as_nfc(root["normalizer"])),
        pre_tokenizer(root["pre_tokenizer"]),
        bpe(root["model"], std::move(file.vocabulary), file.merges),
        frame(read_frame(root["post_processor"])) {
    if (!root["decoder"]["type"].is("ByteLevel")) root["decoder"]["type"].refuse();
    const bool special_is_text = config.root()["split_special_tokens"].flag();
    std::vector<text::AddedToken> raw;
    std::vector<text::AddedToken> normal;
    for (text::AddedToken& token :
         read_added_tokens(root["added_tokens"], config.tokens(), bpe.vocabulary())) {
      added_ids.emplace(token.content, token.id);
      if (nfc && token.normalized) token.content = text::to_nfc(token.content);
      added.emplace(token.id, token);
      if (special_is_text && token.special) continue;
      (token.normalized ? normal : raw).push_back(token);
    }
    if (file.is_framed_by_config) frame = frame_asked_by(config.root(), added_ids);
    in_raw_text = text::AddedTokenFinder(std::move(raw));
    in_normal_text = text::AddedTokenFinder(std::move(normal));
  }

  std::string bytes_of(Token id, bool skip_special) const {
    require(id >= 0, "cannot decode the negative id ", id);
    const auto entry = added.find(id);
    if (entry == added.end()) return text::unspell(bpe.vocabulary().token(id));
    return skip_special && entry->second.special ? "" : text::unspell(entry->second.content);
  }

  bool nfc;
  text::PreTokenizer pre_tokenizer;
  text::Bpe bpe;
  Frame frame;
  std::map<std::string, Token> added_ids;
  std::unordered_map<Token, text::AddedToken> added;
  text::AddedTokenFinder in_raw_text;
  text::AddedTokenFinder in_normal_text;
};

Tokenizer detail::TokenizerAccess::make(text::TokenizerFile file,
                                        const text::TokenizerConfig& config) {
  return Tokenizer(std::make_shared<const Tokenizer::State>(Setting(file.settings), file, config));
}

Tokenizer::Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Tokenizer::Tokenizer(std::string_view tokenizer_json)
    : Tokenizer(detail::TokenizerAccess::make(text::TokenizerFile(tokenizer_json),
                                              text::TokenizerConfig("{}"))) {}

std::vector<Token> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  require(text.size() <= kMaxTextBytes, "the text has ", text.size(), " bytes, and the limit is ",
          kMaxTextBytes);
  io::require_utf8(text, "the text");
  const State& state = *state_;
  std::vector<Token> ids;
  text::Bpe::Scratch scratch;
  const text::TextVisitor encode_word = [&](std::string_view word) {
    state.bpe.encode(word, scratch, ids);
  };
  const text::TextVisitor encode_words = [&](std::string_view words) {
    state.pre_tokenizer.for_each_word(words, encode_word);
  };

  if (add_special_tokens) ids = state.frame.before;
  state.in_raw_text.split(text, ids, [&](std::string_view raw) {
    state.in_normal_text.split(state.nfc ? text::to_nfc(raw) : raw, ids, encode_words);
  });
  if (add_special_tokens) ids.insert(ids.end(), state.frame.after.begin(), state.frame.after.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const Token> ids, bool skip_special_tokens) const {
  StreamDecoder decoder(*this, skip_special_tokens);
  std::string text;
  for (const Token id : ids) text += decoder.push(id);
  text += decoder.finish();
  return text;
}

std::optional<Token> Tokenizer::find(std::string_view token) const {
  const std::string key(token);
  const auto added = state_->added_ids.find(key);
  return added != state_->added_ids.end() ? added->second : state_->bpe.vocabulary().find(key);
}

StreamDecoder::StreamDecoder(Tokenizer tokenizer, bool skip_special_tokens)
    : tokenizer_(std::move(tokenizer)), skip_special_tokens_(skip_special_tokens) {}

std::string StreamDecoder::push(Token id) {
  unfinished_ += tokenizer_.state_->bytes_of(id, skip_special_tokens_);
  return io::take_characters(unfinished_);
}

std::string StreamDecoder::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : io::kReplacementCharacter);
}

}  // namespace flashmoon
