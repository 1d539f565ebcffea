// A model on the hub.
#pragma once

#include <map>

#include "hub/model_name.h"
#include "hub/origin.h"

namespace flashmoon::hub {

/// The files of one commit: the one that the cache has for the revision, or else the hub's.
class Repository final : public Origin {
 public:
  Repository(std::string_view model, Settings settings, Version version = Version::kCached);

  /// The cache may have neither an optional file nor a note of its absence. The hub's failure to
  /// say is then an error, with one exception: a model whose weights are cached must start without
  /// a network. Until the hub has answered it is only probed, which is to ask briefly, and after a
  /// failure, which is logged, the cached files are all there is.
  std::optional<Located> locate(std::string_view file_name, Need need) override;

  /// The files of the older commit's other models come along if they have not changed.
  std::string adopt() override;

 private:
  enum class Contact : std::uint8_t { kNone, kProbeFailed, kAnswered };

  Repository(ModelName name, Settings settings, Version version);

  std::string why_missing(std::string_view file_name) const override;
  std::optional<Located> ask_hub(std::string_view file_name, bool probe);
  void accept_commit(const std::string& commit, const std::string& url);
  std::string revision_in_url() const;

  // These are in repository_gguf.cpp.
  std::string choose_gguf() override;
  bool may_hold_only_gguf();
  /// Empty if the hub does not say, and `failure` then says why.
  std::optional<std::vector<std::string>> list_files(bool probe, Response& failure);

  ModelName name_;
  Contact contact_ = Contact::kNone;
  /// What the hub has said, so that it is asked once.
  std::map<std::string, std::optional<Located>, std::less<>> answers_;
};

}  // namespace flashmoon::hub
