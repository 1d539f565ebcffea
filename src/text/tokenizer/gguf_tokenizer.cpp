#include "text/tokenizer/gguf_tokenizer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <set>

#include "core/message.h"
#include "io/utf8.h"
#include "text/tokenizer/access.h"
#include "text/tokenizer/gguf_kinds.h"

namespace flashmoon::text {
namespace {

using io::Json;

constexpr Origin kGguf{"the GGUF file", "tokenizer.ggml.tokens", "tokenizer.ggml.merges"};
constexpr std::size_t kMaxMergeBytes = 64 << 20;
constexpr std::size_t kMaxAddedTokens = 1 << 16;

enum class TokenType : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

// A file has one eos_token_id, where generation_config.json may have had several.
constexpr auto kEndsOfTurns = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>",
     "<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>", "<｜end▁of▁sentence｜>"});

/// One of the metadata's arrays, too long for each item to be a Setting.
class LongList {
 public:
  LongList(const Json& metadata, const char* key, std::size_t least, std::size_t most)
      : items_(io::member(metadata, key)), key_(key) {
    if (!items_.is_array()) Setting(items_, key, kGguf.file).refuse("where a list is needed");
    require(size() >= least && size() <= most, kGguf.file, ": ", key, " has ", size(),
            " entries, where ", least, " to ", most, " are needed");
  }

  std::size_t size() const { return items_.size(); }

  std::string_view text(std::size_t at) const {
    if (!items_[at].is_string()) refuse(at, "where a string is needed");
    return items_[at].get_ref<const std::string&>();
  }

  float number(std::size_t at) const {
    const double value = items_[at].is_number() ? items_[at].get<double>() : NAN;
    if (std::isnan(value)) refuse(at, "where a number is needed");
    return static_cast<float>(std::clamp(value, -1e38, 1e38));
  }

  [[noreturn]] void refuse(std::size_t at, std::string_view reason) const {
    Setting(items_[at], concat(key_, '[', at, ']'), kGguf.file).refuse(reason);
  }

 private:
  const Json& items_;
  const char* key_;
};

class GgufReader {
 public:
  GgufReader(const Json& metadata, const std::function<void(std::string_view)>& warn)
      : metadata_(metadata),
        keys_(metadata, "", kGguf.file),
        warn_(warn),
        kind_(read_gguf_kind(keys_)),
        tokens_(metadata, kGguf.tokens, 1, kMaxTokens) {}

  GgufTokenizer read() && {
    file_.settings = kind_.settings;
    read_tokens();
    kind_.has_scores ? read_scores() : read_merges();
    read_special_tokens();
    const std::string config = config_.dump();
    return {detail::TokenizerAccess::make(std::move(file_), TokenizerConfig(config)), config,
            chat_template(), std::vector(ends_.begin(), ends_.end())};
  }

 private:
  void read_tokens() {
    constexpr const char* kTypes = "tokenizer.ggml.token_type";
    std::optional<LongList> types;
    if (metadata_.contains(kTypes)) types.emplace(metadata_, kTypes, tokens_.size(), kMaxTokens);
    for (std::size_t id = 0; id < tokens_.size(); ++id) {
      const float number = types ? types->number(id) : 1;
      if (number < 0 || number > 6) types->refuse(id, "which is not a type of token");
      const auto type = static_cast<TokenType>(number);
      const std::string_view token = tokens_.text(id);
      if (type == TokenType::unused || token.empty()) continue;
      if (!io::is_utf8(token)) tokens_.refuse(id, "which is not valid UTF-8");
      file_.vocabulary.add(token, static_cast<Token>(id));
      if (type >= TokenType::unknown && type <= TokenType::user_defined) {
        add_token(token, static_cast<Token>(id), type != TokenType::user_defined);
      }
    }
  }

  void add_token(std::string_view token, Token id, bool is_special) {
    // To Gemma, </s> is HTML.
    if (std::ranges::count(kEndsOfTurns, token) > 0 || (is_special && token == "</s>")) {
      ends_.insert(id);
    }
    // The file has no place for this flag, on which Phi's templates rely.
    const bool rstrip = io::member(metadata_, "general.architecture") == "phi3" &&
                        token != "<unk>" && token != "<s>" && token != "<|endoftext|>";
    Json& added = file_.settings["added_tokens"];
    require(added.size() < kMaxAddedTokens, kGguf.file, " has more than ", kMaxAddedTokens,
            " control and user-defined tokens");
    added.push_back(
        {{"content", token}, {"special", is_special}, {"normalized", false}, {"rstrip", rstrip}});
  }

