// What the names of GGUF files say, as in Q4_K_M/Qwen3-32B-Q4_K_M-00001-of-00002.gguf.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace flashmoon::llm {

/// The name by which the runner asks for a model's GGUF file, or its first part, whatever that is
/// really called. Our own sources answer it from what they know, and ask no server for it.
inline constexpr std::string_view kGgufFile = "model.gguf";

bool is_gguf_name(std::string_view name);

/// Of the set that `name` starts. `index` counts from 0.
std::string name_of_part(std::string_view name, std::int64_t index, std::int64_t count);
/// The name itself, unless it is that of a later part.
std::string first_part_of(std::string_view name);

/// The names that are of a model, or of its first part, sorted. A projector for images is none.
std::vector<std::string> gguf_models_among(std::span<const std::string> names);

/// The shortest tag that chooses this one of the `models`: its type if that does, or else its name.
std::string tag_of(const std::string& model, std::span<const std::string> models);

/// The one of the `models` that a tag means, in any case: a type such as Q4_K_M, any other words of
/// its name, or the name. No tag means the only model, or else Q4_K_M, or else Q8_0. Throws an
/// Error that starts with `source` and lists the choices.
std::string choose_gguf(std::span<const std::string> models, std::string_view tag,
                        std::string_view source);

}  // namespace flashmoon::llm
