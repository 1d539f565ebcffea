#include "server/log_line.h"

#include <cmath>

#include "core/message.h"

namespace flashmoon::server {
namespace {

std::string plain(std::string_view text) {
  constexpr std::size_t kLongest = 100;
  std::string shown(text.empty() ? "-" : text.substr(0, kLongest));
  for (char& each : shown) {
    if (each <= ' ' || each > '~') each = '?';
  }
  return shown;
}

std::string in_milliseconds(double seconds) { return concat(std::llround(1e3 * seconds), " ms"); }

}  // namespace

std::string log_line(const Record& record) {
  std::string line = concat(plain(record.method), ' ', plain(record.path), ' ', record.status,
                            " in ", in_milliseconds(record.elapsed.seconds()));
  if (const std::optional<completion::Usage>& usage = record.usage) {
    line += concat(", tokens: ", usage->prompt_tokens, " read (", usage->cached_tokens,
                   " cached), ", usage->completion_tokens, " written");
  }
  if (record.first_token_seconds) {
    line += concat(", the first after ", in_milliseconds(*record.first_token_seconds));
  }
  if (!record.error) return line;
  // The message of a client's mistake may quote its request.
  std::string cause = record.status >= 500 ? record.error->what() : record.error->code;
  cause = cause.substr(0, cause.find('\n'));
  return cause.empty() ? line : concat(line, ": ", cause);
}

}  // namespace flashmoon::server
