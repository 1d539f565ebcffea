// The pipeline: added tokens, the normalizer, more added tokens, words, BPE, and a frame.
// Truncation and padding are left out: transformers applies them only to a call that asks.
#include "flashmoon/tokenizer.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "core/message.h"
#include "io/utf8.h"
#include "text/mark.h"
#include "text/tokenizer/access.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/detokenizer.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/presets.h"

namespace flashmoon {
namespace {

using text::Setting;

// Each byte may become an id of four.
constexpr std::size_t kMaxTextBytes = 256 << 20;
constexpr std::size_t kMaxFrameTokens = 256;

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
      : normalizer(root["normalizer"]),
        pre_tokenizer(root["pre_tokenizer"]),
        bpe(root["model"], file, pre_tokenizer.is_byte_level()),
        frame(read_frame(root["post_processor"])),
        detokenizer(root["decoder"]) {
    const bool special_is_text = config.root()["split_special_tokens"].flag();
    std::vector<text::AddedToken> raw;
    std::vector<text::AddedToken> normal;
    std::string storage;
    for (text::AddedToken& token :
         read_added_tokens(root["added_tokens"], config.tokens(), bpe.vocabulary())) {
      added_ids.emplace(token.content, token.id);
      if (token.normalized) token.content = normalizer.apply(token.content, storage);
      added.emplace(token.id, token);
      if (token.content.empty() || (special_is_text && token.special)) continue;
      (token.normalized ? normal : raw).push_back(token);
    }
    if (file.is_framed_by_config) frame = frame_asked_by(config.root(), added_ids);
    in_raw_text = text::AddedTokenFinder(std::move(raw));
    in_normal_text = text::AddedTokenFinder(std::move(normal));
  }

  /// Empty if the id has no token, or is skipped.
  std::string_view token_of(Token id, bool skip_special) const {
    require(id >= 0, "cannot decode the negative id ", id);
    const auto entry = added.find(id);
    if (entry == added.end()) return bpe.vocabulary().token(id);
    return skip_special && entry->second.special ? std::string_view() : entry->second.content;
  }

  std::vector<Token> encode(std::string_view text, const text::ControlTokens& control) const {
    require(text.size() <= kMaxTextBytes, "the text has ", text.size(), " bytes, and the limit is ",
            kMaxTextBytes);
    io::require_utf8(text, "the text");
    std::vector<Token> ids;
    text::Bpe::Scratch scratch;
    std::string storage;
    std::string unmarked;
    // A mark would keep characters from composing, so it stays only while tokens are sought.
    const auto unmark_if = [&](bool is_time, std::string_view part) -> std::string_view {
      return control && is_time ? unmarked = text::without_marks(part) : part;
    };
    const text::TextVisitor encode_word = [&](std::string_view word) {
      const std::size_t first = ids.size();
      bpe.encode(word, scratch, ids);
      if (control) spell_out(*control, word, first, ids);
    };
    const text::TextVisitor encode_between_tokens = [&](std::string_view raw) {
      const bool is_last_search = in_normal_text.is_empty();
      const std::string_view normal = normalizer.apply(unmark_if(is_last_search, raw), storage);
      in_normal_text.split(normal, control, ids, [&](std::string_view words) {
        const bool is_first = raw.data() == text.data() && words.data() == normal.data();
        pre_tokenizer.for_each_word(unmark_if(!is_last_search, words), is_first, encode_word);
      });
    };
    in_raw_text.split(text, control, ids, encode_between_tokens);
    return ids;
  }

