// A GGUF file on a server that is not the hub. It never gets the hub's token.
#pragma once

#include "hub/model_name.h"
#include "hub/origin.h"

namespace flashmoon::hub {

/// The cache holds it as a repository of this id, which no account on the hub can have.
std::string id_for(const GgufUrl& url);

/// A version's "commit" is a digest of the file's size and of its ETag or date.
class PlainServer final : public Origin {
 public:
  PlainServer(GgufUrl url, Settings settings, Version version);

  std::optional<Located> locate(std::string_view file_name, Need need) override;

 private:
  std::string choose_gguf() override { return url_.file; }
  std::string why_missing(std::string_view file_name) const override;
  RemoteFile describe(std::string_view file_name);

  GgufUrl url_;
};

}  // namespace flashmoon::hub
