// What the parsers of statements and of expressions share: a place in the tokens, and bounds on
// depth.
#pragma once

#include <algorithm>
#include <utility>

#include "text/template/lexer.h"
#include "text/template/parser.h"

namespace flashmoon::text::jinja {

/// Moves nodes into a list, which an initializer list would copy.
template <class... Nodes>
std::vector<Node> nodes(Nodes... each) {
  std::vector<Node> all;
  (all.push_back(std::move(each)), ...);
  return all;
}

class TokenReader {
 public:
  explicit TokenReader(std::string_view source) : tokens_(tokenize(source)) {}

 protected:
  using Kind = Node::Kind;
  using Words = std::initializer_list<std::string_view>;

  // Tokens

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  const Token& previous(std::size_t back = 0) const { return tokens_[at_ - 1 - back]; }
  const Token& next() { return tokens_[at_++]; }

  bool sees(Words words, std::size_t ahead = 0) const {
    return peek(ahead).kind == Token::Kind::word && std::ranges::count(words, peek(ahead).text) > 0;
  }
  bool sees_name() const { return peek().kind == Token::Kind::word && starts_name(peek().text[0]); }

  bool accept(std::string_view word) {
    if (!sees({word})) return false;
    ++at_;
    return true;
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    const Token& token = peek();
    if (token.kind == Token::Kind::end)
      fail_at(token.line, "expected ", wanted, " but the template ends");
    fail_at(token.line, "'", token.text, "' is not supported here: expected ", wanted);
  }

  void expect(std::string_view word) {
    if (!accept(word)) unexpected(concat("'", word, "'"));
  }

  const Token& name() {
    if (!sees_name()) unexpected("a name");
    return next();
  }

  /// Calls `parse` for each item of a list with commas, up to and including `closer`.
  void until(std::string_view closer, const auto& parse) {
    while (!accept(closer)) {
      parse();
      if (!sees({closer})) expect(",");
    }
  }

  // Nodes

  /// A node that takes its name and line from `token`.
  static Node make(Kind kind, const Token& token, std::vector<Node> children = {}) {
    int depth = 1;
    for (const Node& child : children) depth = std::max(depth, child.depth + 1);
    if (depth > kMaxTreeDepth)
      fail_at(token.line, "expressions chain more than ", kMaxTreeDepth, " times");
    return {kind, token.line, depth, token.text, std::move(children)};
  }

  Node literal(Value value) const {
    return {Kind::literal, previous().line, 1, "", {}, std::move(value)};
  }

  /// Every cycle in the grammar passes through here, which bounds the stack.
  template <class Parser>
  Node nested(Node (Parser::*parse)()) {
    if (++nesting_ > kMaxNesting)
      fail_at(peek().line, "syntax nests deeper than ", kMaxNesting, " levels");
    Node node = (static_cast<Parser*>(this)->*parse)();
    --nesting_;
    return node;
  }

 private:
  static constexpr int kMaxNesting = 48;

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int nesting_ = 0;
};

}  // namespace flashmoon::text::jinja
