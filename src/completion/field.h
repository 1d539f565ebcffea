// Reads a request's values by type. Each refusal is a BadRequest that names the value's path.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "completion/bad_request.h"
#include "completion/json.h"
#include "core/message.h"

namespace flashmoon::completion {

/// A view of a value, which must outlive it. Null counts as absent, as it does to OpenAI.
class Field {
 public:
  explicit Field(const Json& value, std::string path = {})
      : value_(&value), path_(std::move(path)) {}

  explicit operator bool() const { return !value_->is_null(); }
  const Json& json() const { return *value_; }
  const std::string& path() const { return path_; }

  /// A member of an object. Those of an absent one are absent.
  Field operator[](std::string_view name) const;
  /// An array's items. An absent one has none.
  std::vector<Field> items(std::size_t most = SIZE_MAX) const;

  /// These refuse an absent value.
  const Json& object() const;
  const std::string& text() const;
  const std::string& one_of(std::initializer_list<std::string_view> choices) const;

  std::optional<bool> flag() const;
  std::optional<double> number(double least, double most) const;
  std::optional<std::int64_t> whole(std::int64_t least, std::int64_t most) const;

  /// "PATH is VALUE, but must be WANTED".
  [[noreturn]] void must_be(std::string_view wanted) const;
  /// "PATH: WHAT is not supported".
  [[noreturn]] void lacks_support_for(std::string_view what) const;
  /// "PATH: REASON".
  [[noreturn]] void refuse(std::string_view reason, std::string code = {}) const;

 private:
  const Json* value_;
  std::string path_;
};

}  // namespace flashmoon::completion
