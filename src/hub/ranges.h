// Parts of a file on a server, which pass by the cache.
#pragma once

#include <span>

#include "hub/download.h"

namespace flashmoon::hub {

/// Fills `bytes` from `offset`, in spite of broken connections and of servers that ignore Range.
void read_range(const RemoteFile& file, std::int64_t offset, std::span<std::byte> bytes,
                Client& client, const Settings& settings, const Tick& tick);

}  // namespace flashmoon::hub
