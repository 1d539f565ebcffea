#include "hub/cache.h"

#include <fstream>

#include "core/message.h"
#include "hub/names.h"
#include "io/files.h"
#include "os/file_lock.h"
#include "os/os.h"

namespace flashmoon::hub {
namespace {

namespace fs = std::filesystem;

fs::path from_utf8(std::string_view text) {
  try {
    return fs::path(std::u8string(text.begin(), text.end())).make_preferred();
  } catch (const std::system_error&) {
    fail("the file name \"", printable(text), "\" is not valid UTF-8");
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
  return folder_ / "snapshots" / commit / from_utf8(file_name);
}

fs::path Cache::absence_note(std::string_view commit, std::string_view file_name) const {
  return folder_ / ".no_exist" / commit / from_utf8(file_name);
}

std::string Cache::read_commit() const {
  std::string commit;
  std::ifstream(reference()) >> commit;
  return is_git_hash(commit) ? commit : "";
}

void Cache::write_commit(std::string_view commit) const {
  // Windows cannot replace a file that is open, so of the fetchers that race only one writes.
  create_parent_folder(lock("main"));
  const os::FileLock held = os::try_lock(lock("main"));
  if (!held || read_commit() == commit) return;
  create_parent_folder(reference());
  io::replace_file(reference(), {std::as_bytes(std::span(commit))});
}

bool Cache::has_weights(std::string_view commit) const {
  std::error_code error;
  for (fs::directory_iterator entry(folder_ / "snapshots" / commit, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".safetensors" && is_file(entry->path())) return true;
  }
  return false;
}

bool Cache::is_noted_absent(std::string_view commit, std::string_view file_name) const {
  return is_file(absence_note(commit, file_name));
}

void Cache::note_absent(std::string_view commit, std::string_view file_name) const {
  const fs::path note = absence_note(commit, file_name);
  std::error_code ignored;
  fs::create_directories(note.parent_path(), ignored);
  std::ofstream(note).close();
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

void create_parent_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  require(!error, "cannot create ", os::display(path.parent_path()), ": ", error.message(),
          ". Set HF_HUB_CACHE to keep models elsewhere");
}

void link_blob(const fs::path& blob, const fs::path& name, bool is_new) {
  create_parent_folder(name);
  std::error_code error;
  fs::remove(name, error);  // A link whose blob was deleted.
  fs::create_symlink(blob.lexically_relative(name.parent_path()), name, error);
  if (error && is_new) fs::rename(blob, name, error);
  if (error) fs::create_hard_link(blob, name, error);
  require(!error, "cannot create ", os::display(name), ": ", error.message());
}

}  // namespace flashmoon::hub
