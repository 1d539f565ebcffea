// What the hub's answer to HEAD means. For a file in separate storage it is a redirect, whose
// "x-linked-" headers stand in for the usual ones.
#pragma once

#include "hub/download.h"
#include "hub/model_name.h"

namespace flashmoon::hub {

bool describes_file(const Response& answer);
bool denies_file(const Response& answer);
/// Whether it does either, and names a commit. A login page also answers 200 or 404, but names
/// none.
bool is_from_hub(const Response& answer);

RemoteFile read_description(const Response& answer, std::string_view name, const std::string& url);

/// What the user can do about an answer that is a failure.
std::string advice(const Response& answer, const ModelName& name, const Settings& settings);

}  // namespace flashmoon::hub
