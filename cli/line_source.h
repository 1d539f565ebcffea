// Where the lines of a chat come from: a terminal with line editing, or piped input.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace flashmoon::cli {

/// Nobody types the next key this soon.
inline constexpr std::chrono::milliseconds kPasteGap{30};

/// Most terminals mark a paste. In the others, only its speed tells it from typing.
enum class LineEnd : std::uint8_t {
  enter,
  pasted,    ///< It lay between the marks.
  followed,  ///< More came at once.
  hurried,   ///< Nothing followed, but there was no pause since the line before.
};

struct Line {
  std::string text;
  LineEnd end = LineEnd::enter;
};

class LineSource {
 public:
  virtual ~LineSource() = default;

  /// Empty at the end of the input, and after Ctrl-C. An Error spoils only this line.
  virtual std::optional<Line> read(const char* prompt) = 0;

  /// Offers a whole message or command to the keys that recall earlier ones.
  virtual void remember(const std::string& /*entry*/) {}

  /// To be called often between reads. A terminal's own queue is short, and once it is full even
  /// Ctrl-C waits behind it.
  virtual void collect_keys() {}
};

std::unique_ptr<LineSource> edited_lines();
std::unique_ptr<LineSource> piped_lines();

}  // namespace flashmoon::cli
