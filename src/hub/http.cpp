#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>
#include <utility>

#include "core/message.h"
#include "hub/names.h"

namespace flashmoon::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr long kMaxRedirects = 10;

bool is_permanent(CURLcode code) {
  return code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT ||
         code == CURLE_TOO_MANY_REDIRECTS || code == CURLE_PEER_FAILED_VERIFICATION ||
         code == CURLE_SSL_CACERT_BADFILE;
}

/// One request and its redirects: a GET if there is a sink, or else a HEAD.
class Exchange {
 public:
  Exchange(CURLM* connections, const Settings& settings, const std::string& url,
           const std::string& token, const Sink* sink)
      : connections_(connections), sink_(sink) {
    require(easy_ != nullptr, "cannot start libcurl");
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_NOBODY, sink == nullptr ? 1L : 0L);
    set(CURLOPT_USERAGENT, "flashmoon");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, kMaxRedirects);
    set(CURLOPT_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_QUICK_EXIT, 1L);  // Giving up does not wait for a name lookup to end.
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_ERRORBUFFER, reason_.data());
    set(CURLOPT_HEADERFUNCTION, &deliver<&Exchange::take_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &deliver<&Exchange::take_body>);
    set(CURLOPT_WRITEDATA, this);
    if (!settings.ca_file.empty()) set(CURLOPT_CAINFO, settings.ca_file.c_str());
    // Windows' TLS takes no folder of certificates. It refuses this, and trusts the system's store.
    if (!settings.ca_folder.empty())
      curl_easy_setopt(easy_.get(), CURLOPT_CAPATH, settings.ca_folder.c_str());
    if (!token.empty()) {
      // libcurl withholds this from any other scheme, host or port.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() { curl_multi_remove_handle(connections_, easy_.get()); }

  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(easy_.get(), option, value);
    require(code == CURLE_OK, "libcurl refuses option ", static_cast<int>(option), ": ",
            curl_easy_strerror(code));
  }

  Response run(const Timeouts& timeouts, const Tick& tick) {
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(timeouts.connection.count()));
    check(curl_multi_add_handle(connections_, easy_.get()));
    for (Clock::time_point last_heard = Clock::now();;) {
      int running = 0;
      check(curl_multi_perform(connections_, &running));
      if (exception_) std::rethrow_exception(exception_);
      if (running == 0) break;
      if (std::exchange(heard_, false)) last_heard = Clock::now();
      if (Clock::now() - last_heard > timeouts.silence) {
        response_.fault = concat("the server sent nothing for ", timeouts.silence.count(), " ms");
        return response_;
      }
      tick();
      check(curl_multi_poll(connections_, nullptr, 0, kTickInterval.count(), nullptr));
    }
    int queued = 0;
    const CURLcode code = curl_multi_info_read(connections_, &queued)->data.result;
    if (code != CURLE_OK && !has_enough_) {
      response_.fault = printable(reason_[0] != '\0' ? reason_.data() : curl_easy_strerror(code));
      response_.fault_is_permanent = is_permanent(code);
    }
    return response_;
  }

 private:
  static void check(CURLMcode code) {
    require(code == CURLM_OK, "libcurl failed: ", curl_multi_strerror(code));
  }

  /// Exceptions must not unwind through libcurl.
  template <bool (Exchange::*Take)(std::string_view)>
  static std::size_t deliver(char* data, std::size_t /*one*/, std::size_t size, void* exchange) {
    Exchange& self = *static_cast<Exchange*>(exchange);
    self.heard_ = true;
    try {
      if ((self.*Take)({data, size})) return size;
      self.has_enough_ = true;
    } catch (...) {
      self.exception_ = std::current_exception();
    }
    return CURL_WRITEFUNC_ERROR;
  }

  bool take_header(std::string_view line) {
    auto& headers = response_.headers;
    if (line.starts_with("HTTP/")) {
      if (response_.status / 100 == 3) {
        response_.was_redirected = true;
        response_.was_resolved = headers.contains("x-repo-commit");
      }
      response_.status =
          static_cast<int>(parse_count(line.substr(line.find(' ') + 1, 3)).value_or(0));
      std::erase_if(headers, [](const auto& header) { return !header.first.starts_with("x-"); });
    } else if (const std::size_t colon = line.find(':'); colon != line.npos) {
      headers.emplace(lower_case(line.substr(0, colon)), trim(line.substr(colon + 1)));
    } else if (sink_ == nullptr && response_.status / 100 == 3) {
      return !headers.contains("x-linked-size");
    }
    return true;
  }

  bool take_body(std::string_view bytes) {
    return sink_ != nullptr && response_.status / 100 == 2 && (*sink_)(response_, bytes);
  }

  CURLM* connections_;
  const Sink* sink_;
  Response response_;
  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::exception_ptr exception_;
  bool heard_ = false;
  bool has_enough_ = false;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), &curl_easy_cleanup};
};

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::optional<std::int64_t> Response::size_of_file() const {
  if (status != 206) return parse_count(header("content-length"));
  const std::string range = header("content-range");
  return parse_count(split(range, '/').back());
}

