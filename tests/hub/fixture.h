// A fake hub with a small model, an empty cache, and settings that join them.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "core/message.h"
#include "hub/fake_hub.h"
#include "hub/repository.h"

namespace flashmoon::hub {

namespace fs = std::filesystem;

inline std::string read(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline void write(const fs::path& path, const std::string& content) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << content;
}

/// Matches a function that throws an Error whose message has all the parts.
template <class... Parts>
auto fails_with(const Parts&... parts) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(parts)...));
}

class HubTest : public testing::Test {
 protected:
  HubTest() {
    for (int i = 0; weights.size() < 100'000; ++i) weights += concat(i, ' ');
    hub.publish(commit, "config.json", "{}");
    hub.publish(commit, "weights", weights);
    settings.endpoint = hub.endpoint();
    settings.cache = folder / "my cache";
    settings.attempts = 3;
    settings.first_pause = settings.longest_pause = std::chrono::milliseconds(1);
    settings.log = [this](std::string_view line) { log.emplace_back(line); };
  }

  ~HubTest() override {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  Repository repository() const { return {"owner/model", settings}; }

  /// For `fails_with`.
  auto fetching(const std::string& name) const {
    return [this, name] { repository().fetch(name); };
  }

  fs::path cached(const fs::path& path) const {
    return settings.cache / "models--owner--model" / path;
  }
  fs::path snapshot(const std::string& name) const { return cached("snapshots") / commit / name; }
  fs::path blob() const { return cached("blobs") / sha256_of(weights); }
  fs::path partial() const { return blob() += ".incomplete"; }

  const fs::path folder = fs::temp_directory_path() / concat("flashmoon-", std::random_device()());
  const std::string commit = std::string(40, 'a');
  std::string weights;
  std::vector<std::string> log;
  FakeHub hub;
  Settings settings;
};

}  // namespace flashmoon::hub
