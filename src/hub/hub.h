// Model files from the Hugging Face hub, kept in the cache that huggingface_hub also uses.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace flashmoon::hub {

/// In bytes. `total` is 0 until the hub has described the file.
struct Progress {
  std::string_view file;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

/// A request fails if it has no connection after the first, or meets silence for the second.
struct Timeouts {
  std::chrono::milliseconds connection;
  std::chrono::milliseconds silence;
};

struct Settings {
  std::string endpoint = "https://huggingface.co";
  std::string token;
  std::filesystem::path cache;
  bool offline = false;
  /// The certificate authorities to trust, where libcurl's own will not do.
  std::string ca_file;
  std::string ca_folder;

  /// Called as bytes arrive and many times a second during any wait, but never for a cached file.
  /// It may throw to cancel: the exception passes through, and a later fetch resumes.
  std::function<void(const Progress&)> progress;
  /// Told of long waits, and of whatever a fetch goes on without.
  std::function<void(std::string_view)> log = [](std::string_view) {};

  /// A fetch gives up after this many requests in a row that bring nothing new.
  int attempts = 5;
  /// The pause between them doubles from the first, or is what the server asks for.
  std::chrono::milliseconds first_pause{500};
  /// The hub's quotas last five minutes.
  std::chrono::milliseconds longest_pause{310'000};
  Timeouts timeouts{std::chrono::seconds(30), std::chrono::seconds(30)};
  /// For the requests that may delay a cached model. See `fetch_optional`.
  Timeouts probe_timeouts{std::chrono::seconds(2), std::chrono::seconds(10)};

  /// Reads HF_ENDPOINT, HF_TOKEN, HF_TOKEN_PATH, HF_HUB_DISABLE_IMPLICIT_TOKEN, HF_HUB_CACHE,
  /// HF_HOME, XDG_CACHE_HOME and HF_HUB_OFFLINE as huggingface_hub does, and CURL_CA_BUNDLE,
  /// SSL_CERT_FILE and SSL_CERT_DIR as curl does.
  static Settings from_environment();
};

/// The "owner/name" in an id, or in the address of a model's main branch on the hub. Empty if the
/// text is neither. tests/hub/model_ids.json has examples, which JavaScript must read alike.
std::string model_id_in(std::string_view text);
inline bool is_model_id(std::string_view text) { return !model_id_in(text).empty(); }

/// The files of one commit of a model: the commit that the cache has, or else the hub's newest.
/// Any number of these, in any processes, may share a cache; each is for one thread at a time.
class Repository {
 public:
  Repository(std::string_view model, Settings settings);

  /// The cached file's path, downloading it first if need be. Throws llm::MissingFile if the model
  /// has no such file.
  std::filesystem::path fetch(std::string_view file_name);

  /// The same, but empty if the model has no such file.
  ///
  /// The cache may have neither the file nor a note of its absence. The hub's failure to say is
  /// then an error, with one exception: a model whose weights are cached must start without a
  /// network. Until the hub has answered it is only probed, which is to ask briefly, and after a
  /// failure, which is logged, the cached files are all there is.
  std::optional<std::filesystem::path> fetch_optional(std::string_view file_name);

 private:
  enum class Need : std::uint8_t { kRequired, kOptional };
  enum class Contact : std::uint8_t { kNone, kProbeFailed, kAnswered };

  std::optional<std::filesystem::path> find(std::string_view file_name, Need need);
  std::optional<std::filesystem::path> ask_hub(std::string_view file_name, bool probe);
  std::string url(std::string_view file_name) const;

  std::string id_;
  Settings settings_;
  std::string commit_;  // Empty until known, then fixed.
  Contact contact_ = Contact::kNone;
};

}  // namespace flashmoon::hub
