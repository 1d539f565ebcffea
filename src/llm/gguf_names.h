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

inline constexpr std::string_view kDefaultGgufTag = "Q4_K_M";
inline constexpr std::int64_t kMaxGgufParts = 1024;

bool is_gguf_name(std::string_view name);

/// Of the set that `name` starts. `index` counts from 0.
std::string name_of_part(std::string_view name, std::int64_t index, std::int64_t count);
/// The name itself, unless it is that of a later part.
std::string first_part_of(std::string_view name);
/// All the parts that the name of one speaks of, or else the name alone.
std::vector<std::string> parts_of(std::string_view name);

/// The names that are of a model, or of its first part, sorted. A projector for images is none.
std::vector<std::string> gguf_models_among(std::span<const std::string> names);

/// The shortest tag that chooses this one of the `models`: its type if that does, or else its name.
std::string tag_of(const std::string& model, std::span<const std::string> models);

/// The file that a tag means among the `names` of a folder or a repository. A tag is a type such as
/// Q4_K_M or other words of a name, in any case. One that ends in ".gguf" is the name, listed or
/// not.
///
/// No tag means the only model, or else Q4_K_M, or else Q8_0; but if there are safetensors, or no
/// GGUF files, the result is empty. Throws an Error that starts with `source` and lists the
/// choices.
std::string choose_gguf(std::span<const std::string> names, std::string_view tag,
                        std::string_view source);

/// Not counting those in subfolders.
bool has_safetensors(std::span<const std::string> names);

}  // namespace flashmoon::llm
