// Whether a repository's model is in GGUF, and which file it is. A model in safetensors needs no
// request for that, and neither does a cached one.
#include "core/message.h"
#include "hub/answer.h"
#include "hub/backoff.h"
#include "hub/names.h"
#include "hub/repository.h"
#include "io/json.h"
#include "llm/gguf_names.h"
#include "os/os.h"

namespace flashmoon::hub {
namespace {

/// The body ends once it is too long to be parsed.
Response get_text(Client& client, const std::string& url, const Timeouts& timeouts,
                  const Tick& tick, std::string& body) {
  body.clear();
  const Sink sink = [&](const Response& /*response*/, std::string_view piece) {
    return std::ssize(body.append(piece)) <= io::kMaxJsonBytes;
  };
  return client.get(url, {}, sink, tick, timeouts);
}

}  // namespace

std::string Repository::choose_gguf() {
  const std::string& tag = name_.tag;
  const auto choose_among = [&](std::span<const std::string> names) {
    return llm::choose_gguf(names, tag, id_);
  };
  const std::vector<std::string> cached = cache_.files_of(commit_);
  if (tag.empty() ? llm::has_safetensors(cached) : llm::is_gguf_name(tag))
    return choose_among(cached);
  if (const auto listing = cache_.read_listing(commit_)) return choose_among(*listing);

  // Another program may have filled the cache, and kept no listing.
  const std::vector<std::string> models = llm::gguf_models_among(cached);
  const std::string wanted = lower_case(tag.empty() ? llm::kDefaultGgufTag : tag);
  for (const std::string& model : models) {
    if (lower_case(llm::tag_of(model, models)) == wanted) return model;
  }
  if (tag.empty() && models.empty() && !may_hold_only_gguf()) return "";
  if (settings_.offline) {
    require(tag.empty() || !models.empty(), name_, " is not in ", os::display(settings_.cache),
            ", and HF_HUB_OFFLINE forbids downloading it");
    return choose_among(cached);
  }

  const bool can_do_without = tag.empty() && !models.empty();
  Response failure;
  if (const auto listing = list_files(can_do_without, failure)) return choose_among(*listing);
  if (can_do_without) return choose_among(cached);
  const bool lacks_listings = failure.status == 404 && failure.header("x-error-code").empty();
  if (tag.empty() && lacks_listings) return "";
  fail("cannot list the files of ", id_, " at ", settings_.endpoint, " (", failure.describe(),
       "). ",
       lacks_listings ? concat("Check the id, or name the file, as in ", id_, ":FILE.gguf")
                      : advice(failure, name_, settings_));
}

/// Many such repositories have a config.json all the same, but their names tell.
bool Repository::may_hold_only_gguf() {
  if (lower_case(id_.substr(id_.find('/'))).find("gguf") != std::string::npos) return true;
  return !settings_.offline && cache_.files_of(commit_).empty() &&
         !locate("config.json", Need::kRequired);
}

std::optional<std::vector<std::string>> Repository::list_files(bool probe, Response& failure) {
  const std::string url =
      concat(settings_.endpoint, "/api/models/", id_, "/revision/", revision_in_url());
  const Tick tick = tick_for(id_);
  Client client(settings_);
  std::string body;
  for (Backoff backoff(settings_);;) {
    failure =
        get_text(client, url, probe ? settings_.probe_timeouts : settings_.timeouts, tick, body);
    if (probe || !failure.is_worth_retrying() || !backoff.pause_after(failure, tick)) break;
  }
  if (failure.status == 200 && failure.fault.empty() && !body.starts_with('{')) {
    failure.fault = "the answer is not JSON";
  }
  if (failure.status != 200 || !failure.fault.empty()) return std::nullopt;

  const io::Json model = io::parse_json(body, url);
  const io::Json& commit = io::member(model, "sha");
  const io::Json& files = io::member(model, "siblings");
  require(commit.is_string() && is_git_hash(commit.get<std::string>()) && files.is_array(), url,
          " names no commit or no files. Check HF_ENDPOINT and any proxy");
  accept_commit(commit.get<std::string>(), url);
  std::vector<std::string> names;
  for (const io::Json& file : files) {
    const io::Json& name = io::member(file, "rfilename");
    if (name.is_string() && is_file_name(name.get<std::string>())) names.push_back(name);
  }
  cache_.write_listing(commit_, names);
  return names;
}

}  // namespace flashmoon::hub
