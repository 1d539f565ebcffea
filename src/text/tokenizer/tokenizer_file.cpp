#include "text/tokenizer/tokenizer_file.h"

#include <algorithm>

#include "core/message.h"

namespace flashmoon::text {
namespace {

using io::Json;

constexpr const char* kFileName = "tokenizer.json";
constexpr std::int64_t kMaxFileBytes = 64 << 20;
// The tokens, the merges as lists of two, and the settings.
constexpr std::int64_t kMaxValues = kMaxTokens + 3 * kMaxMerges + io::kMaxJsonValues;

class Reader final : public Json::json_sax_t {
 public:
  explicit Reader(TokenizerFile& file) : file_(file) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool binary(Json::binary_t&) override { return false; }

  bool number_unsigned(std::uint64_t value) override {
    if (place_ != Place::vocabulary || value >= kMaxTokens) return add(value);
    file_.vocabulary.add(key_, static_cast<Token>(value));
    return true;
  }

  bool string(std::string& value) override {
    if (place_ == Place::merges) {
      add_merge_line(value);
    } else if (place_ == Place::pair) {
      add_merge_token(value);
    } else {
      add(value);
    }
    return true;
  }

  bool key(std::string& key) override {
    key_ = key;
    return true;
  }

  bool start_object(std::size_t) override {
    open(Json::object());
    if (is_model_member("vocab")) place_ = Place::vocabulary;
    return true;
  }

  bool end_object() override { return close(); }

  bool start_array(std::size_t) override {
    if (place_ == Place::merges) {
      place_ = Place::pair;
    } else {
      open(Json::array());
      if (is_model_member("merges")) place_ = Place::merges;
    }
    return true;
  }

  bool end_array() override {
    if (place_ != Place::pair) return close();
    end_merge();
    place_ = Place::merges;
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    io::refuse_json(error, kFileName);
  }

 private:
  enum class Place : std::uint8_t { settings, vocabulary, merges, pair };

  struct Container {
    Json* value;
    std::string key;  // Empty in a list.
  };

  Json& insert(Json value) {
    require(place_ != Place::vocabulary, "tokenizer.json: entry ", file_.vocabulary.size(),
            " of model.vocab needs an id from 0 to ", kMaxTokens - 1);
    require_pair(place_ == Place::settings);
    require(++settings_ <= io::kMaxJsonValues, "tokenizer.json has more than ", io::kMaxJsonValues,
            " values beside its vocabulary and merges");
    if (open_.empty()) return file_.settings = std::move(value);
    Json& parent = *open_.back().value;
    return parent.is_array() ? parent.emplace_back(std::move(value))
                             : parent[key_] = std::move(value);
  }

  bool add(Json value) {
    insert(std::move(value));
    return true;
  }

  void open(Json empty) {
    const bool is_member = !open_.empty() && open_.back().value->is_object();
    open_.push_back({&insert(std::move(empty)), is_member ? key_ : ""});
  }

  bool close() {
    open_.pop_back();
    place_ = Place::settings;
    return true;
  }

  bool is_model_member(std::string_view key) const {
    return open_.size() == 3 && open_[1].key == "model" && open_[2].key == key;
  }

  /// Older files write "a b" for ["a", "b"], and may keep the first line of a merges.txt.
  void add_merge_line(std::string_view line) {
    if (line.starts_with("#version")) return;
    require_pair(std::ranges::count(line, ' ') == 1);
    add_merge_token(line.substr(0, line.find(' ')));
    add_merge_token(line.substr(line.find(' ') + 1));
    end_merge();
  }

  void add_merge_token(std::string_view token) {
    require_pair(file_.merges.bounds.size() < 2 * merges_ + 3);
    file_.merges.add_token(token);
  }

  void end_merge() {
    require_pair(file_.merges.bounds.size() == 2 * merges_ + 3);
    require(++merges_ <= kMaxMerges, "tokenizer.json has more than ", kMaxMerges, " merges");
  }

  void require_pair(bool condition) const {
    require(condition, "tokenizer.json: model.merges[", merges_, "] is not a pair of tokens");
  }

  TokenizerFile& file_;
  Place place_ = Place::settings;
  std::vector<Container> open_;
  std::string key_;
  std::size_t merges_ = 0;
  int settings_ = 0;
};

}  // namespace

TokenizerFile::TokenizerFile(std::string_view json) {
  io::check_json_limits(json, kFileName, kMaxFileBytes, kMaxValues);
  Reader reader(*this);
  Json::sax_parse(json, &reader);
}

}  // namespace flashmoon::text
