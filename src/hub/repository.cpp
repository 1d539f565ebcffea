#include "hub/repository.h"

#include <utility>

#include "core/message.h"
#include "hub/answer.h"
#include "hub/backoff.h"
#include "hub/names.h"
#include "llm/gguf_names.h"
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

ModelName name_in(std::string_view model) {
  const std::optional<ModelName> name = parse_model_name(model);
  if (name) return *name;
  fail('"', printable(model.substr(0, model.find('?'))),
       "\" is not a model id of the form OWNER/NAME[@REVISION][:TAG], the address of a model's "
       "page, or that of a GGUF file");
}

}  // namespace

Repository::Repository(std::string_view model, Settings settings, Version version)
    : Repository(name_in(model), std::move(settings), version) {}

Repository::Repository(ModelName name, Settings settings, Version version)
    : Origin(name.id, name.revision_or_main(), std::move(settings), version),
      name_(std::move(name)) {
  while (settings_.endpoint.ends_with('/')) settings_.endpoint.pop_back();
}

std::optional<Origin::Located> Repository::locate(std::string_view file_name, Need need) {
  require(is_file_name(file_name), '"', printable(file_name),
          "\" is not the name of a file inside ", id_);
  if (!commit_.empty()) {
    fs::path path = cache_.snapshot(commit_, file_name);
    if (is_file(path)) return Located{std::move(path)};
    if (cache_.is_noted_absent(commit_, file_name)) return std::nullopt;
  }
  if (const auto known = answers_.find(file_name); known != answers_.end()) return known->second;
  const bool may_do_without =
      need == Need::kOptional && !commit_.empty() && version_ == Version::kCached;
  if (may_do_without && settings_.offline) return std::nullopt;
  // A cache with no config is of use to the tokenizer alone, and that needs no weights.
  const auto is_usable = [&] {
    return llm::has_safetensors(cache_.files_of(commit_)) ||
           !is_file(cache_.snapshot(commit_, "config.json"));
  };
  const bool probe = may_do_without && contact_ != Contact::kAnswered && is_usable();
  if (probe && contact_ == Contact::kProbeFailed) return std::nullopt;
  require(!settings_.offline, file_name, " of ", id_, " is not in ", os::display(settings_.cache),
          ", and HF_HUB_OFFLINE forbids downloading it");
  std::optional<Located> file = ask_hub(file_name, probe);
  if (!probe) answers_.emplace(file_name, file);
  return file;
}

std::string Repository::adopt() {
  const std::string before = cache_.commit_of(revision_);
  const std::vector<std::string> older = cache_.files_of(before == commit_ ? "" : before);
  const bool leaves_safetensors = !gguf_name().empty() && llm::has_safetensors(older);
  for (const std::string& name : older) {
    if (!llm::is_gguf_name(name) && !(leaves_safetensors && name.find('/') == name.npos)) continue;
    const std::optional<Located> file = locate(name, Need::kRequired);
    if (file && (!file->remote || is_file(cache_.blob(file->remote->etag)))) {
      fetch(name);
    } else {
      settings_.log(concat(name, " has changed on the hub, and stays at the older commit."));
    }
  }
  return Origin::adopt();
}

std::string Repository::why_missing(std::string_view file_name) const {
  return concat(id_, " has no file ", file_name,
                commit_.empty() ? ", or there is no such model: check the spelling of its id"
                                : concat(" at commit ", commit_));
}

std::optional<Origin::Located> Repository::ask_hub(std::string_view file_name, bool probe) {
  const auto url = [&] {
    return concat(settings_.endpoint, '/', id_, "/resolve/", revision_in_url(), '/',
                  percent_encode(file_name));
  };
  Client client(settings_);
  const Response answer =
      (probe ? ask_briefly : ask_patiently)(client, url(), settings_, tick_for(file_name));

  const std::string commit = answer.header("x-repo-commit");
  if (is_from_hub(answer)) accept_commit(commit, url());
  if (denies_file(answer)) {
    // Notes are for ever, so they take the word only of a server that has shown it has the commit.
    if (contact_ == Contact::kAnswered) cache_.note_absent(commit_, file_name);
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
          settings_.endpoint, " (", answer.describe(), "). ", advice(answer, name_, settings_));
  require(is_from_hub(answer), settings_.endpoint,
          " does not answer as the Hugging Face hub does: its ", "X-Repo-Commit is \"",
          printable(commit), "\". Check HF_ENDPOINT and any proxy");
  return place(read_description(answer, file_name, url()));
}

void Repository::accept_commit(const std::string& commit, const std::string& url) {
  if (commit_.empty()) learn_commit(commit);
  require(commit == commit_, url, " was answered from another commit, ", commit);
  contact_ = Contact::kAnswered;
}

std::string Repository::revision_in_url() const {
  if (!commit_.empty()) return commit_;
  std::string encoded;
  for (const char c : revision_) encoded += c == '/' ? "%2F" : std::string{c};
  return encoded;
}

}  // namespace flashmoon::hub
