#include "llm/outline.h"

#include "llm/gguf_names.h"

namespace flashmoon::llm {

Async<Outline> read_outline(const Sources& files, const OutlineRequest& request) {
  std::vector<std::shared_ptr<const Source>> opened;
  const Sources watched = [&](std::string_view name,
                              bool required) -> Async<std::shared_ptr<const Source>> {
    std::shared_ptr<const Source> file = co_await files(name, required);
    if (file && !is_gguf_name(name)) opened.push_back(file);
    co_return file;
  };
  const std::shared_ptr<StoredModel> stored = co_await StoredModel::open(watched, request.warn);
  if (request.check_config) co_await request.check_config(*stored);
  GenerationDefaults defaults = co_await stored->generation_defaults();
  TokenizerFiles texts = co_await stored->texts();
  for (const Token token : texts.end_tokens()) defaults.end_tokens.push_back(token);
  std::optional<Tokenizer> tokenizer;
  if (request.reads_tokenizer) tokenizer = co_await texts.read_tokenizer();
  std::vector<std::shared_ptr<const Source>> small_files = opened;
  Checkpoint checkpoint = co_await stored->tensors();
  co_return Outline{stored->config(),     std::move(defaults),   std::move(texts),
                    std::move(tokenizer), std::move(checkpoint), std::move(small_files)};
}

}  // namespace flashmoon::llm
