// The grammar of statements.
#include "text/template/parser.h"

#include <utility>

#include "text/template/expression_parser.h"

namespace flashmoon::text::jinja {
namespace {

enum class Scope : std::uint8_t { top, loop, other };

class Parser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Node run() { return block({}); }

 private:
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
    next();
    next();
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
    const Token& opener = next();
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

  Scope scope_ = Scope::top;  ///< The innermost.
};

}  // namespace

Node parse(std::string_view source) { return Parser(source).run(); }

}  // namespace flashmoon::text::jinja
