#include "hub/any_model.h"

#include "core/message.h"
#include "hub/model_name.h"

namespace flashmoon::hub {

ModelFiles open_model(const std::string& model, DownloadProgress progress,
                      std::function<void(std::string_view)> log) {
  const std::filesystem::path path = std::u8string(model.begin(), model.end());
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return folder_files(path);
  if (std::filesystem::exists(path, error)) return gguf_files(path);
  // A mistyped path such as models/small.gguf has the form of an id.
  const std::optional<ModelName> name = parse_model_name(model);
  require(!name || name->id != model || !model.ends_with(".gguf"), "there is no file '", model,
          "'. For a repository of that name, add @main");
  require(name || parse_gguf_url(model), "'", shown_name(model),
          "' is neither a folder nor a Hugging Face id such as Qwen/Qwen3-0.6B, nor a GGUF file");
  return hub_files(model, std::move(progress), std::move(log));
}

}  // namespace flashmoon::hub
