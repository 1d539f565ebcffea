// The ways in which people name a model that is not on their disk.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace flashmoon::hub {

/// OWNER/NAME[@REVISION][:TAG]
struct ModelName {
  std::string id;
  /// A branch, a Git tag or a commit. Empty if none was given, which means "main".
  std::string revision{};
  /// Chooses a GGUF file: by its type, such as Q4_K_M, or by its path in the repository.
  std::string tag{};

  std::string revision_or_main() const { return revision.empty() ? "main" : revision; }
};

std::string to_string(const ModelName& name);

/// Also reads the address of a model's page, or of one of its files, on the hub.
/// tests/hub/model_ids.json has examples, which JavaScript must read alike.
std::optional<ModelName> parse_model_name(std::string_view text);

/// FOLDER FILE QUERY, of a GGUF file on any server.
struct GgufUrl {
  std::string folder;  ///< With its last slash.
  std::string file;    ///< Decoded. Of a split model, the first part.
  std::string query;   ///< With its question mark. It may hold a signature, so it is never shown.

  std::string address_of(std::string_view part) const;
};

/// Empty unless it is an http or https URL whose path ends in ".gguf".
std::optional<GgufUrl> parse_gguf_url(std::string_view text);

}  // namespace flashmoon::hub
