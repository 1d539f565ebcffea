// Llama, which SmolLM2 and TinyLlama are too.
#include "llm/families/parts.h"

namespace flashmoon::llm {
namespace {

Config configure_llama(const Fields& fields) {
  return parse_uniform(fields, parse_attention(fields));
}

}  // namespace

const Family kLlama{.model_type = "llama",
                    .architecture = "llama",
                    .gguf_interleaves_pairs = true,
                    .defaults = "{}",
                    .configure = configure_llama};

}  // namespace flashmoon::llm
