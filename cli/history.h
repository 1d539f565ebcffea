// What was typed in earlier chats. docs/cli.md gives the file's place and form, which the npm
// command shares.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace flashmoon::cli {

/// Empty if it is not known.
std::filesystem::path home_folder();

/// Any number of chats may have it at once. Nothing here throws: a chat can do without.
class HistoryFile {
 public:
  static constexpr int kMostEntries = 1000;

  HistoryFile();

  /// The latest entries, oldest first.
  std::vector<std::string> read() const;
  void append(const std::string& entry) const;

 private:
  std::vector<std::string> latest_lines() const;
  void append_line(const std::string& line) const;

  /// Empty if no history is kept.
  std::filesystem::path path_;
};

}  // namespace flashmoon::cli
