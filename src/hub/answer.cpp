#include "hub/answer.h"

#include "core/message.h"
#include "hub/backoff.h"
#include "hub/names.h"

namespace flashmoon::hub {
namespace {

std::string linked_header(const Response& answer, const std::string& linked,
                          const std::string& usual) {
  return answer.header(answer.headers.contains(linked) ? linked : usual);
}

}  // namespace

bool describes_file(const Response& answer) {
  const bool is_link = answer.status / 100 == 3 && !answer.header("x-linked-size").empty();
  return answer.fault.empty() && (answer.status == 200 || is_link);
}

/// Mirrors may leave out the code that tells a missing file from a missing model or commit.
bool denies_file(const Response& answer) {
  const std::string code = answer.header("x-error-code");
  return answer.fault.empty() && answer.status == 404 && !answer.is_refusal_by_storage() &&
         (code.empty() || code == "EntryNotFound");
}

bool is_from_hub(const Response& answer) {
  return is_git_hash(answer.header("x-repo-commit")) &&
         (describes_file(answer) || denies_file(answer));
}

RemoteFile read_description(const Response& answer, std::string_view name, const std::string& url) {
  const std::string quoted = linked_header(answer, "x-linked-etag", "etag");
  const std::string etag = trim(quoted.substr(quoted.starts_with("W/") ? 2 : 0), "\"");
  require(is_etag(etag), url, " has no usable ETag: \"", printable(etag), '"');
  const std::string size = linked_header(answer, "x-linked-size", "content-length");
  require(parse_count(size).has_value(), url, " has no usable size: \"", printable(size), '"');
  return {std::string(name), url, etag, *parse_count(size)};
}

std::string advice(const Response& answer, const ModelName& name, const Settings& settings) {
  const std::string code = answer.header("x-error-code");
  const std::string_view sign_in =
      settings.token.empty() ? "set HF_TOKEN to an access token of your account"
                             : "check that your token (HF_TOKEN) is valid and may read it";
  if (!answer.fault.empty())
    return "Check the network, and any proxy, HF_ENDPOINT or CURL_CA_BUNDLE";
  if (answer.is_refusal_by_storage()) return "Try again later, and check any proxy or firewall";
  if (answer.status == 429) return concat("Try again later. ", advice_on_rate_limit(settings));
  if (answer.status == 401 && !settings.token.empty()) {
    return "The hub refuses your token, which may have expired, and gives no such model without "
           "one. Log in again or renew HF_TOKEN, and check the model's id";
  }
  if (code == "RevisionNotFound") {
    return concat("Check the revision. If a cached commit is gone from the hub, `flashmoon pull ",
                  name, "` moves to the newest");
  }
  if (code == "GatedRepo" || answer.status == 403) {
    return concat("Access is restricted: accept the model's terms at ", settings.endpoint, '/',
                  name.id, " if it has any, and ", sign_in);
  }
  if (answer.status == 401 || answer.status == 404) {
    return concat("Check the spelling of the model's id. If it is private, ", sign_in);
  }
  return answer.is_worth_retrying() ? "Try again later" : "Check HF_ENDPOINT and any proxy";
}

}  // namespace flashmoon::hub
