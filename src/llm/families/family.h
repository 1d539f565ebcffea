// A family turns a model's config.json into a Config. A GGUF file's keys are first restated as
// that.
#pragma once

#include <functional>

#include "llm/config.h"
#include "llm/fields.h"

namespace flashmoon::llm {

/// What a GGUF header says about its architecture.
struct GgufFacts {
  /// The architecture's own keys, without its name before them.
  Fields keys;
  /// Nothing if the file has no such tensor.
  std::function<std::optional<int64_t>(const std::string& tensor)> rows_of;
};

struct Family {
  /// Its name in config.json. Multimodal checkpoints keep the text model's fields in `text_config`.
  std::string_view model_type;
  std::string_view multimodal_type{};
  /// Its name in GGUF, and whether llama.cpp's converter interleaves RoPE's pairs for that.
  std::string_view architecture{};
  bool gguf_interleaves_pairs = false;
  /// JSON: the fields whose defaults in transformers are not Llama's.
  std::string_view defaults;
  /// Refuses, by name, any option whose maths the decoder does not do.
  Config (*configure)(const Fields& fields);
  /// Adds the fields that only this family has to those of a GGUF file.
  void (*restate)(const GgufFacts& file, io::Json& fields) = nullptr;
};

// Each has a file in this folder, which it shares only with its close kin.
extern const Family kLlama, kMistral, kMinistral, kSmolLm3, kPhi3, kQwen2, kQwen3, kQwen35, kGemma3,
    kGemma4, kGemma4Unified;

/// The family of a GGUF file. Throws if there is none.
const Family& family_of_architecture(std::string_view architecture, std::string_view file_name);

/// The fields of a config.json that bear on its text model. Throws if that is of no family.
Fields text_fields(std::string_view config_json);

Config parse_config(const Fields& text_fields);
inline Config parse_config(std::string_view json) { return parse_config(text_fields(json)); }

/// What to do about weights that are quantized already.
inline constexpr const char* kUseTheOriginal =
    "Use a GGUF file, or take the model that they were made from and set `weights` to q8 or q4";

}  // namespace flashmoon::llm
