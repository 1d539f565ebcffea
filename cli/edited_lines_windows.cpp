// Windows' console edits lines itself.
#include <iostream>

#include "line_source.h"
#include "os/os.h"

namespace flashmoon::cli {
namespace {

class ConsoleLines final : public LineSource {
 public:
  std::optional<Line> read(const char* prompt) override {
    using Clock = std::chrono::steady_clock;
    std::cout << prompt << std::flush;
    std::cin.clear();
    const Clock::time_point asked = Clock::now();
    Line line;
    if (!std::getline(std::cin, line.text)) return std::nullopt;
    if (Clock::now() - asked < kPasteGap) line.end = LineEnd::hurried;
    if (os::input_arrives(kPasteGap)) line.end = LineEnd::followed;
    return line;
  }
};

}  // namespace

std::unique_ptr<LineSource> edited_lines() { return std::make_unique<ConsoleLines>(); }

}  // namespace flashmoon::cli
