// One model's part of the Hugging Face cache:
//
//     models--OWNER--NAME/refs/REVISION           the commit that a branch or a Git tag means here
//                         blobs/ETAG              contents; ETAG.incomplete while they arrive
//                         snapshots/COMMIT/FILE   a link to the blob
//                         .no_exist/COMMIT/FILE   an empty note that the commit has no such file
//     .locks/models--OWNER--NAME/ETAG.lock        held by whoever writes or links the blob
//
// Our own notes lie in the model's .flashmoon folder, which huggingface_hub passes over:
//
//     listings/COMMIT   the names of the commit's files, one a line
//     downloads/ETAG    the commit and the file that an incomplete blob is to be
//     url               for a model that is not from the hub
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/disk.h"

namespace flashmoon::hub {

/// Every id, revision, commit, etag and file name given to it must have passed its check in
/// names.h.
class Cache {
 public:
  /// A download that has not ended. Its commit and name are empty if another program began it.
  struct Partial {
    std::filesystem::path path;
    std::string etag;
    std::string commit{};
    std::string file_name{};
  };

  Cache(const std::filesystem::path& root, std::string_view model_id);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path reference(std::string_view revision) const;
  std::filesystem::path blob(std::string_view etag) const { return folder_ / "blobs" / etag; }
  std::filesystem::path lock(std::string_view etag) const;
  std::filesystem::path snapshot(std::string_view commit, std::string_view file_name) const;

  std::filesystem::path download_note(std::string_view etag) const;
  /// All that belongs to one commit alone.
  std::vector<std::filesystem::path> paths_of(std::string_view commit) const;

  /// A commit means itself. Empty if the reference is missing or damaged.
  std::string commit_of(std::string_view revision) const;
  void write_commit(std::string_view revision, std::string_view commit) const;

  // These are sorted.
  std::vector<std::string> commits() const;
  std::vector<std::string> references_to(std::string_view commit) const;
  /// Those that have arrived. An empty commit has none.
  std::vector<std::string> files_of(std::string_view commit) const;
  std::vector<Partial> partials() const;

  bool is_noted_absent(std::string_view commit, std::string_view file_name) const;
  std::optional<std::vector<std::string>> read_listing(std::string_view commit) const;
  /// Empty for a model from the hub.
  std::string read_url() const;

  // These do nothing if the cache is read-only: a note only saves a request, or labels a model.
  void note_absent(std::string_view commit, std::string_view file_name) const;
  void write_listing(std::string_view commit, const std::vector<std::string>& names) const;
  void write_url(const std::string& url) const;
  void note_download(std::string_view etag, const std::string& commit,
                     const std::string& file_name) const;
  void forget_download(std::string_view etag) const;

 private:
  std::filesystem::path notes() const { return folder_ / ".flashmoon"; }
  std::filesystem::path absence_note(std::string_view commit, std::string_view file_name) const;
  /// huggingface_hub takes a repository for damaged if it speaks of a commit that has no snapshot.
  void begin_snapshot(std::string_view commit) const;

  std::filesystem::path folder_;
};

}  // namespace flashmoon::hub