std::string Response::validator() const {
  return header(headers.contains("etag") ? "etag" : "last-modified");
}

bool Response::is_refusal_by_storage() const {
  if (status / 100 != 4 || headers.contains("x-error-code")) return false;
  return was_resolved || (was_redirected && status == 403);
}

bool Response::is_worth_retrying() const {
  if (!fault.empty()) return !fault_is_permanent;
  return status == 408 || status == 429 || status >= 500 || is_refusal_by_storage();
}

std::string Response::describe() const {
  if (!fault.empty()) return fault;
  const std::string message = printable(header("x-error-message"));
  return concat("HTTP ", status, is_refusal_by_storage() ? " from the hub's storage server" : "",
                message.empty() ? "" : ": ", message);
}

Client::Client(Settings& settings) : settings_(settings) {
  require(settings.endpoint.starts_with("https://") || settings.endpoint.starts_with("http://"),
          "HF_ENDPOINT must start with https:// or http://, but is \"",
          printable(settings.endpoint), '"');
  require(std::ranges::all_of(settings.token, [](char c) { return c > ' ' && c <= '~'; }),
          "the Hugging Face token has a space, a control character or one that is not ASCII: "
          "check HF_TOKEN, or save the token file as UTF-8");
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started == CURLE_OK) connections_.reset(curl_multi_init(), &curl_multi_cleanup);
  require(connections_ != nullptr, "cannot start libcurl");
}

Response Client::authorize(const std::function<Response(const std::string&)>& request) {
  Response first = request(settings_.token);
  if (settings_.token.empty() || first.status != 401 || first.is_refusal_by_storage()) return first;
  Response anonymous = request("");
  if (anonymous.is_worth_retrying()) return anonymous;
  if (anonymous.status == 401 || anonymous.status == 403) return first;
  settings_.token.clear();
  settings_.log(concat(settings_.endpoint, " refuses your token (", first.describe(),
                       "), which may have expired. Going on without it."));
  return anonymous;
}

Response Client::head(const std::string& url, const Timeouts& timeouts, const Tick& tick) {
  return authorize([&](const std::string& token) {
    return Exchange(connections_.get(), settings_, url, token, nullptr).run(timeouts, tick);
  });
}

Response Client::get(const std::string& url, const Wanted& wanted, const Sink& sink,
                     const Tick& tick, std::optional<Timeouts> timeouts) {
  const std::string range = concat(wanted.begin, '-', wanted.end ? concat(*wanted.end - 1) : "");
  return authorize([&](const std::string& token) {
    Exchange exchange(connections_.get(), settings_, url, token, &sink);
    if (range != "0-") exchange.set(CURLOPT_RANGE, range.c_str());
    return exchange.run(timeouts.value_or(settings_.timeouts), tick);
  });
}

}  // namespace flashmoon::hub
