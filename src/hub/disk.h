// The files and folders of a cache, where another program may delete any at any time.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace flashmoon::hub {

std::filesystem::path path_from_utf8(std::string_view text);

/// Follows links.
bool is_file(const std::filesystem::path& path);
/// Follows links. Zero if there is no such file.
std::int64_t size_of_file(const std::filesystem::path& path);

/// Sorted. None if it is no folder.
std::vector<std::string> names_in(const std::filesystem::path& folder);
/// The same for the files at any depth, as relative paths. Links to folders are not followed.
std::vector<std::string> files_below(const std::filesystem::path& folder);

void create_parent_folder(const std::filesystem::path& path);

/// Gives the blob its name in a snapshot. Where there are no symbolic links, as on most Windows
/// machines, a new blob moves there. An older one stays, since other snapshots may use it.
void link_blob(const std::filesystem::path& blob, const std::filesystem::path& name, bool is_new);

}  // namespace flashmoon::hub
