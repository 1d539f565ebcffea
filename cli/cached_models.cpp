// flashmoon pull, models and remove
#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "core/message.h"
#include "hub/model_name.h"
#include "hub/origin.h"
#include "hub/removal.h"
#include "llm/network.h"
#include "llm/outline.h"

namespace flashmoon::cli {
namespace {

std::string in_megabytes(int64_t bytes) {
  const int64_t tenths = (bytes + 50'000) / 100'000;
  return concat(tenths / 10, '.', tenths % 10, " MB");
}

void print_line(std::string_view line) { std::puts(printable(line).c_str()); }

/// Reads all that loading would but for the weights, and a byte of each of those, which brings its
/// file. So a model that cannot run is refused as early as ever.
void fetch_what_runs(const ModelFiles& files) {
  const llm::Outline model = llm::read_outline(llm::sources_of(files), {.warn = note}).get();
  std::byte byte{};
  for (const auto& transfer : llm::plan_network(model.config, model.checkpoint, {}).transfers) {
    transfer.from.file->read(transfer.from.offset, {&byte, 1}).get();
  }
}

void pull(const std::string& model) {
  const hub::Settings settings =
      hub::Settings::from_environment().reporting_to(download_bar(), note);
  const auto origin = hub::open_origin(model, settings, hub::Version::kNewest);
  fetch_what_runs(hub::files_of(origin));
  const std::string older = origin->adopt();
  const std::optional<hub::ModelName> name = hub::parse_model_name(model);
  const std::string shown = name ? to_string(*name) : model.substr(0, model.find('?'));
  print_line(concat(shown, " is ready", name ? ", at commit " + origin->commit() : ""));
  if (!older.empty()) {
    note(concat("The older version stays until `flashmoon remove ", origin->id(), '@', older, '`'));
  }
}

std::filesystem::path cache_folder() {
  std::filesystem::path folder = hub::Settings::from_environment().cache;
  require(!folder.empty(), "there is no folder that models are kept in: set HF_HOME");
  return folder;
}

void print_models_as_json(const std::vector<hub::CachedModel>& models) {
  using Json = nlohmann::ordered_json;
  Json rows = Json::array();
  for (const auto& [name, commit, bytes, is_unfinished] : models) {
    rows.push_back({{"name", name},
                    {"commit", commit.empty() ? Json() : Json(commit)},
                    {"bytes", bytes},
                    {"unfinished", is_unfinished}});
  }
  std::puts(rows.dump(2, ' ', true, Json::error_handler_t::replace).c_str());
}

void print_models(const std::vector<hub::CachedModel>& models) {
  if (models.empty()) note("No model has been downloaded. `flashmoon pull MODEL` gets one.");
  std::size_t width = 0;
  for (const hub::CachedModel& model : models) width = std::max(width, model.name.size());
  for (const hub::CachedModel& model : models) {
    std::printf("%-*s %12s%s\n", static_cast<int>(width), printable(model.name).c_str(),
                in_megabytes(model.bytes).c_str(), model.is_unfinished ? "  unfinished" : "");
  }
}

void remove_model(const std::string& model) {
  const hub::Removal removal = hub::remove_cached(cache_folder(), model);
  for (const hub::CachedModel& each : removal.models) print_line("Removed " + each.name);
  print_line("Freed " + in_megabytes(removal.freed_bytes));
  if (removal.linked_bytes > 0) {
    note(concat(in_megabytes(removal.linked_bytes), " were only linked to, and stay. If they are ",
                "in the store that repositories share, `hf cache prune` frees them."));
  }
}

void add_action_on_model(CLI::App& command, void (*action)(const std::string&)) {
  const auto model = std::make_shared<std::string>();
  command.add_option("MODEL", *model, "OWNER/NAME[@REVISION][:TAG], or a GGUF file's URL")
      ->required();
  command.callback([model, action] { action(*model); });
}

}  // namespace

void add_pull(CLI::App& app) {
  add_action_on_model(*app.add_subcommand("pull", "Download a model, or update it"), pull);
}

void add_models(CLI::App& app) {
  const auto json = std::make_shared<bool>(false);
  CLI::App& command = *app.add_subcommand("models", "List the downloaded models");
  command.add_flag("--json", *json, "Print a JSON list");
  command.callback(
      [json] { (*json ? print_models_as_json : print_models)(hub::list_cached(cache_folder())); });
}

void add_remove(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("remove", "Delete a downloaded model");
  command.footer("An id alone means all of its revisions and tags.");
  add_action_on_model(command, remove_model);
}

}  // namespace flashmoon::cli
