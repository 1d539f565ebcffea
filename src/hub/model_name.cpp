#include "hub/model_name.h"

#include <algorithm>
#include <span>

#include "core/message.h"
#include "hub/names.h"
#include "llm/gguf_names.h"

namespace flashmoon::hub {
namespace {

/// What follows the host, less any query or fragment. Empty if the address is not on the hub.
std::optional<std::string_view> path_on_hub(std::string_view address) {
  const std::string lower = lower_case(address);
  for (const char* scheme : {"https://", "http://", ""}) {
    for (const char* host : {"huggingface.co/", "www.huggingface.co/", "hf.co/"}) {
      if (const std::string start = concat(scheme, host); lower.starts_with(start))
        return address.substr(0, address.find_first_of("?#")).substr(start.size());
    }
  }
  return std::nullopt;
}

bool is_tag(std::string_view text) {
  return llm::is_gguf_name(text) ? is_file_name(text) : is_plain_name(text);
}

/// Reads "@REVISION" and ":TAG", in either order. A file's name may hold an '@' of its own.
bool read_suffixes(std::string_view text, ModelName& name) {
  while (!text.empty()) {
    const bool is_of_tag = text[0] == ':';
    std::string& field = is_of_tag ? name.tag : name.revision;
    if (!field.empty()) return false;
    const bool takes_all = is_of_tag && llm::is_gguf_name(text);
    field = text.substr(0, takes_all ? text.npos : text.find(is_of_tag ? '@' : ':')).substr(1);
    if (!(is_of_tag ? is_tag(field) : is_revision(field))) return false;
    text.remove_prefix(1 + field.size());
  }
  return true;
}

/// Reads "/tree/REVISION", "/blob/REVISION/FILE" and the like. Only GGUF files may lie in a folder.
bool read_page(std::string_view path, ModelName& name) {
  const std::vector<std::string_view> parts = split(path.substr(1), '/');
  if (parts.size() < 2) return false;
  name.revision = percent_decode(parts[1]);
  if (!is_revision(name.revision)) return false;
  if (parts[0] == "tree") return parts.size() == 2;
  if (parts[0] != "blob" && parts[0] != "resolve") return false;
  if (parts.size() > 2 && llm::is_gguf_name(path)) {
    name.tag = percent_decode(path.substr(parts[0].size() + parts[1].size() + 3));
    return is_tag(name.tag);
  }
  return parts.size() <= 3 && (parts[0] == "blob" || name.revision == "main");
}

}  // namespace

std::string to_string(const ModelName& name) {
  return concat(name.id, name.revision_or_main() == "main" ? "" : '@' + name.revision,
                name.tag.empty() ? "" : ':' + name.tag);
}

std::optional<ModelName> parse_model_name(std::string_view text) {
  const std::string trimmed = trim(text);
  const std::optional<std::string_view> path = path_on_hub(trimmed);
  std::string_view rest = path.value_or(trimmed);
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const std::size_t slash = rest.find('/');
  if (slash == rest.npos) return std::nullopt;
  ModelName name{std::string(rest.substr(0, rest.find_first_of("/@:", slash + 1)))};
  const std::string_view owner = rest.substr(0, slash);
  if (!is_plain_name(owner) || !is_plain_name(name.id.substr(slash + 1))) return std::nullopt;
  if (path && (owner == "datasets" || owner == "spaces")) return std::nullopt;
  rest.remove_prefix(name.id.size());
  const bool is_whole =
      rest.starts_with('/') ? path && read_page(rest, name) : read_suffixes(rest, name);
  return is_whole ? std::optional(name) : std::nullopt;
}

std::string GgufUrl::address_of(std::string_view part) const {
  return concat(folder, percent_encode(part));
}

std::optional<GgufUrl> parse_gguf_url(std::string_view text) {
  const std::string url = trim(text.substr(0, text.find('#')));
  const std::string address = url.substr(0, url.find('?'));
  const std::vector<std::string_view> parts = split(address, '/');
  const std::string scheme = lower_case(parts[0]);
  if (parts.size() < 4 || (scheme != "http:" && scheme != "https:") || !parts[1].empty() ||
      parts[2].empty() || !llm::is_gguf_name(address)) {
    return std::nullopt;
  }
  require(parts[2].find('@') == std::string_view::npos,
          "a model's URL cannot hold a user name or password");
  const std::string file = percent_decode(parts.back());
  const std::string folder = address.substr(0, address.rfind('/') + 1).substr(scheme.size());
  require(is_file_name(file) && file.find('/') == file.npos &&
              std::ranges::all_of(folder, [](char c) { return c > ' ' && c <= '~'; }),
          '"', printable(address), "\" has a character that cannot be used");
  return GgufUrl{scheme + folder, llm::first_part_of(file), url.substr(address.size())};
}

}  // namespace flashmoon::hub
