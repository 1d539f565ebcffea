#include "completion/json.h"

#include <map>

#include "io/json.h"

namespace flashmoon::completion {
namespace {

/// Json's own parser searches an object for each new key, and copies its values whenever it grows.
/// A request could make that take minutes.
class TreeBuilder final : public Json::json_sax_t {
 public:
  explicit TreeBuilder(std::string_view source) : source_(source) {}

  Json take() { return std::move(open_.front().values.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }

  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_array() override { return add(close().values); }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool key(std::string& name) override {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  /// A repeated key has its first place and its last value, as in Python and JavaScript.
  bool end_object() override {
    auto [keys, values] = close();
    Json::object_t object;
    object.reserve(keys.size());
    std::map<std::string_view, Json*> places;
    for (std::size_t index = 0; index < keys.size(); ++index) {
      Json*& place = places[keys[index]];
      if (place == nullptr) place = &object.emplace_back(keys[index], nullptr).second;
      *place = std::move(values[index]);
    }
    return add(std::move(object));
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    io::refuse_json(error, source_);
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }
  bool open() {
    open_.emplace_back();
    return true;
  }
  Container close() {
    Container last = std::move(open_.back());
    open_.pop_back();
    return last;
  }

  std::string_view source_;
  std::vector<Container> open_{1};
};

}  // namespace

Json parse(std::string_view text, std::string_view source) {
  io::check_json_limits(text, source, io::kMaxJsonBytes, io::kMaxJsonValues, io::kMaxJsonBytes);
  TreeBuilder builder(source);
  Json::sax_parse(text, &builder);
  return builder.take();
}

std::string text_of(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace flashmoon::completion
