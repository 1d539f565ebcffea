#include "text/template/interpreter.h"

#include <span>
#include <utility>

#include "text/template/builtins.h"
#include "text/template/lexer.h"
#include "text/template/numbers.h"
#include "text/template/operators.h"

namespace flashmoon::text::jinja {
namespace {

using Kind = Node::Kind;

/// An error abandons the interpreter, so nothing is restored on the way out.
class Interpreter {
 public:
  Interpreter(Variables globals, Budget budget, Time now)
      : globals_(std::move(globals)), budget_(budget), now_(now) {}

  std::string run(const Node& root) {
    try {
      execute(root);
      return std::move(output_);
    } catch (const Error& error) {
      fail_at(line_, error.what());
    }
  }

 private:
  enum class Flow : std::uint8_t { onward, next_item, out_of_loop };

  /// Pays for a node, and keeps its line at hand while `action` deals with it.
  template <class Result>
  Result visit(const Node& node, Result (Interpreter::*action)(const Node&)) {
    const int outer_line = std::exchange(line_, node.line);
    budget_.read(node.name);
    require(++depth_ <= kMaxTreeDepth, "macros and expressions nest deeper than ", kMaxTreeDepth,
            " levels");
    Result result = (this->*action)(node);
    --depth_;
    line_ = outer_line;
    return result;
  }
  Flow execute(const Node& node) { return visit(node, &Interpreter::statement); }
  Value evaluate(const Node& node) { return visit(node, &Interpreter::expression); }

  // Variables

  void define(const std::string& name, const Value& value) {
    budget_.read(name);
    (scopes_.empty() ? globals_ : scopes_.back())[name] = value;
  }

  Value look_up(const std::string& name) {
    budget_.read(name);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      budget_.read(name);
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    if (const auto found = globals_.find(name); found != globals_.end()) return found->second;
    return budget_.string(name, is_function(name) ? Type::function : Type::undefined);
  }

  void assign(const Node& target, const Value& value) {
    if (!target.children.empty()) {
      const std::vector<Value> items = iterate(value, budget_);
      require(items.size() == target.children.size(), "cannot unpack ", items.size(),
              " values into ", target.children.size(), " names");
      for (std::size_t at = 0; at < items.size(); ++at) assign(target.children[at], items[at]);
    } else if (target.value.is(Type::string)) {
      const Value names = look_up(target.name);
      require(names.is(Type::names), "cannot set an attribute of '", target.name,
              "', which is not a namespace");
      names.put(find_key(names, target.value, budget_), target.value, value);
    } else {
      define(target.name, value);
    }
  }

  // Statements

  Flow statement(const Node& node) {
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::block:
        for (const Node& part : parts) {
          if (const Flow flow = execute(part); flow != Flow::onward) return flow;
        }
        break;
      case Kind::branches:
        for (std::size_t at = 0; at < parts.size(); at += 2) {
          if (evaluate(parts[at]).truthy()) return execute(parts[at + 1]);
        }
        break;
      case Kind::leave: return node.name == "break" ? Flow::out_of_loop : Flow::next_item;
      case Kind::print: print(evaluate(parts[0])); break;
      case Kind::loop:
        if (loop(parts[0], evaluate(parts[1]), parts[2], parts[3]) == 0) print(evaluate(parts[4]));
        break;
      case Kind::assignment: assign(parts[0], evaluate(parts[1])); break;
      default: define(node.name, Value(Type::macro, std::ssize(macros_))); macros_.push_back(&node);
    }
    return Flow::onward;
  }

  void print(const Value& value) { budget_.append(output_, budget_.print(value)); }

  /// Each item gets a fresh scope: only a namespace carries anything to the next, or out.
  /// Returns how often the body ran to its end, which is what Jinja's `else` goes by.
  int64_t loop(const Node& target, const Value& source, const Node& filter, const Node& body) {
    std::vector<Value> items = iterate(source, budget_);
    scopes_.emplace_back();
    // Jinja filters between the iterations, which would show in a namespace that they change.
    const bool was_filtering = std::exchange(filtering_, true);
    std::erase_if(items, [&](const Value& item) {
      assign(target, item);
      return !evaluate(filter).truthy();
    });
    filtering_ = was_filtering;

    const Value kept = budget_.container(Type::list, std::move(items));
    int64_t finished = 0;
    for (int64_t at = 0; at < std::ssize(kept.items()); ++at) {
      scopes_.back() = {{"loop", kept.loop_at(at)}};
      assign(target, kept.items()[at]);
      const Flow flow = execute(body);
      if (flow == Flow::out_of_loop) break;
      if (flow == Flow::onward) ++finished;
    }
    scopes_.pop_back();
    return finished;
  }

  // Expressions

