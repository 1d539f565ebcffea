#include "text/template/parser.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "text/template/lexer.h"
#include "text/template/numerals.h"

namespace flashmoon::text::jinja {
namespace {

using Kind = Node::Kind;
using Words = std::initializer_list<std::string_view>;

enum class Scope : std::uint8_t { top, loop, other };

constexpr int kMaxNesting = 48;

/// Moves nodes into a list, which an initializer list would copy.
template <class... Nodes>
std::vector<Node> nodes(Nodes... each) {
  std::vector<Node> all;
  (all.push_back(std::move(each)), ...);
  return all;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  Node run() { return block({}); }

 private:
  // Tokens

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  const Token& previous() const { return tokens_[at_ - 1]; }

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
    return tokens_[at_++];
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
  Node nested(Node (Parser::*parse)()) {
    if (++nesting_ > kMaxNesting)
      fail_at(peek().line, "syntax nests deeper than ", kMaxNesting, " levels");
    Node node = (this->*parse)();
    --nesting_;
    return node;
  }

  // Statements

  /// Statements up to a tag named in `enders`, whose name is taken; up to the end if there are
  /// none.
  Node block(Words enders) {
    const Token start{Token::Kind::word, peek().line, ""};
    std::vector<Node> statements;
    while (!(sees({"{%"}) && sees(enders, 1))) {
      if (peek().kind == Token::Kind::end) {
        if (enders.size() > 0) unexpected(concat("'", *std::rbegin(enders), "'"));
        return make(Kind::block, start, std::move(statements));
      }
      statements.push_back(nested(&Parser::statement));
    }
    at_ += 2;
    return make(Kind::block, start, std::move(statements));
  }

  /// The rest of an opening tag, and a block with a scope of its own.
  Node scope(Words enders, Scope kind = Scope::other) {
    expect("%}");
    const Scope outer = std::exchange(scope_, kind);
    Node body = block(enders);
    scope_ = outer;
    return body;
  }

  /// The same, as the value of its output after the filters that the tag names.
  Node captured(const Token& word, std::string_view ender, bool starts_with_filter = false) {
    Node node = make(Kind::capture, word);
    if (starts_with_filter) node = call(Kind::filter, nodes(std::move(node)));
    while (accept("|")) node = call(Kind::filter, nodes(std::move(node)));
    Node body = scope({ender});
    // The block comes last in the source, but lies innermost in the tree.
    for (Node* part = &node;; part = part->children.data()) {
      part->depth += body.depth;
      if (part->kind != Kind::capture) continue;
      part->children.push_back(std::move(body));
      return node;
    }
  }

  Node statement() {
    const Token& opener = tokens_[at_++];
    if (opener.kind == Token::Kind::text) {
      return make(Kind::print, {opener.kind, opener.line, ""},
                  nodes(literal(Value::string(opener.text))));
    }
    const bool prints = opener.text == "{{";
    Node node = prints ? make(Kind::print, opener, nodes(expressions())) : tag(name());
    expect(prints ? "}}" : "%}");
    return node;
  }

  Node tag(const Token& word) {
    if (word.text == "if") return branches(word);
    if (word.text == "for") return loop(word);
    if (word.text == "set") return assignment(word);
    if (word.text == "macro" && scope_ == Scope::top) return macro();
    if ((word.text == "break" || word.text == "continue") && scope_ == Scope::loop) {
      return make(Kind::leave, word);
    }
    if (word.text == "filter")
      return make(Kind::print, word, nodes(captured(word, "endfilter", true)));
    if (word.text == "generation")  // Marks the assistant's words, for training.
      return make(Kind::print, word, nodes(captured(word, "endgeneration")));
    fail_at(word.line, "the tag '", word.text, "' is not supported here");
  }

  Node branches(const Token& word) {
    std::vector<Node> parts;
    do {
      const bool is_last = previous().text == "else";
      parts.push_back(is_last ? literal(Value::boolean(true)) : disjunction());
      expect("%}");
      parts.push_back(is_last ? block({"endif"}) : block({"elif", "else", "endif"}));
    } while (previous().text != "endif");
    return make(Kind::branches, word, std::move(parts));
  }

  Node loop(const Token& word) {
    std::vector<Node> parts = nodes(target());
    expect("in");
    parts.push_back(disjunction());
    parts.push_back(accept("if") ? expression() : literal(Value::boolean(true)));
    parts.push_back(scope({"else", "endfor"}, Scope::loop));
    parts.push_back(previous().text == "else" ? captured(word, "endfor") : literal({}));
    return make(Kind::loop, word, std::move(parts));
  }

  Node target() {
    std::vector<Node> names;
    do {
      const bool is_bracketed = accept("(");
      names.push_back(is_bracketed ? nested(&Parser::target) : make(Kind::target, name()));
      if (is_bracketed) expect(")");
    } while (accept(","));
    return names.size() == 1 ? std::move(names[0])
                             : make(Kind::target, previous(), std::move(names));
  }

  Node assignment(const Token& word) {
    Node place = target();
    if (place.children.empty() && accept(".")) place.value = Value::string(name().text);
    Node source = accept("=") ? expressions() : captured(word, "endset");
    return make(Kind::assignment, word, nodes(std::move(place), std::move(source)));
  }

  Node macro() {
    const Token& word = name();
    std::vector<Node> parts;
    expect("(");
    until(")", [&] {
      const Token& parameter = name();
      parts.push_back(
          make(Kind::keyword, parameter, nodes(accept("=") ? expression() : literal({}))));
    });
    parts.push_back(scope({"endmacro"}));
    return make(Kind::macro, word, std::move(parts));
  }

  // Expressions, from the loosest binding to the tightest

  /// One, or a tuple without brackets.
  Node expressions() {
    Node first = expression();
    if (!sees({","})) return first;
    std::vector<Node> items = nodes(std::move(first));
    while (accept(",") && !sees({"}}", "%}"})) items.push_back(expression());
    return make(Kind::tuple, previous(), std::move(items));
  }

  Node expression() { return nested(&Parser::choice); }

  Node choice() {
    Node node = disjunction();
    while (accept("if")) {
      const Token& word = previous();
      std::vector<Node> parts = nodes(disjunction(), std::move(node));
      parts.push_back(accept("else") ? expression() : literal({}));
      node = make(Kind::choice, word, std::move(parts));
    }
    return node;
  }

  Node chain(Kind kind, Words symbols, Node (Parser::*operand)()) {
    Node node = (this->*operand)();
    while (sees(symbols)) {
      const Token& symbol = tokens_[at_++];
      node = make(kind, symbol, nodes(std::move(node), (this->*operand)()));
    }
    return node;
  }

  Node disjunction() { return chain(Kind::logical, {"or"}, &Parser::conjunction); }
  Node conjunction() { return chain(Kind::logical, {"and"}, &Parser::negation); }

  Node negation() {
    const Token& word = peek();
    return accept("not") ? make(Kind::negation, word, nodes(nested(&Parser::negation)))
                         : comparison();
  }

  Node comparison() {
    const Token& start = peek();
    std::vector<Node> parts = nodes(sum());
    while (sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1))) {
      const bool negated = accept("not");
      Token symbol = tokens_[at_++];
      if (negated) symbol.text = "not in";
      parts.push_back(make(Kind::link, symbol, nodes(sum())));
    }
    if (parts.size() == 1) return std::move(parts[0]);
    return make(Kind::ordering, {start.kind, start.line, ""}, std::move(parts));
  }

