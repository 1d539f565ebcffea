// A stand-in for the hub on 127.0.0.1, which misbehaves on request.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace flashmoon::hub {

using Headers = std::map<std::string, std::string>;

/// How one answer differs from the right one.
struct Quirk {
  /// Answer with this status and an error page instead.
  int status = 0;
  /// Added to the answer, or put in place of its own.
  Headers headers{};
  std::optional<std::string> body{};
  bool ignore_range = false;
  bool omit_length = false;
  /// Hang up after this many bytes of the body; with `stall`, fall silent there instead.
  std::optional<std::size_t> cut_after{};
  /// Without `cut_after`, send nothing at all.
  bool stall = false;
};

struct SeenRequest {
  std::string method;
  std::string target;
  std::string range;
  std::string authorization;
};

/// Serves every model id, at /OWNER/NAME/resolve/REVISION/FILE, and lists its files.
class FakeHub {
 public:
  FakeHub();
  ~FakeHub();

  std::string endpoint() const;

  /// Adds a file to a commit, which becomes "main". The etag is the file's SHA-256.
  void publish(const std::string& commit, const std::string& name, const std::string& content);

  /// The next requests with this method get one quirk each. Later ones get right answers.
  void misbehave(const std::string& method, const std::vector<Quirk>& quirks);

  /// The requests since the last call.
  std::vector<SeenRequest> take_requests();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string sha256_of(const std::string& content);

}  // namespace flashmoon::hub
