#include "hub/origin.h"

#include <utility>

#include "core/message.h"
#include "hub/names.h"
#include "hub/ranges.h"
#include "llm/source.h"

namespace flashmoon::hub {

namespace fs = std::filesystem;

Origin::Origin(std::string_view id, std::string revision, Settings settings, Version version)
    : settings_(std::move(settings)),
      id_(id),
      cache_(settings_.cache, id),
      revision_(std::move(revision)),
      version_(version) {
  require(!settings_.cache.empty(), "there is no folder to keep models in: set HF_HOME");
  if (version == Version::kCached || is_git_hash(revision_)) commit_ = cache_.commit_of(revision_);
}

Origin::Located Origin::locate_required(std::string_view file_name) {
  std::optional<Located> file = locate(file_name, Need::kRequired);
  if (!file) throw llm::MissingFile(why_missing(file_name));
  return std::move(*file);
}

const std::string& Origin::gguf_name() {
  if (!gguf_name_) gguf_name_ = choose_gguf();
  return *gguf_name_;
}

fs::path Origin::fetch(std::string_view file_name) { return bring(locate_required(file_name)); }

std::optional<fs::path> Origin::fetch_optional(std::string_view file_name) {
  const std::optional<Located> file = locate(file_name, Need::kOptional);
  return file ? std::optional(bring(*file)) : std::nullopt;
}

fs::path Origin::bring(const Located& file) {
  if (file.remote) {
    Client client(settings_);
    download(*file.remote, commit_, cache_, client, settings_);
  }
  return file.path;
}

void Origin::peek(const RemoteFile& file, std::int64_t offset, std::span<std::byte> bytes) {
  Client client(settings_);
  read_range(file, offset, bytes, client, settings_, tick_for(file.name));
}

std::string Origin::adopt() {
  std::string before = cache_.commit_of(revision_);
  if (before == commit_) return "";
  cache_.write_commit(revision_, commit_);
  require(cache_.commit_of(revision_) == commit_,
          "another program is updating the same model: try again");
  return before;
}

void Origin::learn_commit(const std::string& commit) {
  // An update that fails must leave the name with the version that works.
  if (version_ == Version::kCached || cache_.commit_of(revision_).empty()) {
    cache_.write_commit(revision_, commit);
  }
  commit_ = commit;
}

Origin::Located Origin::place(RemoteFile file) const {
  const fs::path path = cache_.snapshot(commit_, file.name);
  return is_file(path) ? Located{path} : Located{path, std::move(file)};
}

Tick Origin::tick_for(std::string_view file_name) const {
  return [this, file = std::string(file_name)] {
    if (settings_.progress) settings_.progress({.file = file});
  };
}

}  // namespace flashmoon::hub