  Node sum() { return chain(Kind::binary, {"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain(Kind::binary, {"~"}, &Parser::product); }
  Node product() { return chain(Kind::binary, {"*", "/", "//", "%"}, &Parser::power); }
  Node power() { return chain(Kind::binary, {"**"}, &Parser::filtered); }

  Node filtered() {
    Node node = signed_operand();
    while (sees({"|", "is"})) {
      node = tokens_[at_++].text == "|" ? call(Kind::filter, nodes(std::move(node)))
                                        : test(std::move(node));
    }
    return node;
  }

  Node test(Node subject) {
    const bool negated = accept("not");
    const Token& word = peek();
    Node node = call(Kind::test, nodes(std::move(subject)));
    // One argument may follow without brackets.
    const bool operand_follows =
        peek().kind != Token::Kind::word || sees_name() || sees({"[", "{"});
    if (&previous() == &word && operand_follows && !sees({"else", "or", "and"})) {
      node = make(Kind::test, word, nodes(std::move(node.children[0]), postfixed()));
    }
    return negated ? make(Kind::negation, word, nodes(std::move(node))) : std::move(node);
  }

  /// A name, and its arguments if there are any.
  Node call(Kind kind, std::vector<Node> parts) {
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

  Node signed_operand() {
    if (!sees({"-", "+"})) return postfixed();
    const Token& sign = tokens_[at_++];
    return make(Kind::sign, sign, nodes(nested(&Parser::signed_operand)));
  }

  Node postfixed() {
    Node node = primary();
    while (sees({".", "["})) {
      const Token& symbol = tokens_[at_++];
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

  Node subscript(const Token& bracket, Node owner) {
    std::vector<Node> parts = nodes(std::move(owner));
    do {
      parts.push_back(sees({":", "]"}) ? literal(Value::none()) : expression());
    } while (parts.size() < 4 && accept(":"));
    expect("]");
    if (parts.size() == 3) parts.push_back(literal(Value::none()));
    const Kind kind = parts.size() == 2 ? Kind::item : Kind::slice;
    return make(kind, bracket, std::move(parts));
  }

  Node number() {
    const Token& token = tokens_[at_++];
    const std::optional value = parse_decimal(token.text);
    const bool is_whole = token.text.find_first_of(".eE") == std::string::npos;
    if (!value || !std::isfinite(*value) || (is_whole && *value > kMaxInteger))
      fail_at(token.line, "the number ", token.text, " is malformed, or past the limit");
    return literal(is_whole ? Value::truncated(*value) : Value::real(*value));
  }

  Node primary() {
    if (peek().kind == Token::Kind::number) return number();
    if (peek().kind == Token::Kind::string) {
      std::string text;
      while (peek().kind == Token::Kind::string) text += tokens_[at_++].text;
      return literal(Value::string(std::move(text)));
    }
    if (accept("true") || accept("True")) return literal(Value::boolean(true));
    if (accept("false") || accept("False")) return literal(Value::boolean(false));
    if (accept("none") || accept("None")) return literal(Value::none());
    if (sees_name()) return sees({"("}, 1) ? call(Kind::call, {}) : make(Kind::variable, name());
    return bracketed();
  }

  Node bracketed() {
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
    const Token& last = tokens_[at_ - 2];
    const bool ends_in_comma = last.kind == Token::Kind::word && last.text == ",";
    if (!is_list && items.size() == 1 && !ends_in_comma) return std::move(items[0]);
    return make(is_list ? Kind::list : Kind::tuple, opener, std::move(items));
  }

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int nesting_ = 0;
  Scope scope_ = Scope::top;  ///< The innermost.
};

}  // namespace

Node parse(std::string_view source) { return Parser(source).run(); }

}  // namespace flashmoon::text::jinja
