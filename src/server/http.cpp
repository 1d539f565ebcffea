// cpp-httplib reads and frames the messages. Its own loops are not used: they have no deadline for
// a whole request, let idle connections hold all workers, and cut streams short when they stop.
#include "server/http.h"

#include <httplib.h>

namespace flashmoon::server {
namespace {

class Wire final : public httplib::Stream {
 public:
  explicit Wire(Connection& connection) : connection_(connection) {}

  /// The library responds only once it has read something, so a fault reads as a broken line.
  ssize_t read(char* bytes, std::size_t size) override {
    if (const std::size_t count = connection_.read({bytes, size})) {
      has_read_ = true;
      return static_cast<ssize_t>(count);
    }
    if (std::exchange(has_read_, true)) return 0;
    *bytes = '\n';
    return 1;
  }
  ssize_t write(const char* bytes, std::size_t size) override {
    return connection_.write({bytes, size}) ? static_cast<ssize_t>(size) : -1;
  }

  // The connection does all the waiting.
  bool is_readable() const override { return false; }
  bool wait_readable() const override { return true; }
  bool wait_writable() const override { return true; }
  socket_t socket() const override { return INVALID_SOCKET; }
  time_t duration() const override { return 0; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}

 private:
  Connection& connection_;
  bool has_read_ = false;
};

/// One request, and its response.
class Exchange final : public Request, httplib::Server {
 public:
  Exchange(Connection& connection, Service& service, const std::function<bool()>& must_stop)
      : connection_(connection), service_(service) {
    using In = const httplib::Request&;
    using Out = httplib::Response&;
    svr_sock_ = 0;  // Without a socket of its own, the library writes no stream.
    set_payload_max_length(kMaxBodyBytes);
    set_pre_routing_handler([this](In in, Out out) {
      if (in.method == "POST") return HandlerResponse::Unhandled;
      respond(out);
      return HandlerResponse::Handled;
    });
    Post("/", [this](In /*in*/, Out out, const httplib::ContentReader& reader) {
      reader_ = &reader;
      respond(out);
    });
    set_error_handler([this](In /*in*/, Out out) {
      if (record_.status == 0) record_.fail(malformed(out.status));
      if (out.body.empty()) send(refusal(record_.error.value(), record_), out);
      return HandlerResponse::Handled;
    });
    set_post_routing_handler([this, &must_stop](In in, Out out) {
      // The library's would state a limit on requests, and there is none.
      out.headers.erase("Keep-Alive");
      if (in.version == "HTTP/1.0" || must_stop()) is_last_ = true;
      if (is_last_ && !out.has_header("Connection")) out.set_header("Connection", "close");
    });
  }

  /// Whether the connection can carry another.
  bool run() {
    Wire wire(connection_);
    process_request(wire, "", 0, "", 0, false, is_last_,
                    [this](httplib::Request& in) { take(in); });
    if (connection_.is_broken() && !has_streamed_ && !record_.error) record_.status = kClientLeft;
    service_.conclude(record_);
    return !is_last_ && record_.status < 400 && !connection_.fault();
  }

  const std::string& method() const override { return record_.method; }
  const std::string& path() const override { return record_.path; }
  std::string header(const std::string& name) const override { return in_->get_header_value(name); }
  bool has_client_left() const override { return connection_.has_client_left(); }

  std::string read_body() override {
    if (in_->get_header_value_u64("Content-Length") > kMaxBodyBytes) throw body_too_large();
    if (in_->has_header("Content-Encoding")) {
      throw ApiError(415, "unsupported_encoding", "the request's body must not be compressed");
    }
    if (awaits_go_ahead_) connection_.write("HTTP/1.1 100 Continue\r\n\r\n");
    std::string body;
    const bool is_whole = (*reader_)([&](const char* bytes, std::size_t size) {
      body.append(bytes, size);
      return true;
    });
    if (!is_whole || connection_.fault()) throw malformed(out_->status);
    return body;
  }

 private:
  /// Leaves the library nothing to act on by itself: no route, form, range or upgrade.
  void take(httplib::Request& in) {
    in_ = &in;
    record_.method = in.method;
    record_.path = std::exchange(in.path, "/");
    awaits_go_ahead_ = in.get_header_value("Expect") == "100-continue";
    for (const char* name : {"Content-Type", "Expect", "Upgrade"}) in.headers.erase(name);
    in.ranges.clear();
    connection_.expect_body();
  }

  void respond(httplib::Response& out) {
    out_ = &out;
    Response response = service_.respond(*this, record_);
    record_.status = response.status;
    connection_.stop_reading();
    send(std::move(response), out);
  }

  void send(Response response, httplib::Response& out) {
    out.status = response.status;
    for (const auto& [name, value] : response.headers) {
      if (!out.has_header(name)) out.set_header(name, value);
    }
    if (!response.body.empty()) out.set_content(std::move(response.body), response.content_type);
    if (!response.stream) return;
    auto provide = [this, stream = std::move(response.stream)](std::size_t,
                                                               httplib::DataSink& sink) {
      stream([&](std::string_view bytes) { return sink.write(bytes.data(), bytes.size()); });
      // Clients leave at the last event, without waiting for the last chunk.
      has_streamed_ = !connection_.is_broken();
      sink.done();
      return true;
    };
    // nginx asks in HTTP/1.0 unless it is told otherwise, and that has no chunks.
    if (in_->version == "HTTP/1.0") return out.set_content_provider(response.content_type, provide);
    out.set_chunked_content_provider(response.content_type, provide);
  }

  /// `status` is what the library made of it.
  ApiError malformed(int status) const {
    if (const std::optional<ApiError>& fault = connection_.fault()) return *fault;
    if (status == 413) return body_too_large();
    return {400, "",
            "the request is not valid HTTP/1.1, or has over 100 headers or a line of over 8 KiB"};
  }

  Connection& connection_;
  Service& service_;
  Record record_;
  const httplib::Request* in_ = nullptr;
  const httplib::Response* out_ = nullptr;
  const httplib::ContentReader* reader_ = nullptr;
  bool awaits_go_ahead_ = false;
  bool has_streamed_ = false;
  bool is_last_ = false;
};

}  // namespace

void converse(Connection& connection, Service& service, const std::function<bool()>& must_stop) {
  while (connection.await_request() && Exchange(connection, service, must_stop).run()) {
  }
  connection.linger();
}

}  // namespace flashmoon::server
