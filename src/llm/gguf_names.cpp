#include "llm/gguf_names.h"

#include <algorithm>

#include "core/message.h"
#include "io/diagnosis.h"

namespace flashmoon::llm {
namespace {

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kPartPattern = "-#####-of-#####";
constexpr std::size_t kMaxListedChoices = 40;

bool is_decimal(char c) { return c >= '0' && c <= '9'; }

std::string in_capitals(std::string_view text) {
  std::string capitals(text);
  for (char& c : capitals) {
    if (c >= 'a' && c <= 'z') c -= 'a' - 'A';
  }
  return capitals;
}

std::string_view extension_of(std::string_view name) {
  return is_gguf_name(name) ? name.substr(name.size() - kExtension.size()) : "";
}

/// Without the extension and the part's number.
std::string_view stem_of(std::string_view name) {
  name.remove_suffix(extension_of(name).size());
  const std::size_t start = name.size() - std::min(name.size(), kPartPattern.size());
  const auto fits = [](char c, char wanted) { return wanted == '#' ? is_decimal(c) : c == wanted; };
  return std::ranges::equal(name.substr(start), kPartPattern, fits) ? name.substr(0, start) : name;
}

/// In capitals, with a dash before and after each. An underscore is part of a word.
std::string words_of(std::string_view text) {
  std::string words = concat('-', in_capitals(text), '-');
  std::ranges::replace_if(words, [](char c) { return c == '.' || c == '/' || c == ' '; }, '-');
  return words;
}

bool is_type(std::string_view word) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"},
      [&](std::string_view start) {
        return word.starts_with(start) && word.size() > start.size() &&
               is_decimal(word[start.size()]);
      });
}

/// The last type that the name has, with Unsloth's UD before it. Empty if it has none.
std::string type_in(std::string_view name) {
  const std::string words = words_of(stem_of(name));
  for (std::size_t end = words.size() - 1; end > 0; end = words.rfind('-', end - 1)) {
    // Some names join everything with underscores.
    for (std::size_t start = words.rfind('-', end - 1) + 1; start < end; ++start) {
      if (words[start - 1] != '-' && words[start - 1] != '_') continue;
      const std::string word = words.substr(start, end - start);
      if (is_type(word)) return words.substr(0, start).ends_with("-UD-") ? "UD-" + word : word;
    }
  }
  return "";
}

/// Those that match in the strictest way in which any does.
std::vector<std::string> models_tagged(std::span<const std::string> models, std::string_view tag) {
  const std::string capitals = in_capitals(tag);
  const auto matches = [&](const std::string& name, int laxness) {
    if (laxness == 0) return type_in(name) == capitals;
    if (laxness == 1) return words_of(stem_of(name)).ends_with(words_of(tag));
    return words_of(name).find(words_of(tag)) != std::string::npos;
  };
  std::vector<std::string> found;
  for (int laxness = 0; laxness < 3 && found.empty(); ++laxness) {
    for (const std::string& name : models) {
      if (matches(name, laxness)) found.push_back(name);
    }
  }
  // A model that is offered both whole and in parts is one choice.
  const auto whole = std::ranges::find_if(found, [&](const std::string& name) {
    return std::ranges::all_of(found, [&](const std::string& other) {
      return concat(stem_of(other), extension_of(name)) == name;
    });
  });
  return whole == found.end() ? found : std::vector{*whole};
}

std::string list_choices(std::span<const std::string> listed, std::span<const std::string> models) {
  std::string list;
  for (const std::string& model : listed.first(std::min(listed.size(), kMaxListedChoices))) {
    list += concat(list.empty() ? "" : ", ", io::excerpt(tag_of(model, models)));
  }
  return listed.size() > kMaxListedChoices ? list + ", ..." : list;
}

}  // namespace

bool is_gguf_name(std::string_view name) { return in_capitals(name).ends_with(".GGUF"); }

std::string name_of_part(std::string_view name, std::int64_t index, std::int64_t count) {
  const auto digits = [](std::int64_t number) { return concat(100'000 + number).substr(1); };
  return concat(stem_of(name), '-', digits(index + 1), "-of-", digits(count), extension_of(name));
}

std::string first_part_of(std::string_view name) {
  const std::string_view stem = stem_of(name);
  const std::string_view rest = name.substr(stem.size());
  return rest == extension_of(name) ? std::string(name) : concat(stem, "-00001", rest.substr(6));
}

std::vector<std::string> parts_of(std::string_view name) {
  const std::string_view rest = name.substr(stem_of(name).size());
  const int count = rest == extension_of(name) ? 0 : std::stoi(std::string(rest.substr(10, 5)));
  if (count < 1 || count > kMaxGgufParts) return {std::string(name)};
  std::vector<std::string> parts(count);
  for (int index = 0; index < count; ++index) parts[index] = name_of_part(name, index, count);
  return parts;
}

std::vector<std::string> gguf_models_among(std::span<const std::string> names) {
  std::vector<std::string> models;
  for (const std::string& name : names) {
    const std::string file = in_capitals(name.substr(name.rfind('/') + 1));
    const bool is_other = file.starts_with('.') || file.find("MMPROJ") != std::string::npos ||
                          (file.find("IMATRIX") != std::string::npos && type_in(name).empty());
    if (is_gguf_name(name) && !is_other && first_part_of(name) == name) models.push_back(name);
  }
  std::ranges::sort(models);
  return models;
}

std::string tag_of(const std::string& model, std::span<const std::string> models) {
  const std::string type = type_in(model);
  return !type.empty() && models_tagged(models, type) == std::vector{model} ? type : model;
}

bool has_safetensors(std::span<const std::string> names) {
  return std::ranges::any_of(names, [](const std::string& name) {
    return name.ends_with(".safetensors") && name.find('/') == std::string::npos;
  });
}

std::string choose_gguf(std::span<const std::string> names, std::string_view tag,
                        std::string_view source) {
  if (is_gguf_name(tag)) return first_part_of(tag);
  const std::vector<std::string> models = gguf_models_among(names);
  if (tag.empty() && (models.empty() || has_safetensors(names))) return "";
  require(!models.empty(), source, " has no GGUF file of a model");
  if (tag.empty() && models.size() == 1) return models.front();
  std::vector<std::string> found = models_tagged(models, tag.empty() ? kDefaultGgufTag : tag);
  if (tag.empty() && found.empty()) found = models_tagged(models, "Q8_0");
  if (found.size() == 1) return found.front();
  const std::string wanted = tag.empty() ? "Q4_K_M or Q8_0" : io::excerpt(tag);
  fail(source, found.empty() ? " has no GGUF file for " : " has several GGUF files for ", wanted,
       ". Choose one of ", list_choices(found.empty() ? models : found, models));
}

}  // namespace flashmoon::llm
