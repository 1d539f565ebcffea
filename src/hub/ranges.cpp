#include "hub/ranges.h"

#include <algorithm>
#include <cstring>

#include "core/message.h"
#include "hub/backoff.h"

namespace flashmoon::hub {

void read_range(const RemoteFile& file, std::int64_t offset, std::span<std::byte> bytes,
                Client& client, const Settings& settings, const Tick& tick) {
  for (Backoff backoff(settings); !bytes.empty();) {
    const std::int64_t asked = offset;
    std::optional<std::int64_t> unwanted;  // The bytes that have yet to come before `offset`.
    std::string objection;
    const Sink sink = [&](const Response& response, std::string_view piece) {
      if (!unwanted) {
        objection = file.object_to(response, asked);
        if (!objection.empty()) return false;
        unwanted = response.status == 200 ? asked : 0;
      }
      const std::int64_t skipped = std::min<std::int64_t>(*unwanted, std::ssize(piece));
      *unwanted -= skipped;
      piece = piece.substr(skipped, bytes.size());
      std::memcpy(bytes.data(), piece.data(), piece.size());
      bytes = bytes.subspan(piece.size());
      offset += std::ssize(piece);
      return !bytes.empty();
    };
    Response response = client.get(file.url, {asked, asked + std::ssize(bytes)}, sink, tick);
    if (bytes.empty()) return;
    if (offset > asked) backoff.reset();
    if (!objection.empty()) {
      response.fault = objection;
    } else if (response.fault.empty() && response.status / 100 == 2) {
      response.fault = concat("the server stopped at byte ", offset, " of ", file.size);
    }
    require(response.is_worth_retrying() && backoff.pause_after(response, tick), "cannot download ",
            file.shown_url(), ": ", response.describe());
  }
}

}  // namespace flashmoon::hub
