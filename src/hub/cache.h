// One model's part of the Hugging Face cache:
//
//     models--OWNER--NAME/refs/main               the commit in use
//                         blobs/ETAG              contents; ETAG.incomplete while they arrive
//                         snapshots/COMMIT/FILE   a link to the blob
//                         .no_exist/COMMIT/FILE   an empty note that the commit has no such file
//     .locks/models--OWNER--NAME/ETAG.lock        held by whoever writes or links the blob
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace flashmoon::hub {

/// Every id, commit, etag and file name given to it must have passed its check in names.h.
class Cache {
 public:
  Cache(const std::filesystem::path& root, std::string_view model_id);

  std::filesystem::path reference() const { return folder_ / "refs" / "main"; }
  std::filesystem::path blob(std::string_view etag) const { return folder_ / "blobs" / etag; }
  std::filesystem::path lock(std::string_view etag) const;
  std::filesystem::path snapshot(std::string_view commit, std::string_view file_name) const;

  /// Empty if the reference is missing or damaged.
  std::string read_commit() const;
  void write_commit(std::string_view commit) const;

  /// Whether any safetensors file of the commit has arrived.
  bool has_weights(std::string_view commit) const;

  bool is_noted_absent(std::string_view commit, std::string_view file_name) const;
  /// Does nothing if the cache is read-only: the note only saves a request.
  void note_absent(std::string_view commit, std::string_view file_name) const;

 private:
  std::filesystem::path absence_note(std::string_view commit, std::string_view file_name) const;

  std::filesystem::path folder_;
};

/// Follows links.
bool is_file(const std::filesystem::path& path);

void create_parent_folder(const std::filesystem::path& path);

/// Gives the blob its name in a snapshot. Where there are no symbolic links, as on most Windows
/// machines, a new blob moves there. An older one stays, since other snapshots may use it.
void link_blob(const std::filesystem::path& blob, const std::filesystem::path& name, bool is_new);

}  // namespace flashmoon::hub
