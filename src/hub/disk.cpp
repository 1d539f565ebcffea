#include "hub/disk.h"

#include <algorithm>

#include "core/message.h"
#include "hub/names.h"
#include "os/os.h"

namespace flashmoon::hub {

namespace fs = std::filesystem;

fs::path path_from_utf8(std::string_view text) {
  try {
    return fs::path(std::u8string(text.begin(), text.end())).make_preferred();
  } catch (const std::system_error&) {
    fail("the file name \"", printable(text), "\" is not valid UTF-8");
  }
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::int64_t size_of_file(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  return error ? 0 : static_cast<std::int64_t>(size);
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(os::display(entry->path().filename()));
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> files_below(const fs::path& folder) {
  std::vector<std::string> files;
  for (const std::string& name : names_in(folder)) {
    const fs::path path = folder / path_from_utf8(name);
    std::error_code ignored;
    if (is_file(path)) {
      files.push_back(name);
    } else if (!fs::is_symlink(path, ignored)) {
      for (const std::string& below : files_below(path)) files.push_back(concat(name, '/', below));
    }
  }
  return files;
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
