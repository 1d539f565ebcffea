#include "flashmoon/hub.h"
#include "hub/hub.h"
#include "llm/files.h"
#include "llm/gguf_names.h"

namespace flashmoon {

ModelFiles hub_files(const std::string& id, DownloadProgress progress) {
  return hub_files(id, std::move(progress), nullptr);
}

ModelFiles hub_files(const std::string& id, DownloadProgress progress,
                     std::function<void(std::string_view)> log) {
  hub::Settings settings = hub::Settings::from_environment();
  if (log) settings.log = std::move(log);
  if (progress) {
    settings.progress = [progress = std::move(progress)](const hub::Progress& now) {
      progress(now.file, now.done, now.total);
    };
  }
  const auto repository = std::make_shared<hub::Repository>(id, std::move(settings));
  return [repository](std::string_view name, bool required) -> std::shared_ptr<const File> {
    if (name == llm::kGgufFile) return nullptr;
    const auto path = required ? repository->fetch(name) : repository->fetch_optional(name);
    return path ? llm::open_file(*path) : nullptr;
  };
}

}  // namespace flashmoon
