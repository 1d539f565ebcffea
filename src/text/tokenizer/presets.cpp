#include "text/tokenizer/presets.h"

#include <algorithm>

namespace flashmoon::text {
namespace {

using io::Json;

constexpr const char* kSpaceMark = "\u2581";

Json sequence_of(const char* key, Json steps) {
  return {{"type", "Sequence"}, {key, std::move(steps)}};
}

Json replace_step(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

/// The lists are elsewhere: see TokenizerFile.
Json bpe_with(const char* option, bool value) {
  return {{"vocab", Json::object()}, {"merges", Json::array()}, {option, value}};
}

}  // namespace

Json settings_of(const ByteLevelPreset& preset) {
  Json steps = Json::array();
  if (preset.single_digits) steps.push_back({{"type", "Digits"}, {"individual_digits", true}});
  if (!preset.pattern.empty()) {
    steps.push_back(
        {{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", preset.pattern}}}});
  }
  steps.push_back({{"type", "ByteLevel"},
                   {"add_prefix_space", preset.add_prefix_space},
                   {"use_regex", preset.pattern.empty()}});
  Json settings{{"pre_tokenizer", sequence_of("pretokenizers", steps)},
                {"model", bpe_with("ignore_merges", preset.ignore_merges)},
                {"decoder", {{"type", "ByteLevel"}}}};
  if (preset.nfc) settings["normalizer"]["type"] = "NFC";
  return settings;
}

Json settings_of(const SentencePiecePreset& preset) {
  Json decoders{replace_step(kSpaceMark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}};
  if (preset.prepend_scheme != "never") {
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  Json settings{{"normalizer", nullptr},
                {"pre_tokenizer", nullptr},
                {"model", bpe_with("byte_fallback", true)},
                {"decoder", sequence_of("decoders", decoders)}};
  settings["model"]["fuse_unk"] = true;
  if (preset.prepend_scheme.is_null()) {
    const Json prepend{{"type", "Prepend"}, {"prepend", kSpaceMark}};
    settings["normalizer"] = sequence_of("normalizers", {prepend, replace_step(" ", kSpaceMark)});
  } else {
    settings["pre_tokenizer"] = {{"type", "Metaspace"},
                                 {"replacement", kSpaceMark},
                                 {"prepend_scheme", preset.prepend_scheme},
                                 {"split", false}};
  }
  return settings;
}

void take_llama_steps(Json& settings, const Setting& config) {
  const Setting root(settings);
  const auto is_byte_level = [](const Setting& step) { return step["type"].is("ByteLevel"); };
  if (std::ranges::any_of(root["pre_tokenizer"].steps("pretokenizers"), is_byte_level) ||
      !root["model"]["vocab"].is(Json::object())) {
    return;
  }
  const char* scheme = !config["add_prefix_space"].flag(true) ? "never"
                       : config["legacy"].flag()              ? "always"
                                                              : "first";
  settings.update(settings_of(SentencePiecePreset{scheme}));
}

}  // namespace flashmoon::text
