// Which tokens a grammar allows next. llguidance does the work.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "core/async.h"

namespace flashmoon::grammar {

using Token = std::int32_t;

/// A model's tokens, indexed for matching. Immutable, cheap to copy, and for any thread.
class Vocabulary {
 public:
  /// `spellings` has each id's bytes; an id without any is never allowed. No text of a grammar
  /// matches a `control` or an `end` token: a grammar names the former as <[ID]>, and the latter
  /// are allowed wherever it may end. A JavaScript host fetches the grammar code here.
  static Async<Vocabulary> of(std::span<const std::string> spellings,
                              std::span<const Token> control, std::span<const Token> end);

 private:
  friend class Matcher;
  explicit Vocabulary(std::shared_ptr<void> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<void> handle_;
};

/// One reply's place in a grammar. For one thread at a time; a copy goes its own way.
class Matcher {
 public:
  /// `lark` is in llguidance's dialect of Lark. An Error says what is wrong with it, or too
  /// complex.
  Matcher(const Vocabulary& vocabulary, std::string_view lark);
  Matcher(const Matcher& other);
  Matcher(Matcher&&) noexcept = default;
  Matcher& operator=(Matcher other) noexcept {
    handle_ = std::move(other.handle_);
    return *this;
  }
  ~Matcher() = default;

  /// As llm::Constraint.
  void operator()(std::span<const Token> reply, std::span<std::uint32_t> mask);

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace flashmoon::grammar
