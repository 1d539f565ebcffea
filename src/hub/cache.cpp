#include "hub/cache.h"

#include <algorithm>
#include <fstream>

#include "core/message.h"
#include "hub/names.h"
#include "io/files.h"
#include "os/file_lock.h"
#include "os/os.h"

namespace flashmoon::hub {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> read_lines(const fs::path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path, std::ios::binary);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

void write_note(const fs::path& path, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + '\n';
  try {
    create_parent_folder(path);
    io::replace_file(path, {std::as_bytes(std::span(text))});
  } catch (const Error&) {
    return;  // The cache is read-only or full, which whatever matters will find.
  }
}

}  // namespace

Cache::Cache(const fs::path& root, std::string_view model_id) {
  const std::size_t slash = model_id.find('/');
  folder_ = root / concat("models--", model_id.substr(0, slash), "--", model_id.substr(slash + 1));
}

fs::path Cache::lock(std::string_view etag) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / concat(etag, ".lock");
}

fs::path Cache::snapshot(std::string_view commit, std::string_view file_name) const {
  return folder_ / "snapshots" / commit / path_from_utf8(file_name);
}

fs::path Cache::absence_note(std::string_view commit, std::string_view file_name) const {
  return folder_ / ".no_exist" / commit / path_from_utf8(file_name);
}

fs::path Cache::reference(std::string_view revision) const {
  return folder_ / "refs" / path_from_utf8(revision);
}

fs::path Cache::download_note(std::string_view etag) const { return notes() / "downloads" / etag; }

std::vector<fs::path> Cache::paths_of(std::string_view commit) const {
  return {folder_ / "snapshots" / commit, folder_ / ".no_exist" / commit,
          notes() / "listings" / commit, folder_ / "trees" / concat(commit, ".json")};
}

std::string Cache::commit_of(std::string_view revision) const {
  std::string commit(revision);
  if (!is_git_hash(commit)) std::ifstream(reference(revision)) >> commit;
  return is_git_hash(commit) ? commit : "";
}

void Cache::write_commit(std::string_view revision, std::string_view commit) const {
  // Windows cannot replace a file that is open, so of the fetchers that race only one writes.
  const fs::path lock_file = lock(revision.substr(revision.rfind('/') + 1));
  create_parent_folder(lock_file);
  const os::FileLock held = os::try_lock(lock_file);
  if (!held || commit_of(revision) == commit) return;
  begin_snapshot(commit);
  create_parent_folder(reference(revision));
  io::replace_file(reference(revision), {std::as_bytes(std::span(commit))});
}

std::vector<std::string> Cache::commits() const {
  std::vector<std::string> names = names_in(folder_ / "snapshots");
  std::erase_if(names, [](const std::string& name) { return !is_git_hash(name); });
  return names;
}

std::vector<std::string> Cache::references_to(std::string_view commit) const {
  std::vector<std::string> names = files_below(folder_ / "refs");
  std::erase_if(names, [&](const std::string& name) { return commit_of(name) != commit; });
  return names;
}

std::vector<std::string> Cache::files_of(std::string_view commit) const {
  if (commit.empty()) return {};
  return files_below(folder_ / "snapshots" / commit);
}

std::vector<Cache::Partial> Cache::partials() const {
  std::vector<Partial> found;
  for (const std::string& name : names_in(folder_ / "blobs")) {
    const std::string etag = name.substr(0, name.find('.'));
    if (!name.ends_with(".incomplete") || !is_etag(etag)) continue;
    Partial& partial = found.emplace_back(Partial{folder_ / "blobs" / path_from_utf8(name), etag});
    const std::vector<std::string> note = read_lines(download_note(etag));
    if (note.size() != 2 || !is_git_hash(note[0]) || !is_file_name(note[1])) continue;
    partial.commit = note[0];
    partial.file_name = note[1];
  }
  return found;
}

bool Cache::is_noted_absent(std::string_view commit, std::string_view file_name) const {
  return is_file(absence_note(commit, file_name));
}

std::optional<std::vector<std::string>> Cache::read_listing(std::string_view commit) const {
  if (commit.empty()) return std::nullopt;
  std::vector<std::string> names = read_lines(notes() / "listings" / commit);
  if (names.empty() || !std::ranges::all_of(names, is_file_name)) return std::nullopt;
  return names;
}

std::string Cache::read_url() const {
  const std::vector<std::string> lines = read_lines(notes() / "url");
  return lines.empty() ? "" : lines.front();
}

void Cache::note_absent(std::string_view commit, std::string_view file_name) const {
  begin_snapshot(commit);
  write_note(absence_note(commit, file_name), {});
}

void Cache::write_listing(std::string_view commit, const std::vector<std::string>& names) const {
  begin_snapshot(commit);
  write_note(notes() / "listings" / commit, names);
}

void Cache::write_url(const std::string& url) const { write_note(notes() / "url", {url}); }

void Cache::note_download(std::string_view etag, const std::string& commit,
                          const std::string& file_name) const {
  begin_snapshot(commit);
  write_note(download_note(etag), {commit, file_name});
}

void Cache::forget_download(std::string_view etag) const {
  std::error_code ignored;
  fs::remove(download_note(etag), ignored);
}

void Cache::begin_snapshot(std::string_view commit) const {
  std::error_code ignored;
  fs::create_directories(folder_ / "snapshots" / commit, ignored);
}

}  // namespace flashmoon::hub