  Value expression(const Node& node) {
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::literal: return node.value;
      case Kind::variable: {
        Value value = look_up(node.name);
        require(!filtering_ || !value.is(Type::names),
                "a namespace in a loop's filter is not supported");
        return value;
      }
      case Kind::logical: {
        const Value left = evaluate(parts[0]);
        return left.truthy() == (node.name == "or") ? left : evaluate(parts[1]);
      }
      case Kind::ordering: return Value::boolean(is_in_order(parts));
      case Kind::choice: return evaluate(parts[evaluate(parts[0]).truthy() ? 1 : 2]);
      case Kind::capture: return capture(parts[0]);
      case Kind::call:
      case Kind::method:
      case Kind::filter:
      case Kind::test: return call(node);
      default: return combine(node);
    }
  }

  bool is_in_order(std::span<const Node> chain) {
    Value left = evaluate(chain[0]);
    for (const Node& link : chain.subspan(1)) {
      Value right = evaluate(link.children[0]);
      if (!operate(link.name, left, right, budget_).truthy()) return false;
      left = std::move(right);
    }
    return true;
  }

  /// The expressions that evaluate all their children.
  Value combine(const Node& node) {
    std::vector<Value> values;
    values.reserve(node.children.size());
    for (const Node& part : node.children) values.push_back(evaluate(part));
    switch (node.kind) {
      case Kind::list: return budget_.container(Type::list, std::move(values));
      case Kind::tuple: return budget_.container(Type::tuple, std::move(values));
      case Kind::attribute: return attribute(values[0], values[1], budget_);
      case Kind::item: return item(values[0], values[1], budget_);
      case Kind::slice: return slice(values[0], values[1], values[2], values[3], budget_);
      case Kind::binary: return operate(node.name, values[0], values[1], budget_);
      case Kind::sign: return with_sign(node.name, values[0]);
      case Kind::negation: return Value::boolean(!values[0].truthy());
      default: {
        Value dict = budget_.container(Type::dict, {});
        for (std::size_t at = 0; at < values.size(); at += 2) {
          dict.put(find_key(dict, values[at], budget_), values[at], values[at + 1]);
        }
        return dict;
      }
    }
  }

  Value capture(const Node& block) {
    std::string outer = std::exchange(output_, {});
    scopes_.emplace_back();
    execute(block);
    scopes_.pop_back();
    return budget_.string(std::exchange(output_, std::move(outer)));
  }

  Value call(const Node& node) {
    const bool has_subject = node.kind != Kind::call;
    const Value subject = has_subject ? evaluate(node.children[0]) : look_up(node.name);
    Arguments arguments;
    for (const Node& part : std::span(node.children).subspan(has_subject)) {
      budget_.read(part.name);
      if (part.kind == Kind::keyword) {
        arguments.named.emplace_back(part.name, evaluate(part.children[0]));
      } else {
        arguments.positional.push_back(evaluate(part));
      }
    }
    Value result = dispatch(node, subject, arguments);
    arguments.check_all_taken(node.name);
    return result;
  }

  Value dispatch(const Node& node, const Value& subject, Arguments& arguments) {
    const std::string& name = node.name;
    if (node.kind == Kind::method) return call_method(name, subject, arguments, budget_);
    if (node.kind == Kind::filter) return apply_filter(name, subject, arguments, budget_);
    if (node.kind == Kind::test)
      return Value::boolean(apply_test(name, subject, arguments, budget_));
    if (subject.is(Type::macro)) return call_macro(*macros_[subject.number()], arguments);
    require(subject.is(Type::function), "cannot call '", name, "', which is ", subject.type());
    return call_function(subject.text(), arguments, now_, budget_);
  }

  /// A macro sees its parameters and the globals, but not the scopes of its caller.
  Value call_macro(const Node& macro, Arguments& arguments) {
    std::vector<Variables> callers = std::exchange(scopes_, std::vector<Variables>(1));
    for (const Node& parameter : std::span(macro.children).first(macro.children.size() - 1)) {
      budget_.spend(std::ssize(arguments.named));
      const std::optional given = arguments.take(parameter.name);
      define(parameter.name, given ? *given : evaluate(parameter.children[0]));
    }
    Value result = capture(macro.children.back());
    scopes_ = std::move(callers);
    return result;
  }

  Variables globals_;
  std::vector<Variables> scopes_;
  std::vector<const Node*> macros_;
  std::string output_;
  Budget budget_;
  Time now_;
  int line_ = 1;
  int depth_ = 0;
  bool filtering_ = false;
};

}  // namespace

std::string render(const Node& root, Variables variables, Budget budget, Time now) {
  return Interpreter(std::move(variables), budget, now).run(root);
}

}  // namespace flashmoon::text::jinja
