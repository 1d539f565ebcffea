#include "hub/removal.h"

#include <algorithm>
#include <set>

#include "core/message.h"
#include "hub/model_name.h"
#include "hub/names.h"
#include "hub/plain_server.h"
#include "llm/gguf_names.h"
#include "os/file_lock.h"
#include "os/os.h"

namespace flashmoon::hub {
namespace {

namespace fs = std::filesystem;

bool is_link(const fs::path& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored);
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// What is to go of one repository: names first, so that a crash leaves no link without its blob.
class Plan {
 public:
  explicit Plan(const Cache& cache) : cache_(cache) {}

  void add(const fs::path& path) { paths_.push_back(path); }

  void add_commit(const std::string& commit) {
    if (cache_.commits() == std::vector{commit}) return add(cache_.folder());
    for (const std::string& name : cache_.references_to(commit)) add(cache_.reference(name));
    for (const fs::path& path : cache_.paths_of(commit)) add(path);
    add_partials(commit, [](const std::string& /*name*/) { return true; });
  }

  void add_gguf(const std::string& commit, const std::string& first) {
    const auto is_part = [&](const std::string& name) { return llm::first_part_of(name) == first; };
    const auto goes = [&](const Cache::Partial& partial) {
      return partial.commit != commit || is_part(partial.file_name);
    };
    if (std::ranges::all_of(cache_.files_of(commit), is_part) &&
        std::ranges::all_of(cache_.partials(), goes)) {
      return add_commit(commit);
    }
    for (const std::string& part : llm::parts_of(first)) add(cache_.snapshot(commit, part));
    add_partials(commit, is_part);
  }

  void carry_out(Removal& removal) {
    add_unused_blobs();
    const std::vector<os::FileLock> locks = lock_downloads();
    for (const fs::path& path : paths_) check_way_to(path);
    for (const fs::path& path : paths_) {
      weigh(path, removal);
      std::error_code error;
      fs::remove_all(path, error);
      require(!error, "cannot delete ", os::display(path), ": ", error.message());
    }
  }

 private:
  bool covers(const fs::path& path) const {
    return std::ranges::any_of(paths_, [&](const fs::path& each) { return lies_in(path, each); });
  }

  void add_partials(const std::string& commit, const auto& goes) {
    for (const Cache::Partial& partial : cache_.partials()) {
      if (partial.commit != commit || !goes(partial.file_name)) continue;
      add(partial.path);
      add(cache_.download_note(partial.etag));
    }
  }

  void add_unused_blobs() {
    std::set<std::string> released;
    std::set<std::string> used;
    for (const std::string& commit : cache_.commits()) {
      for (const std::string& name : cache_.files_of(commit)) {
        const fs::path link = cache_.snapshot(commit, name);
        std::error_code is_no_link;
        const std::string etag = os::display(fs::read_symlink(link, is_no_link).filename());
        if (is_etag(etag)) (covers(link) ? released : used).insert(etag);
      }
    }
    for (const std::string& etag : released) {
      if (!used.contains(etag) && !covers(cache_.blob(etag))) add(cache_.blob(etag));
    }
  }

  std::vector<os::FileLock> lock_downloads() const {
    std::vector<os::FileLock> locks;
    for (const Cache::Partial& partial : cache_.partials()) {
      if (!covers(partial.path) || !is_file(cache_.lock(partial.etag))) continue;
      locks.push_back(os::try_lock(cache_.lock(partial.etag)));
      require(locks.back() != nullptr, "another program is downloading ", os::display(partial.path),
              ": stop it first");
    }
    return locks;
  }

  void check_way_to(const fs::path& path) const {
    for (fs::path above = path.parent_path(); lies_in(above, cache_.folder());
         above = above.parent_path()) {
      require(!is_link(above), os::display(above),
              " is a link, and nothing is deleted through one");
    }
  }

  void weigh(const fs::path& path, Removal& removal) const {
    if (is_link(path)) {
      if (lies_in(path, cache_.blob("any").parent_path()))
        removal.linked_bytes += size_of_file(path);
      return;
    }
    removal.freed_bytes += size_of_file(path);
    for (const std::string& name : names_in(path)) weigh(path / path_from_utf8(name), removal);
  }

  const Cache& cache_;
  std::vector<fs::path> paths_;
};

/// The first part of the model that a tag means, among those that are here in whole or in part.
std::string cached_gguf(const Cache& cache, const std::string& commit, const ModelName& name) {
  std::vector<std::string> names = cache.files_of(commit);
  for (const Cache::Partial& partial : cache.partials()) {
    if (partial.commit == commit) names.push_back(partial.file_name);
  }
  const std::vector<std::string> here = llm::gguf_models_among(names);
  const std::string first =
      llm::choose_gguf(cache.read_listing(commit).value_or(here), name.tag, name.id);
  return std::ranges::count(here, first) > 0 ? first : "";
}

/// False if the cache has no such thing.
bool plan_for(const ModelName& name, const Cache& cache, Plan& plan) {
  if (name.revision.empty() && name.tag.empty()) {
    plan.add(cache.folder());
    return true;
  }
  const std::string commit = cache.commit_of(name.revision_or_main());
  if (std::ranges::count(cache.commits(), commit) == 0) return false;
  if (!name.tag.empty()) {
    const std::string first = cached_gguf(cache, commit, name);
    if (!first.empty()) plan.add_gguf(commit, first);
    return !first.empty();
  }
  if (name.revision != commit && cache.references_to(commit).size() > 1) {
    plan.add(cache.reference(name.revision));
  } else {
    plan.add_commit(commit);
  }
  return true;
}

/// A URL without its query, as it is listed, means the same with any.
std::vector<ModelName> names_meant_by(const fs::path& root, std::string_view model) {
  std::optional<ModelName> name = parse_model_name(model);
  const std::optional<GgufUrl> url = name ? std::nullopt : parse_gguf_url(model);
  require(name || url, '"', printable(model), "\" is neither a model's id nor a GGUF file's URL");
  if (url) name = ModelName{id_for(*url)};
  std::vector<ModelName> names;
  for (const std::string& id : cached_ids(root)) {
    if (id == name->id) {
      names.push_back(*name);
    } else if (url && url->query.empty() &&
               Cache(root, id).read_url() == url->address_of(url->file)) {
      names.push_back({id});
    }
  }
  return names;
}

}  // namespace

Removal remove_cached(const fs::path& root, std::string_view model) {
  Removal removal;
  bool is_found = false;
  for (const ModelName& name : names_meant_by(root, model)) {
    const Cache cache(root, name.id);
    Plan plan(cache);
    if (!plan_for(name, cache, plan)) continue;
    is_found = true;
    const std::vector<CachedModel> before = models_in(cache, name.id);
    plan.carry_out(removal);
    const std::vector<CachedModel> after = models_in(cache, name.id);
    for (const CachedModel& each : before) {
      if (std::ranges::count(after, each.name, &CachedModel::name) == 0)
        removal.models.push_back(each);
    }
  }
  require(is_found, printable(model.substr(0, model.find('?'))), " is not in ", os::display(root));
  return removal;
}

}  // namespace flashmoon::hub
