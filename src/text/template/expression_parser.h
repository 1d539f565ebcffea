// The grammar of expressions.
#pragma once

#include "text/template/token_reader.h"

namespace flashmoon::text::jinja {

class ExpressionParser : public TokenReader {
 public:
  using TokenReader::TokenReader;

 protected:
  /// One, or a tuple without brackets.
  Node expressions();
  Node expression();
  /// An expression that stops before any `if`.
  Node disjunction();
  /// A name, and its arguments if there are any. They follow `parts`.
  Node call(Kind kind, std::vector<Node> parts);

 private:
  // From the loosest binding to the tightest
  Node choice();
  Node chain(Kind kind, Words symbols, Node (ExpressionParser::*operand)());
  Node conjunction();
  Node negation();
  Node comparison();
  Node sum();
  Node concatenation();
  Node product();
  Node power();
  Node filtered();
  Node test(Node subject);
  Node signed_operand();
  Node postfixed();
  Node subscript(const Token& bracket, Node owner);
  Node number();
  Node primary();
  Node bracketed();
};

}  // namespace flashmoon::text::jinja
