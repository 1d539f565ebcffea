#include <utility>

#include "core/message.h"
#include "hub/answer.h"
#include "hub/backoff.h"
#include "hub/hub.h"
#include "hub/names.h"
#include "llm/source.h"
#include "os/os.h"

namespace flashmoon::hub {
namespace {

namespace fs = std::filesystem;

Response ask_patiently(Client& client, const std::string& url, const Settings& settings,
                       const Tick& tick) {
  for (Backoff backoff(settings);;) {
    Response answer = client.head(url, settings.timeouts, tick);
    if (!answer.is_worth_retrying() || !backoff.pause_after(answer, tick)) return answer;
  }
}

/// Asks once more if the server is there but stumbles, and waits out no silence or rate limit.
Response ask_briefly(Client& client, const std::string& url, const Settings& settings,
                     const Tick& tick) {
  const Response answer = client.head(url, settings.probe_timeouts, tick);
  const bool stumbled = answer.status >= 500 && pause_asked_by(answer).count() <= 1;
  return stumbled && Backoff(settings).pause_after(answer, tick)
             ? client.head(url, settings.probe_timeouts, tick)
             : answer;
}

}  // namespace

Repository::Repository(std::string_view model, Settings settings)
    : id_(model_id_in(model)), settings_(std::move(settings)) {
  require(!id_.empty(), '"', printable(model),
          "\" is not a model id of the form owner/name, or the address of a model's main branch");
  require(!settings_.cache.empty(), "there is no folder to keep models in: set HF_HOME");
  while (settings_.endpoint.ends_with('/')) settings_.endpoint.pop_back();
  commit_ = Cache(settings_.cache, id_).read_commit();
}

fs::path Repository::fetch(std::string_view file_name) {
  const std::optional<fs::path> path = find(file_name, Need::kRequired);
  if (path) return *path;
  throw llm::MissingFile(concat(id_, " has no file ", file_name,
                                commit_.empty()
                                    ? ", or there is no such model: check the spelling of its id"
                                    : concat(" at commit ", commit_)));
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
  const bool may_do_without = need == Need::kOptional && !commit_.empty();
  if (may_do_without && settings_.offline) return std::nullopt;
  // A cache with no config is of use to the tokenizer alone, and that needs no weights.
  const auto is_usable = [&] {
    return cache.has_weights(commit_) || !is_file(cache.snapshot(commit_, "config.json"));
  };
  const bool probe = may_do_without && contact_ != Contact::kAnswered && is_usable();
  if (probe && contact_ == Contact::kProbeFailed) return std::nullopt;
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
  const Response answer =
      (probe ? ask_briefly : ask_patiently)(client, url(file_name), settings_, tick);

  const std::string commit = answer.header("x-repo-commit");
  if (is_from_hub(answer)) {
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
  if (probe && !is_from_hub(answer)) {
    settings_.log(concat("Cannot ask ", settings_.endpoint, " whether ", id_, " has ", file_name,
                         " (", answer.describe(), "). Going on with the cached files alone, ",
                         "which may lack some of the model's settings."));
    contact_ = Contact::kProbeFailed;
    return std::nullopt;
  }
  require(describes_file(answer), "cannot get ", file_name, " of ", id_, " from ",
          settings_.endpoint, " (", answer.describe(), "). ",
          advice(answer, id_, settings_, cache));
  require(is_from_hub(answer), settings_.endpoint,
          " does not answer as the Hugging Face hub does: its ", "X-Repo-Commit is \"",
          printable(commit), "\". Check HF_ENDPOINT and any proxy");

  fs::path path = cache.snapshot(commit_, file_name);
  download(read_description(answer, file_name, url(file_name)), path, cache, client, settings_);
  return path;
}

std::string Repository::url(std::string_view file_name) const {
  return concat(settings_.endpoint, '/', id_, "/resolve/", commit_.empty() ? "main" : commit_, '/',
                percent_encode(file_name));
}

}  // namespace flashmoon::hub
