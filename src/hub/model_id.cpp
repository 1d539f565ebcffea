#include <span>

#include "core/message.h"
#include "hub/hub.h"
#include "hub/names.h"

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

/// Any other branch or folder holds other files than the id stands for.
bool shows_top_of_main(std::span<const std::string_view> page) {
  if (page.size() < 2 || page[1] != "main") return false;
  if (page[0] == "tree") return page.size() == 2;
  return (page[0] == "blob" || page[0] == "resolve") && page.size() <= 3;
}

}  // namespace

std::string model_id_in(std::string_view text) {
  const std::string trimmed = trim(text);
  const std::optional<std::string_view> path = path_on_hub(trimmed);
  std::vector<std::string_view> parts = split(path.value_or(trimmed), '/');
  if (parts.back().empty()) parts.pop_back();
  if (parts.size() < 2 || !is_plain_name(parts[0]) || !is_plain_name(parts[1])) return "";
  if (path && (parts[0] == "datasets" || parts[0] == "spaces")) return "";
  if (parts.size() > 2 && !(path && shows_top_of_main(std::span(parts).subspan(2)))) return "";
  return concat(parts[0], '/', parts[1]);
}

}  // namespace flashmoon::hub
