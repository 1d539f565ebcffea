// A server that has a model, seen through the cache.
#pragma once

#include <memory>

#include "flashmoon/model_files.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/hub.h"

namespace flashmoon::hub {

/// Which version of a model is wanted if the cache has one.
enum class Version : std::uint8_t { kCached, kNewest };

/// The files of one version. Any number of these, in any processes, may share a cache; each is for
/// one thread at a time.
class Origin {
 public:
  enum class Need : std::uint8_t { kRequired, kOptional };

  struct Located {
    /// In the cache.
    std::filesystem::path path;
    /// Present if the file has yet to be downloaded to there.
    std::optional<RemoteFile> remote{};
  };

  virtual ~Origin() = default;

  /// Downloads nothing. Empty if the model has no such file.
  virtual std::optional<Located> locate(std::string_view file_name, Need need) = 0;
  /// The same, but throws llm::MissingFile.
  Located locate_required(std::string_view file_name);

  /// The name of the model's GGUF file, or of its first part. Empty if it is in safetensors.
  const std::string& gguf_name();

  /// The cached file's path, downloading it first if need be. Throws llm::MissingFile if the model
  /// has no such file.
  std::filesystem::path fetch(std::string_view file_name);
  /// The same, but empty if the model has no such file.
  std::optional<std::filesystem::path> fetch_optional(std::string_view file_name);

  /// Reads part of a file that has not been downloaded, and keeps nothing.
  void peek(const RemoteFile& file, std::int64_t offset, std::span<std::byte> bytes);

  /// Makes the model's name mean this version. A cached version that was not asked for stays in use
  /// until then. Gives its commit, or nothing if there was no other.
  virtual std::string adopt();

  /// What the cache calls the repository.
  const std::string& id() const { return id_; }
  /// Empty until it is known, and then fixed.
  const std::string& commit() const { return commit_; }

 protected:
  Origin(std::string_view id, std::string revision, Settings settings, Version version);

  virtual std::string choose_gguf() = 0;
  virtual std::string why_missing(std::string_view file_name) const = 0;

  /// For the first answer that names one.
  void learn_commit(const std::string& commit);
  /// For a file of the commit, which the cache may turn out to have.
  Located place(RemoteFile file) const;
  /// Reports a wait for a file whose size is not known yet.
  Tick tick_for(std::string_view file_name) const;

  Settings settings_;
  const std::string id_;
  const Cache cache_;
  const std::string revision_;
  const Version version_;
  std::string commit_;

 private:
  std::filesystem::path bring(const Located& file);

  std::optional<std::string> gguf_name_;
};

/// Takes whatever `hub_files` does.
std::shared_ptr<Origin> open_origin(std::string_view model, Settings settings,
                                    Version version = Version::kCached);

/// A GGUF file is downloaded only when more than its header is read, and then with all its parts.
ModelFiles files_of(std::shared_ptr<Origin> origin);

}  // namespace flashmoon::hub
