#include <utility>

#include "core/message.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/http.h"
#include "hub/hub.h"
#include "hub/names.h"
#include "os/os.h"

namespace flashmoon::hub {
namespace {

namespace fs = std::filesystem;

// What the hub's answer to HEAD means. For a file in separate storage it is a redirect, whose
// "x-linked-" headers stand in for the usual ones.

bool describes_file(const Response& answer) {
  const bool is_link = answer.status / 100 == 3 && !answer.header("x-linked-size").empty();
  return answer.fault.empty() && (answer.status == 200 || is_link);
}

/// Mirrors may leave out the code that tells a missing file from a missing model or commit.
bool denies_file(const Response& answer) {
  const std::string code = answer.header("x-error-code");
  return answer.fault.empty() && answer.status == 404 && (code.empty() || code == "EntryNotFound");
}

std::string linked_header(const Response& answer, const std::string& linked,
                          const std::string& usual) {
  return answer.header(answer.headers.contains(linked) ? linked : usual);
}

RemoteFile read_description(const Response& answer, std::string_view name, const std::string& url) {
  const std::string quoted = linked_header(answer, "x-linked-etag", "etag");
  const std::string etag = trim(quoted.substr(quoted.starts_with("W/") ? 2 : 0), "\"");
  require(is_etag(etag), url, " has no usable ETag: \"", printable(etag), '"');
  const std::string size = linked_header(answer, "x-linked-size", "content-length");
  require(parse_count(size).has_value(), url, " has no usable size: \"", printable(size), '"');
  return {name, url, etag, *parse_count(size)};
}

std::string advice(const Response& answer, std::string_view id, const Settings& settings,
                   const Cache& cache) {
  const std::string code = answer.header("x-error-code");
  const std::string_view sign_in =
      settings.token.empty() ? "set HF_TOKEN to an access token of your account"
                             : "check that your token (HF_TOKEN) is valid and may read it";
  if (!answer.fault.empty())
    return "Check the network, and any proxy, HF_ENDPOINT or CURL_CA_BUNDLE";
  if (code == "RevisionNotFound") {
    return concat("If the cached commit is gone from the hub, delete ",
                  os::display(cache.reference()), " to move to the newest");
  }
  if (code == "GatedRepo" || answer.status == 403) {
    return concat("Access is restricted: accept the model's terms at ", settings.endpoint, '/', id,
                  " if it has any, and ", sign_in);
  }
  if (answer.status == 401 || answer.status == 404) {
    return concat("Check the spelling of the model's id. If it is private, ", sign_in);
  }
  return answer.is_worth_retrying() ? "Try again later" : "Check HF_ENDPOINT and any proxy";
}

}  // namespace

Repository::Repository(std::string id, Settings settings)
    : id_(std::move(id)), settings_(std::move(settings)) {
  require(is_model_id(id_), '"', printable(id_), "\" is not a model id of the form owner/name");
  require(!settings_.cache.empty(), "there is no folder to keep models in: set HF_HOME");
  while (settings_.endpoint.ends_with('/')) settings_.endpoint.pop_back();
  commit_ = Cache(settings_.cache, id_).read_commit();
}

fs::path Repository::fetch(std::string_view file_name) {
  const std::optional<fs::path> path = find(file_name, Need::kRequired);
  require(path.has_value(), id_, " has no file ", file_name,
          commit_.empty() ? ", or there is no such model: check the spelling of its id"
                          : concat(" at commit ", commit_));
  return *path;
}

std::optional<fs::path> Repository::fetch_optional(std::string_view file_name) {
  return find(file_name, Need::kOptional);
}

std::optional<fs::path> Repository::find(std::string_view file_name, Need need) {
  require(is_file_name(file_name), '"', printable(file_name),
          "\" is not the name of a file inside ", id_);
  const Cache cache(settings_.cache, id_);
  if (!commit_.empty()) {
    fs::path path = cache.snapshot(commit_, file_name);
    if (is_file(path)) return path;
    if (cache.is_noted_absent(commit_, file_name)) return std::nullopt;
  }
  const bool probe = need == Need::kOptional && !commit_.empty() && contact_ != Contact::kAnswered;
  if (probe && (settings_.offline || contact_ == Contact::kProbeFailed)) return std::nullopt;
  require(!settings_.offline, file_name, " of ", id_, " is not in ", os::display(settings_.cache),
          ", and HF_HUB_OFFLINE forbids downloading it");
  return ask_hub(file_name, probe);
}

std::optional<fs::path> Repository::ask_hub(std::string_view file_name, bool probe) {
  const Cache cache(settings_.cache, id_);
  const Tick tick = [&] {
    if (settings_.progress) settings_.progress({.file = file_name});
  };
  Client client(settings_);
  Backoff backoff(settings_);
  Response answer;
  do {
    answer = client.head(url(file_name), probe ? settings_.probe_timeout : settings_.stall_timeout,
                         tick);
  } while (!probe && answer.is_worth_retrying() && backoff.pause_after(answer, tick));

  // A login page or a wrong endpoint also answers 200 or 404, but names no commit.
  const std::string commit = answer.header("x-repo-commit");
  const bool is_from_hub = is_git_hash(commit) && (describes_file(answer) || denies_file(answer));
  if (is_from_hub) {
    if (commit_.empty()) {
      cache.write_commit(commit);
      commit_ = commit;
    }
    require(commit == commit_, url(file_name), " was answered from another commit, ", commit);
    contact_ = Contact::kAnswered;
  }
  if (denies_file(answer)) {
    // Notes are for ever, so they take the word only of a server that has shown it has the commit.
    if (contact_ == Contact::kAnswered) cache.note_absent(commit_, file_name);
    return std::nullopt;
  }
  if (probe && !is_from_hub) {
    contact_ = Contact::kProbeFailed;
    return std::nullopt;
  }
  require(describes_file(answer), "cannot get ", file_name, " of ", id_, " from ",
          settings_.endpoint, " (", answer.describe(), "). ",
          advice(answer, id_, settings_, cache));
  require(is_from_hub, settings_.endpoint, " does not answer as the Hugging Face hub does: its ",
          "X-Repo-Commit is \"", printable(commit), "\". Check HF_ENDPOINT and any proxy");

  fs::path path = cache.snapshot(commit_, file_name);
  download(read_description(answer, file_name, url(file_name)), path, cache, client, settings_);
  return path;
}

std::string Repository::url(std::string_view file_name) const {
  return concat(settings_.endpoint, '/', id_, "/resolve/", commit_.empty() ? "main" : commit_, '/',
                percent_encode(file_name));
}

}  // namespace flashmoon::hub
