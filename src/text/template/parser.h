// The syntax tree of a template.
#pragma once

#include "text/template/value.h"

namespace flashmoon::text::jinja {

/// The most levels in a tree, and in a rendering with the macros that it calls.
inline constexpr int kMaxTreeDepth = 200;

struct Node {
  /// The comments list the children.
  enum class Kind : std::uint8_t {
    // Expressions
    literal,    ///< `value`
    variable,   ///< `name`
    list,       ///< items...
    tuple,      ///< items...
    dict,       ///< key, item, key, item...
    attribute,  ///< owner, key
    item,       ///< owner, key
    slice,      ///< owner, start, stop, step
    binary,     ///< left `name` right
    ordering,   ///< first, links...: a chain of comparisons, as in `a < b <= c`
    link,       ///< `name` operand, which is compared with the one before it
    sign,       ///< `name` operand
    logical,    ///< left `name` right, where the right may not be evaluated
    negation,   ///< operand
    choice,     ///< condition, if so, if not
    call,       ///< `name`(arguments...)
    method,     ///< subject.`name`(arguments...)
    filter,     ///< subject | `name`(arguments...)
    test,       ///< subject is `name`(arguments...)
    keyword,    ///< the argument or parameter `name` = expression
    capture,    ///< block, whose output is the value
    // Statements
    block,       ///< statements...
    print,       ///< expression
    branches,    ///< condition, block, condition, block...
    loop,        ///< target, items, filter, block, and what to print if there are no items
    leave,       ///< `name` is break or continue
    assignment,  ///< target, expression
    target,      ///< `name`; or `name`.`value`; or targets... to unpack into
    macro,       ///< `name`: keywords..., block
  };

  Kind kind;
  int line;
  int depth;
  std::string name;
  std::vector<Node> children;
  Value value{};
};

Node parse(std::string_view source);

}  // namespace flashmoon::text::jinja