  void read_scores() {
    const LongList scores(metadata_, "tokenizer.ggml.scores", tokens_.size(), kMaxTokens);
    for (std::size_t id = 0; id < tokens_.size(); ++id) file_.scores.push_back(scores.number(id));
  }

  void read_merges() {
    // The writer leaves out an empty list, which is right if the ordinary tokens are just the
    // bytes.
    const Json& types = io::member(metadata_, "tokenizer.ggml.token_type");
    const auto ordinary =
        std::count(types.begin(), types.end(), static_cast<int>(TokenType::normal));
    if (ordinary == 256 && !metadata_.contains(kGguf.merges)) return;
    const LongList merges(metadata_, kGguf.merges, 0, kMaxMerges);
    for (std::size_t rank = 0; rank < merges.size(); ++rank) {
      const std::string_view pair = merges.text(rank);
      const std::size_t space = pair.find(' ', 1);
      if (space == std::string_view::npos) merges.refuse(rank, "which is not a pair of tokens");
      require(file_.merges.text.size() + pair.size() <= kMaxMergeBytes, kGguf.file, ": ",
              kGguf.merges, " has more than ", kMaxMergeBytes, " bytes");
      file_.merges.add_token(pair.substr(0, space));
      file_.merges.add_token(pair.substr(space + 1));
    }
  }

  void read_special_tokens() {
    const auto name = [&](const char* in_config, const char* in_file, Token of_sentencepiece) {
      const std::optional<Token> id = id_of(in_file, kind_.has_scores ? of_sentencepiece : -1);
      if (id) config_[in_config] = file_.vocabulary.token(*id);
      return id;
    };
    name("bos_token", "bos", 1);
    if (kind_.has_scores && name("unk_token", "unknown", 0)) {
      file_.settings["model"]["unk_token"] = config_["unk_token"];
    }
    for (const auto id : {name("eos_token", "eos", 2), id_of("eot", -1), id_of("eom", -1)}) {
      if (id) ends_.insert(*id);
    }
    config_["add_bos_token"] = kind_.adds_bos;
    config_["add_eos_token"] = keys_["tokenizer.ggml.add_eos_token"].flag();
    file_.is_framed_by_config = true;
  }

  std::optional<Token> id_of(const char* role, Token if_absent) const {
    const std::string key = concat("tokenizer.ggml.", role, "_token_id");
    const Json& value = io::member(metadata_, key);
    if (!value.is_null() && !value.is_number_integer()) keys_[key].refuse("where an id is needed");
    const std::int64_t id = value.is_null() ? if_absent : value.get<std::int64_t>();
    if (id >= 0 && id < kMaxTokens && !file_.vocabulary.token(static_cast<Token>(id)).empty()) {
      return static_cast<Token>(id);
    }
    if (!value.is_null()) {
      warn_(concat(kGguf.file, ": ", key, " is ", id, ", which has no token, and is ignored"));
    }
    return std::nullopt;
  }

  std::optional<std::string> chat_template() const {
    const Setting source = keys_["tokenizer.chat_template"];
    if (source.is_null()) return std::nullopt;
    const std::string text(source.text());
    io::require_utf8(text, concat(kGguf.file, ": tokenizer.chat_template"));
    // llama.cpp adds the BOS to a chat itself, so some files' makers take it out of the template.
    const auto mentions = [&](std::string_view word) { return text.find(word) != text.npos; };
    const bool lacks_bos = kind_.adds_bos && !text.empty() && !mentions("bos_token") &&
                           !mentions(config_.value("bos_token", ""));
    return lacks_bos ? "{{ bos_token }}" + text : text;
  }

  const Json& metadata_;
  Setting keys_;
  const std::function<void(std::string_view)>& warn_;
  GgufKind kind_;
  LongList tokens_;
  TokenizerFile file_{kGguf};
  Json config_ = Json::object();
  std::set<Token> ends_;
};

}  // namespace

GgufTokenizer read_gguf_tokenizer(const Json& metadata,
                                  const std::function<void(std::string_view)>& warn) {
  return GgufReader(metadata, warn).read();
}

}  // namespace flashmoon::text
