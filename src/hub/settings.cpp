#include <cstdlib>
#include <fstream>

#include "core/message.h"
#include "hub/hub.h"
#include "hub/names.h"

namespace flashmoon::hub {
namespace {

namespace fs = std::filesystem;

/// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = lower_case(variable(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// Empty if the parent is: an unknown home must not turn into the working directory.
fs::path below(const fs::path& parent, const fs::path& child) {
  return parent.empty() ? parent : parent / child;
}

fs::path home() { return variable({"HOME", "USERPROFILE"}); }

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& otherwise) {
  const std::string value = variable(names);
  if (value.empty()) return otherwise;
  return value == "~" || value.starts_with("~/") ? below(home(), concat('.', value.substr(1)))
                                                 : fs::path(value);
}

std::string read_token(const fs::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string token;
  std::ifstream(path) >> token;
  return token.starts_with(kByteOrderMark) ? token.substr(kByteOrderMark.size()) : token;
}

/// Where each family of Linux keeps its trusted certificates. A bundled libcurl cannot know.
std::string system_ca_file() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (std::ifstream(path)) return path;
  }
  return {};
}

}  // namespace

Settings Settings::from_environment() {
  const fs::path caches = path_variable({"XDG_CACHE_HOME"}, below(home(), ".cache"));
  const fs::path hf_home = path_variable({"HF_HOME"}, below(caches, "huggingface"));

  Settings settings;
  if (const std::string url = variable({"HF_ENDPOINT"}); !url.empty()) settings.endpoint = url;
  settings.token = trim(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  if (settings.token.empty()) {
    settings.token = read_token(path_variable({"HF_TOKEN_PATH"}, below(hf_home, "token")));
  }
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) settings.token.clear();
  settings.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, below(hf_home, "hub"));
  settings.offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.ca_file = variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  if (settings.ca_file.empty()) settings.ca_file = system_ca_file();
  if (variable({"CURL_CA_BUNDLE"}).empty()) settings.ca_folder = variable({"SSL_CERT_DIR"});
  return settings;
}

Settings Settings::reporting_to(DownloadProgress on_progress,
                                std::function<void(std::string_view)> on_log) const {
  Settings settings = *this;
  if (on_log) settings.log = std::move(on_log);
  if (on_progress) {
    settings.progress = [report = std::move(on_progress)](const Progress& now) {
      report(now.file, now.done, now.total);
    };
  }
  return settings;
}

}  // namespace flashmoon::hub
