#include "gpu/unroll.h"

#include <array>
#include <charconv>
#include <optional>

#include "core/message.h"

namespace flashmoon::gpu {
namespace {

constexpr std::string_view kLoopStart = "for (var ";

struct Loop {
  std::string_view counter;
  std::int64_t count = 0;
  std::string_view body;
  std::string_view rest;
};

/// The three clauses of a loop's header, without their spaces.
std::array<std::string, 3> clauses_of(std::string_view header) {
  std::array<std::string, 3> clauses;
  std::size_t clause = 0;
  for (const char character : header) {
    if (character == ';' && clause < 2) {
      ++clause;
    } else if (character != ' ' && character != '\n') {
      clauses[clause] += character;
    }
  }
  return clauses;
}

std::optional<std::int64_t> value_of(std::string_view bound, const Constants& constants) {
  if (const auto constant = constants.find(bound); constant != constants.end()) {
    return constant->second;
  }
  std::int64_t value = 0;
  std::from_chars(std::to_address(bound.begin()), std::to_address(bound.end()), value);
  return bound == concat(value, "u") || bound == concat(value) ? std::optional(value)
                                                               : std::nullopt;
}

/// Such as TILE_ROWS or k_BLOCKS.
bool is_named_like_a_constant(std::string_view bound) {
  return !bound.empty() && bound.find_first_of("+-*/.()[]") == std::string_view::npos &&
         bound.back() >= 'A' && bound.back() <= 'Z';
}

/// `text` starts just after kLoopStart.
std::optional<Loop> parse_loop(std::string_view text, const Constants& constants) {
  Loop loop;
  loop.counter = text.substr(0, text.find_first_of(" :="));
  const std::string_view header = text.substr(0, text.find('{'));
  const auto [start, condition, step] = clauses_of(header);
  if (step.starts_with(concat(loop.counter, "+="))) return std::nullopt;
  if (!start.ends_with("=0u") && !start.ends_with("=0")) return std::nullopt;
  const std::string bound = condition.substr(condition.find_last_of("<=") + 1);
  const std::optional<std::int64_t> count = value_of(bound, constants);
  if (!count && !is_named_like_a_constant(bound)) return std::nullopt;
  require(count && header == concat(loop.counter, " = 0u; ", loop.counter, " < ", bound, "; ",
                                    loop.counter, "++) "),
          "the shader's loop `", kLoopStart, header, "` would not be unrolled; see unroll.h");
  loop.count = count.value_or(0);
  text.remove_prefix(header.size() + 1);

  std::size_t end = 0;
  for (int depth = 1; end < text.size(); ++end) {
    depth += static_cast<int>(text[end] == '{') - static_cast<int>(text[end] == '}');
    if (depth == 0) break;
  }
  require(end < text.size(), "the shader's loop over ", loop.counter, " is not closed");
  loop.body = text.substr(0, end);
  loop.rest = text.substr(end + 1);
  for (const std::string_view jump : {"break;", "continue;"}) {
    require(loop.body.find(jump) == std::string_view::npos, "the shader's loop over ", loop.counter,
            " is unrolled, and cannot use ", jump);
  }
  return loop;
}

}  // namespace

std::string unroll_loops(std::string_view wgsl, const Constants& constants) {
  std::string result;
  for (auto at = wgsl.find(kLoopStart); at != std::string_view::npos; at = wgsl.find(kLoopStart)) {
    result += wgsl.substr(0, at);
    wgsl.remove_prefix(at + kLoopStart.size());
    const std::optional<Loop> loop = parse_loop(wgsl, constants);
    if (!loop) {
      result += kLoopStart;
      continue;
    }
    const std::string body = unroll_loops(loop->body, constants);
    for (std::int64_t index = 0; index < loop->count; ++index) {
      result += concat("{ let ", loop->counter, " = ", index, "u;", body, "}");
    }
    wgsl = loop->rest;
  }
  return result += wgsl;
}

}  // namespace flashmoon::gpu
