#include "hub/fake_hub.h"

#include <httplib.h>
#include <openssl/sha.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "core/message.h"

namespace flashmoon::hub {

struct FakeHub::State {
  void answer(const httplib::Request& request, httplib::Response& response) {
    std::unique_lock lock(mutex);
    requests.push_back({request.method, request.target, request.get_header_value("Range"),
                        request.get_header_value("Authorization")});
    Quirk quirk;
    if (std::deque<Quirk>& queue = quirks[request.method]; !queue.empty()) {
      quirk = queue.front();
      queue.pop_front();
    }
    // httplib applies the ranges to whatever the handler returns.
    if (quirk.ignore_range || quirk.status != 0) const_cast<httplib::Request&>(request).ranges = {};

    const std::string commit = request.matches[1] == "main" ? main : request.matches[1].str();
    const bool is_listing = request.path.starts_with("/api/");
    const auto file = files.find({commit, is_listing ? "" : request.matches[2].str()});
    Headers headers = quirk.headers;
    if (quirk.status != 0) {
      response.status = quirk.status;
      response.set_content(quirk.body.value_or("<html>Sorry</html>"), "text/html");
    } else if (is_listing) {
      response.set_content(listing_of(commit), "application/json");
    } else if (file == files.end()) {
      response.status = 404;
      headers.insert({{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}});
    } else {
      response.status = request.ranges.empty() ? 200 : 206;
      headers.insert({{"ETag", '"' + sha256_of(file->second) + '"'}, {"X-Repo-Commit", commit}});
      send(quirk.body.value_or(file->second), quirk, response);
    }
    for (const auto& [name, value] : headers) response.set_header(name, value);
    lock.unlock();
    if (quirk.stall && !quirk.cut_after) wait_until_closing();
  }

  std::string listing_of(const std::string& commit) const {
    std::string names;
    for (const auto& [key, content] : files) {
      if (key.first != commit) continue;
      names += concat(names.empty() ? "" : ",", R"({"rfilename":")", key.second, R"("})");
    }
    return concat(R"({"sha":")", commit, R"(","siblings":[)", names, "]}");
  }

  void send(const std::string& body, const Quirk& quirk, httplib::Response& response) {
    if (quirk.omit_length) {
      response.set_chunked_content_provider("text/plain", [body](size_t, httplib::DataSink& sink) {
        sink.write(body.data(), body.size());
        sink.done();
        return true;
      });
    } else if (quirk.cut_after) {
      const auto provide = [=, this](size_t offset, size_t length, httplib::DataSink& sink) {
        sink.write(body.data() + offset, std::min(length, *quirk.cut_after));
        if (quirk.stall) wait_until_closing();
        return false;
      };
      response.set_content_provider(body.size(), "text/plain", provide);
    } else {
      response.set_content(body, "text/plain");
    }
  }

  void wait_until_closing() {
    std::unique_lock lock(mutex);
    closed.wait(lock, [this] { return closing; });
  }

  httplib::Server server;
  std::thread listener;
  int port = 0;

  std::mutex mutex;
  std::condition_variable closed;
  bool closing = false;
  std::string main;
  std::map<std::pair<std::string, std::string>, std::string> files;  // By commit and name.
  std::map<std::string, std::deque<Quirk>> quirks;                   // By method.
  std::vector<SeenRequest> requests;
};

FakeHub::FakeHub() : state_(std::make_unique<State>()) {
  httplib::Server& server = state_->server;
  for (const char* route :
       {"/api/models/[^/]+/[^/]+/revision/([^/]+)", "/[^/]+/[^/]+/resolve/([^/]+)/(.+)"}) {
    server.Get(route,
               [this](const auto& request, auto& response) { state_->answer(request, response); });
  }
  server.set_tcp_nodelay(true);
  state_->port = server.bind_to_any_port("127.0.0.1");
  require(state_->port > 0, "cannot listen on 127.0.0.1");
  state_->listener = std::thread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

FakeHub::~FakeHub() {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->closing = true;
  }
  state_->closed.notify_all();
  state_->server.stop();
  state_->listener.join();
}

std::string FakeHub::endpoint() const { return concat("http://127.0.0.1:", state_->port); }

void FakeHub::publish(const std::string& commit, const std::string& name,
                      const std::string& content) {
  const std::scoped_lock lock(state_->mutex);
  state_->main = commit;
  state_->files[{commit, name}] = content;
}

void FakeHub::misbehave(const std::string& method, const std::vector<Quirk>& quirks) {
  const std::scoped_lock lock(state_->mutex);
  state_->quirks[method].assign(quirks.begin(), quirks.end());
}

std::vector<SeenRequest> FakeHub::take_requests() {
  const std::scoped_lock lock(state_->mutex);
  return std::exchange(state_->requests, {});
}

std::string sha256_of(const std::string& content) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(content.data()), content.size(), digest.data());
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : digest) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

}  // namespace flashmoon::hub
