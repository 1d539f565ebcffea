#include "history.h"

#include <cstdlib>
#include <fstream>

#include "io/files.h"
#include "io/json.h"

namespace flashmoon::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostEntryBytes = 16 << 10;
/// A file past this is cut to half, so that it is seldom rewritten.
constexpr std::int64_t kMostHistoryBytes = 1 << 20;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path history_path() {
  const std::string off = variable("FLASHMOON_NO_HISTORY");
  if (!off.empty() && off != "0") return {};
  // The XDG specification has a relative path ignored.
  fs::path state = variable("XDG_STATE_HOME");
  if (!state.is_absolute()) state = home_folder() / ".local" / "state";
  return state.is_absolute() ? state / "flashmoon" / "history" : fs::path();
}

}  // namespace

fs::path home_folder() {
  const std::string home = variable("HOME");
  return home.empty() ? variable("USERPROFILE") : home;
}

HistoryFile::HistoryFile() : path_(history_path()) {}

std::vector<std::string> HistoryFile::read() const {
  std::vector<std::string> entries;
  for (const std::string& line : latest_lines()) {
    if (!line.starts_with('"')) continue;
    const io::Json entry = io::Json::parse(line, nullptr, false);
    if (entry.is_string()) entries.push_back(entry.get<std::string>());
  }
  return entries;
}

void HistoryFile::append(const std::string& entry) const {
  if (path_.empty() || entry.size() > kMostEntryBytes) return;
  try {
    append_line(io::Json(entry).dump(-1, ' ', false, io::Json::error_handler_t::replace) + '\n');
    if (fs::file_size(path_) <= kMostHistoryBytes) return;
    std::string kept;
    for (const std::string& line : latest_lines()) kept += line + '\n';
    if (kept.size() > kMostHistoryBytes / 2) {
      kept.erase(0, kept.find('\n', kept.size() - kMostHistoryBytes / 2 - 1) + 1);
    }
    io::replace_file(path_, {std::as_bytes(std::span(kept))});
  } catch (const std::runtime_error&) {
    return;
  }
}

std::vector<std::string> HistoryFile::latest_lines() const {
  std::error_code irregular;
  const auto size = static_cast<std::int64_t>(fs::file_size(path_, irregular));
  if (irregular) return {};
  std::ifstream file(path_, std::ios::binary);
  file.seekg(std::max<std::int64_t>(size - kMostHistoryBytes, 0));
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  if (lines.size() > kMostEntries) lines.erase(lines.begin(), lines.end() - kMostEntries);
  return lines;
}

/// One write at the file's end, which another chat's cannot split.
void HistoryFile::append_line(const std::string& line) const {
  const fs::path folder = path_.parent_path();
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  if (fs::exists(path_) && !fs::is_regular_file(path_)) return;
  std::ofstream file;
  file.rdbuf()->pubsetbuf(nullptr, 0);
  file.open(path_, std::ios::binary | std::ios::app);
  if (!file) return;
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  file.write(line.data(), std::ssize(line));
}

}  // namespace flashmoon::cli
