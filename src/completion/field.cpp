#include "completion/field.h"

#include <algorithm>
#include <cmath>

#include "io/diagnosis.h"

namespace flashmoon::completion {

Field Field::operator[](std::string_view name) const {
  static const Json absent;
  std::string path = concat(path_, path_.empty() ? "" : ".", io::excerpt(name));
  if (!*this) return Field(absent, std::move(path));
  const auto found = object().find(name);
  return Field(found == value_->end() ? absent : *found, std::move(path));
}

std::vector<Field> Field::items(std::size_t most) const {
  if (*this && !value_->is_array()) must_be("an array");
  if (value_->size() > most) {
    refuse(concat("it has ", value_->size(), " items, but the limit is ", most));
  }
  std::vector<Field> items;
  for (const Json& item : *value_) items.emplace_back(item, concat(path_, "[", items.size(), "]"));
  return items;
}

const Json& Field::object() const {
  if (!value_->is_object()) must_be("an object");
  return *value_;
}

const std::string& Field::text() const {
  if (!value_->is_string()) must_be("a string");
  return value_->get_ref<const std::string&>();
}

const std::string& Field::one_of(std::initializer_list<std::string_view> choices) const {
  if (value_->is_string() && std::ranges::count(choices, text()) > 0) return text();
  std::string wanted;
  for (const std::string_view& choice : choices) {
    wanted += concat(wanted.empty()                 ? ""
                     : &choice + 1 == choices.end() ? " or "
                                                    : ", ",
                     '"', choice, '"');
  }
  must_be(wanted);
}

std::optional<bool> Field::flag() const {
  if (!*this) return std::nullopt;
  if (!value_->is_boolean()) must_be("true or false");
  return value_->get<bool>();
}

std::optional<double> Field::number(double least, double most) const {
  if (!*this) return std::nullopt;
  const double number = value_->is_number() ? value_->get<double>() : NAN;
  if (number >= least && number <= most) return number;
  must_be(concat("a number from ", least, " to ", most));
}

std::optional<std::int64_t> Field::whole(std::int64_t least, std::int64_t most) const {
  if (!*this) return std::nullopt;
  // Some languages write every number with a fraction.
  const double number = value_->is_number() ? value_->get<double>() : NAN;
  if (number == std::floor(number) && number >= static_cast<double>(least) &&
      number <= static_cast<double>(most)) {
    return static_cast<std::int64_t>(number);
  }
  must_be(concat("a whole number from ", least, " to ", most));
}

void Field::must_be(std::string_view wanted) const {
  throw BadRequest(
      concat(path_.empty() ? "the request" : path_, " is ",
             *this ? io::excerpt(text_of(*value_)) : "missing", ", but must be ", wanted),
      path_, *this ? "invalid_value" : "missing_required_parameter");
}

void Field::lacks_support_for(std::string_view what) const {
  refuse(concat(what, " is not supported"), "unsupported_parameter");
}

void Field::refuse(std::string_view reason, std::string code) const {
  throw BadRequest(concat(path_, ": ", reason), path_, std::move(code));
}

}  // namespace flashmoon::completion
