#include "text/tokenizer/setting.h"

#include "io/diagnosis.h"

namespace flashmoon::text {

Setting::Setting(const io::Json& value, std::string path, const char* file)
    : value_(&value), path_(std::move(path)), file_(file) {}

Setting Setting::operator[](std::string_view key) const {
  if (!value_->is_object()) refuse("where an object is needed");
  return Setting(io::member(*value_, key),
                 concat(path_, path_.empty() ? "" : ".", io::excerpt(key)), file_);
}

std::vector<Setting> Setting::items() const {
  if (!value_->is_array()) refuse("where a list is needed");
  std::vector<Setting> items;
  for (const io::Json& item : *value_) {
    items.emplace_back(item, concat(path_, '[', items.size(), ']'), file_);
  }
  return items;
}

std::vector<Setting> Setting::steps(std::string_view key) const {
  if (is_null()) return {};
  if (!(*this)["type"].is("Sequence")) return {*this};
  std::vector<Setting> steps = (*this)[key].items();
  require(steps.size() <= kMaxSteps, file_, ": ", path_, " has ", steps.size(),
          " steps, and the limit is ", kMaxSteps);
  return steps;
}

bool Setting::flag(bool if_null) const {
  if (is_null()) return if_null;
  if (!value_->is_boolean()) refuse("where true or false is needed");
  return value_->get<bool>();
}

std::string_view Setting::text() const {
  if (!value_->is_string()) refuse("where a string is needed");
  return value_->get_ref<const std::string&>();
}

std::string Setting::snippet(std::size_t least) const {
  constexpr std::size_t kMost = 64;
  if (text().size() < least || text().size() > kMost) {
    refuse(concat("where ", least, " to ", kMost, " bytes are needed"));
  }
  return std::string(text());
}

Token Setting::token() const {
  if (!value_->is_number_unsigned() || value_->get<std::uint64_t>() >= kMaxTokens) {
    refuse(concat("where an id below ", kMaxTokens, " is needed"));
  }
  return value_->get<Token>();
}

void Setting::refuse(std::string_view reason) const {
  fail(file_, ": ", path_.empty() ? "the content" : path_, " is ",
       is_null() ? "missing" : io::excerpt_of(*value_), ", ", reason);
}

}  // namespace flashmoon::text
