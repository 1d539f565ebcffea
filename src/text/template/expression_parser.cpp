#include "text/template/expression_parser.h"

#include <cmath>

#include "text/template/numerals.h"

namespace flashmoon::text::jinja {

Node ExpressionParser::expressions() {
  Node first = expression();
  if (!sees({","})) return first;
  std::vector<Node> items = nodes(std::move(first));
  while (accept(",") && !sees({"}}", "%}"})) items.push_back(expression());
  return make(Kind::tuple, previous(), std::move(items));
}

Node ExpressionParser::expression() { return nested(&ExpressionParser::choice); }

Node ExpressionParser::choice() {
  Node node = disjunction();
  while (accept("if")) {
    const Token& word = previous();
    std::vector<Node> parts = nodes(disjunction(), std::move(node));
    parts.push_back(accept("else") ? expression() : literal({}));
    node = make(Kind::choice, word, std::move(parts));
  }
  return node;
}

Node ExpressionParser::chain(Kind kind, Words symbols, Node (ExpressionParser::*operand)()) {
  Node node = (this->*operand)();
  while (sees(symbols)) {
    const Token& symbol = next();
    node = make(kind, symbol, nodes(std::move(node), (this->*operand)()));
  }
  return node;
}

Node ExpressionParser::disjunction() {
  return chain(Kind::logical, {"or"}, &ExpressionParser::conjunction);
}
Node ExpressionParser::conjunction() {
  return chain(Kind::logical, {"and"}, &ExpressionParser::negation);
}

Node ExpressionParser::negation() {
  const Token& word = peek();
  return accept("not") ? make(Kind::negation, word, nodes(nested(&ExpressionParser::negation)))
                       : comparison();
}

Node ExpressionParser::comparison() {
  const Token& start = peek();
  std::vector<Node> parts = nodes(sum());
  while (sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1))) {
    const bool negated = accept("not");
    Token symbol = next();
    if (negated) symbol.text = "not in";
    parts.push_back(make(Kind::link, symbol, nodes(sum())));
  }
  if (parts.size() == 1) return std::move(parts[0]);
  return make(Kind::ordering, {start.kind, start.line, ""}, std::move(parts));
}

Node ExpressionParser::sum() {
  return chain(Kind::binary, {"+", "-"}, &ExpressionParser::concatenation);
}
Node ExpressionParser::concatenation() {
  return chain(Kind::binary, {"~"}, &ExpressionParser::product);
}
Node ExpressionParser::product() {
  return chain(Kind::binary, {"*", "/", "//", "%"}, &ExpressionParser::power);
}
Node ExpressionParser::power() { return chain(Kind::binary, {"**"}, &ExpressionParser::filtered); }

Node ExpressionParser::filtered() {
  Node node = signed_operand();
  while (sees({"|", "is"})) {
    node = next().text == "|" ? call(Kind::filter, nodes(std::move(node))) : test(std::move(node));
  }
  return node;
}

Node ExpressionParser::test(Node subject) {
  const bool negated = accept("not");
  const Token& word = peek();
  Node node = call(Kind::test, nodes(std::move(subject)));
  // One argument may follow without brackets.
  const bool operand_follows = peek().kind != Token::Kind::word || sees_name() || sees({"[", "{"});
  if (&previous() == &word && operand_follows && !sees({"else", "or", "and"})) {
    node = make(Kind::test, word, nodes(std::move(node.children[0]), postfixed()));
  }
  return negated ? make(Kind::negation, word, nodes(std::move(node))) : std::move(node);
}

Node ExpressionParser::call(Kind kind, std::vector<Node> parts) {
  const Token& word = name();
  if (accept("(")) {
    until(")", [&] {
      if (!sees({"="}, 1)) return parts.push_back(expression());
      const Token& keyword = name();
      expect("=");
      parts.push_back(make(Kind::keyword, keyword, nodes(expression())));
    });
  }
  return make(kind, word, std::move(parts));
}

Node ExpressionParser::signed_operand() {
  if (!sees({"-", "+"})) return postfixed();
  const Token& sign = next();
  return make(Kind::sign, sign, nodes(nested(&ExpressionParser::signed_operand)));
}

Node ExpressionParser::postfixed() {
  Node node = primary();
  while (sees({".", "["})) {
    const Token& symbol = next();
    if (symbol.text == "[") {
      node = subscript(symbol, std::move(node));
    } else if (peek().kind == Token::Kind::number) {
      node = make(Kind::item, symbol, nodes(std::move(node), number()));
    } else if (sees({"("}, 1)) {
      node = call(Kind::method, nodes(std::move(node)));
    } else {
      node = make(Kind::attribute, symbol,
                  nodes(std::move(node), literal(Value::string(name().text))));
    }
  }
  return node;
}

Node ExpressionParser::subscript(const Token& bracket, Node owner) {
  std::vector<Node> parts = nodes(std::move(owner));
  do {
    parts.push_back(sees({":", "]"}) ? literal(Value::none()) : expression());
  } while (parts.size() < 4 && accept(":"));
  expect("]");
  if (parts.size() == 3) parts.push_back(literal(Value::none()));
  const Kind kind = parts.size() == 2 ? Kind::item : Kind::slice;
  return make(kind, bracket, std::move(parts));
}

Node ExpressionParser::number() {
  const Token& token = next();
  const std::optional value = parse_decimal(token.text);
  const bool is_whole = token.text.find_first_of(".eE") == std::string::npos;
  if (!value || !std::isfinite(*value) || (is_whole && *value > kMaxInteger))
    fail_at(token.line, "the number ", token.text, " is malformed, or past the limit");
  return literal(is_whole ? Value::truncated(*value) : Value::real(*value));
}

Node ExpressionParser::primary() {
  if (peek().kind == Token::Kind::number) return number();
  if (peek().kind == Token::Kind::string) {
    std::string text;
    while (peek().kind == Token::Kind::string) text += next().text;
    return literal(Value::string(std::move(text)));
  }
  if (accept("true") || accept("True")) return literal(Value::boolean(true));
  if (accept("false") || accept("False")) return literal(Value::boolean(false));
  if (accept("none") || accept("None")) return literal(Value::none());
  if (sees_name()) return sees({"("}, 1) ? call(Kind::call, {}) : make(Kind::variable, name());
  return bracketed();
}

Node ExpressionParser::bracketed() {
  const Token& opener = peek();
  std::vector<Node> items;
  if (accept("{")) {
    until("}", [&] {
      items.push_back(expression());
      expect(":");
      items.push_back(expression());
    });
    return make(Kind::dict, opener, std::move(items));
  }
  if (!accept("[") && !accept("(")) unexpected("an expression");
  const bool is_list = opener.text == "[";
  until(is_list ? "]" : ")", [&] { items.push_back(expression()); });
  const Token& last = previous(1);
  const bool ends_in_comma = last.kind == Token::Kind::word && last.text == ",";
  if (!is_list && items.size() == 1 && !ends_in_comma) return std::move(items[0]);
  return make(is_list ? Kind::list : Kind::tuple, opener, std::move(items));
}

}  // namespace flashmoon::text::jinja