  /// Merging can arrive at a control token too. Among a word's ids, from `first`, each such one
  /// gives way to its letters.
  void spell_out(std::span<const Token> control, std::string_view word, std::size_t first,
                 std::vector<Token>& ids) const {
    const auto is_control = [&](Token id) { return std::ranges::binary_search(control, id); };
    const std::span<const Token> merged = std::span(ids).subspan(first);
    if (std::ranges::none_of(merged, is_control)) return;
    const std::vector<Token> earlier(merged.begin(), merged.end());
    ids.resize(first);
    text::Bpe::Scratch scratch;
    std::map<Token, bool> is_spelled;  // The unknown token also stands for other text.
    for (const Token id : earlier) {
      std::string_view letters = token_of(id, false);
      if (is_control(id) && !is_spelled.contains(id)) {
        is_spelled[id] = word.find(letters) != std::string_view::npos;
      }
      if (!is_control(id) || !is_spelled[id]) {
        ids.push_back(id);
        continue;
      }
      for (; !letters.empty(); letters.remove_prefix(io::first_character(letters).size())) {
        bpe.encode(io::first_character(letters), scratch, ids);
      }
    }
  }

  text::Normalizer normalizer;
  text::PreTokenizer pre_tokenizer;
  text::Bpe bpe;
  Frame frame;
  text::Detokenizer detokenizer;
  std::map<std::string, Token> added_ids;
  std::unordered_map<Token, text::AddedToken> added;
  text::AddedTokenFinder in_raw_text;
  text::AddedTokenFinder in_normal_text;
};

Tokenizer detail::TokenizerAccess::make(text::TokenizerFile file,
                                        const text::TokenizerConfig& config) {
  if (config.has_llama_steps()) text::take_llama_steps(file.settings, config.root());
  const Setting root(file.settings, "", file.vocabulary.origin().file);
  return Tokenizer(std::make_shared<const Tokenizer::State>(root, file, config));
}

void detail::TokenizerAccess::follow(StreamDecoder& decoder, std::span<const Token> earlier) {
  decoder.has_begun_ = std::ranges::any_of(earlier, [&](Token id) {
    return id >= 0 &&
           !decoder.tokenizer_.state_->token_of(id, decoder.skip_special_tokens_).empty();
  });
}

std::string detail::TokenizerAccess::bytes_of(const Tokenizer& tokenizer, Token id) {
  return tokenizer.state_->detokenizer.bytes_of(tokenizer.state_->token_of(id, false), false);
}

std::optional<Token> detail::TokenizerAccess::find_added(const Tokenizer& tokenizer,
                                                         std::string_view content) {
  const auto found = tokenizer.state_->added_ids.find(std::string(content));
  return found == tokenizer.state_->added_ids.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Token> detail::TokenizerAccess::encode_marked(const Tokenizer& tokenizer,
                                                          std::string_view text,
                                                          std::span<const Token> control) {
  return tokenizer.state_->encode(text, control);
}

std::vector<Token> detail::TokenizerAccess::special_tokens(const Tokenizer& tokenizer) {
  std::vector<Token> ids;
  for (const auto& [id, token] : tokenizer.state_->added) {
    if (token.special) ids.push_back(id);
  }
  std::ranges::sort(ids);
  return ids;
}

Tokenizer::Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Tokenizer::Tokenizer(std::string_view tokenizer_json)
    : Tokenizer(detail::TokenizerAccess::make(text::TokenizerFile(tokenizer_json),
                                              text::TokenizerConfig("{}"))) {}

std::vector<Token> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  std::vector<Token> ids = state_->encode(text, std::nullopt);
  if (add_special_tokens) {
    const Frame& frame = state_->frame;
    ids.insert(ids.begin(), frame.before.begin(), frame.before.end());
    ids.insert(ids.end(), frame.after.begin(), frame.after.end());
  }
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
  const Tokenizer::State& state = *tokenizer_.state_;
  const std::string_view token = state.token_of(id, skip_special_tokens_);
  if (token.empty()) return {};
  unfinished_ += state.detokenizer.bytes_of(token, !std::exchange(has_begun_, true));
  return io::take_characters(unfinished_);
}

std::string StreamDecoder::finish() {
  has_begun_ = false;
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : io::kReplacementCharacter);
}

}  // namespace flashmoon
