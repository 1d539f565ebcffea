#include "hub/inventory.h"

#include <algorithm>
#include <map>

#include "core/message.h"
#include "hub/model_name.h"
#include "hub/names.h"
#include "llm/gguf_names.h"

namespace flashmoon::hub {
namespace {

namespace fs = std::filesystem;

struct Holding {
  std::int64_t bytes = 0;
  bool is_whole = true;
};

using Holdings = std::map<std::string, Holding>;  // By file name.

Holdings holdings_of(const Cache& cache, const std::string& commit) {
  Holdings files;
  for (const Cache::Partial& partial : cache.partials()) {
    if (partial.commit == commit) files[partial.file_name] = {size_of_file(partial.path), false};
  }
  for (const std::string& name : cache.files_of(commit)) {
    files[name] = {size_of_file(cache.snapshot(commit, name))};
  }
  return files;
}

/// "main" if that means the commit, or else another reference, or else the commit itself.
std::string revision_for(const Cache& cache, const std::string& commit) {
  if (cache.commit_of("main") == commit) return "main";
  const std::vector<std::string> references = cache.references_to(commit);
  return references.empty() ? commit : references.front();
}

void add_holding(CachedModel& model, const Holding& file) {
  model.bytes += file.bytes;
  model.is_unfinished |= !file.is_whole;
}

std::vector<CachedModel> models_of_commit(const Cache& cache, const std::string& id,
                                          const std::string& commit) {
  Holdings files = holdings_of(cache, commit);
  ModelName name{id, revision_for(cache, commit)};
  CachedModel transformers{to_string(name), commit};
  bool has_weights = false;
  std::vector<std::string> names;
  for (const auto& [file, holding] : files) {
    names.push_back(file);
    has_weights |= file.ends_with(".safetensors");
    if (!llm::is_gguf_name(file)) add_holding(transformers, holding);
  }
  std::vector<CachedModel> models;
  if (has_weights && files.contains("config.json")) models.push_back(transformers);

  const std::string url = cache.read_url();
  const auto choices = llm::gguf_models_among(cache.read_listing(commit).value_or(names));
  for (const std::string& first : llm::gguf_models_among(names)) {
    name.tag = llm::tag_of(first, choices);
    CachedModel& model = models.emplace_back(CachedModel{to_string(name), commit});
    if (!url.empty() && name.revision == "main") model.name = url;
    for (const std::string& part : llm::parts_of(first)) {
      add_holding(model, files.contains(part) ? files[part] : Holding{.is_whole = false});
    }
  }
  return models;
}

}  // namespace

std::vector<std::string> cached_ids(const fs::path& root) {
  constexpr std::string_view kStart = "models--";
  std::vector<std::string> ids;
  for (const std::string& folder : names_in(root)) {
    if (!folder.starts_with(kStart)) continue;
    std::string id = folder.substr(kStart.size());
    if (const std::size_t dashes = id.find("--"); dashes != id.npos) id.replace(dashes, 2, "/");
    const std::optional<ModelName> name = parse_model_name(id);
    if (name && name->id == id) ids.push_back(id);
  }
  return ids;
}

std::vector<CachedModel> models_in(const Cache& cache, const std::string& id) {
  std::vector<CachedModel> models;
  for (const std::string& commit : cache.commits()) {
    for (CachedModel& model : models_of_commit(cache, id, commit))
      models.push_back(std::move(model));
  }
  CachedModel of_others{.name = id, .commit = "", .is_unfinished = true};
  for (const Cache::Partial& partial : cache.partials()) {
    if (partial.commit.empty()) of_others.bytes += size_of_file(partial.path);
  }
  if (of_others.bytes > 0) models.push_back(of_others);
  return models;
}

std::vector<CachedModel> list_cached(const fs::path& root) {
  std::vector<CachedModel> all;
  for (const std::string& id : cached_ids(root)) {
    for (CachedModel& model : models_in(Cache(root, id), id)) all.push_back(std::move(model));
  }
  std::ranges::stable_sort(all, {}, &CachedModel::name);
  return all;
}

}  // namespace flashmoon::hub
