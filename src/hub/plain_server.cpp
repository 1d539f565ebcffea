#include "hub/plain_server.h"

#include <utility>

#include "core/message.h"
#include "hub/backoff.h"
#include "hub/digest.h"
#include "hub/names.h"
#include "llm/gguf_names.h"

namespace flashmoon::hub {

std::string id_for(const GgufUrl& url) {
  return concat("_url/", digest_of(url.address_of(url.file) + url.query));
}

PlainServer::PlainServer(GgufUrl url, Settings settings, Version version)
    : Origin(id_for(url), "main", std::move(settings), version), url_(std::move(url)) {
  settings_.token.clear();
  settings_.endpoint = url_.folder;
}

std::optional<Origin::Located> PlainServer::locate(std::string_view file_name, Need /*need*/) {
  if (llm::first_part_of(file_name) != url_.file) return std::nullopt;
  if (!commit_.empty() && is_file(cache_.snapshot(commit_, file_name))) {
    return Located{cache_.snapshot(commit_, file_name)};
  }
  RemoteFile remote = describe(file_name);
  if (file_name == url_.file) {
    const std::string commit = digest_of(remote.etag);
    if (commit != commit_) learn_commit(commit);
    cache_.write_url(url_.address_of(url_.file));
  }
  return place(std::move(remote));
}

std::string PlainServer::why_missing(std::string_view file_name) const {
  return concat(url_.address_of(url_.file), " is a GGUF file, and comes with no ", file_name);
}

/// By its first byte, since an address that is signed for GET is not for HEAD.
RemoteFile PlainServer::describe(std::string_view file_name) {
  RemoteFile file{std::string(file_name), url_.address_of(file_name) + url_.query};
  const Tick tick = tick_for(file_name);
  const Sink enough = [](const Response& /*response*/, std::string_view) { return false; };
  Client client(settings_);
  Response answer;
  for (Backoff backoff(settings_);;) {
    answer = client.get(file.url, {0, 1}, enough, tick);
    if (!answer.is_worth_retrying() || !backoff.pause_after(answer, tick)) break;
  }
  require(answer.fault.empty() && answer.status / 100 == 2, "cannot get ", file.shown_url(), " (",
          answer.describe(), "). Check the address and the network, and that the file is public");
  const std::optional<std::int64_t> size = answer.size_of_file();
  require(size.has_value(), "the server does not tell the size of ", file.shown_url());
  file.size = *size;
  file.validator = answer.validator();
  file.etag = "v" + digest_of(concat(file_name, '\n', file.size, '\n', file.validator));
  return file;
}

}  // namespace flashmoon::hub
