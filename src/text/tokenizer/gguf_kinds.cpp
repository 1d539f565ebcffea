#include "text/tokenizer/gguf_kinds.h"

#include <string_view>

#include "text/tokenizer/presets.h"

namespace flashmoon::text {
namespace {

constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kO200kPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct NamedPreset {
  std::string_view names;  // With a space between two.
  ByteLevelPreset preset;
  bool adds_bos = false;  // Unless the file says.
};

constexpr NamedPreset kNamedPresets[] = {
    {"gpt-2 phi-2", {}},
    {"smollm", {.single_digits = true}},
    {"llama-bpe llama3 llama-v3", {.pattern = kLlama3Pattern, .ignore_merges = true}, true},
    {"smaug-bpe", {.pattern = kLlama3Pattern, .ignore_merges = true}},  // Also SmolLM3.
    {"dbrx", {.pattern = kLlama3Pattern}},                              // Also Phi-4.
    {"qwen2 deepseek-r1-qwen", {.pattern = kQwen2Pattern, .nfc = true}},
    {"qwen35", {.pattern = kQwen35Pattern}},  // llama.cpp's vectors have no NFC. A file may ask.
    {"tekken pixtral", {.pattern = kTekkenPattern, .ignore_merges = true}, true},
    {"gpt-4o", {.pattern = kO200kPattern}},  // Also Phi-4-mini.
};

const NamedPreset& preset_named(const Setting& name) {
  std::string known;
  for (const NamedPreset& row : kNamedPresets) {
    if (name.is_text() && name.text().find(' ') == std::string_view::npos &&
        concat(' ', row.names, ' ').find(concat(' ', name.text(), ' ')) != std::string::npos) {
      return row;
    }
    known += concat(' ', row.names);
  }
  name.refuse("which is not one of these:" + known);
}

/// Files seldom give a scheme, and then every piece of text gets a space, as in llama.cpp.
SentencePiecePreset sentencepiece_of(const Setting& metadata) {
  if (!metadata["tokenizer.ggml.add_space_prefix"].flag(true)) return {"never"};
  const Setting scheme = metadata["tokenizer.ggml.metaspace.prepend_scheme"];
  if (scheme.is_null()) return {};
  if (!scheme.is("never") && !scheme.is("first") && !scheme.is("always")) scheme.refuse();
  return {scheme.text()};
}

}  // namespace

GgufKind read_gguf_kind(const Setting& metadata) {
  if (const Setting lowers = metadata["tokenizer.ggml.normalizer.lowercase"]; lowers.flag()) {
    lowers.refuse();
  }
  const Setting model = metadata["tokenizer.ggml.model"];
  const Setting adds_bos = metadata["tokenizer.ggml.add_bos_token"];
  if (model.is("llama"))
    return {settings_of(sentencepiece_of(metadata)), adds_bos.flag(true), true};
  // The model needs its BOS, though early files say otherwise.
  if (model.is("gemma4")) return {settings_of(SentencePiecePreset{"never"}), true, false};
  if (!model.is("gpt2")) model.refuse("which is not one of these: gpt2 llama gemma4");

  NamedPreset row = preset_named(metadata["tokenizer.ggml.pre"]);
  row.preset.nfc = metadata["tokenizer.ggml.normalizer.nfc"].flag(row.preset.nfc);
  return {settings_of(row.preset), adds_bos.flag(row.adds_bos), false};
}

}  // namespace flashmoon::text
