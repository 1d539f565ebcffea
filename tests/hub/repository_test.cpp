// Which file a name leads to, and when the hub is asked.
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "hub/fixture.h"

namespace flashmoon::hub {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::SizeIs;

using Repositories = HubTest;

TEST_F(Repositories, FillTheStandardCacheAndThenNeedNoRequest) {
  for (const int requests : {3, 0}) {
    Repository model = repository();
    EXPECT_EQ(model.fetch_optional("absent.json"), std::nullopt);
    EXPECT_EQ(model.fetch("weights"), snapshot("weights"));
    EXPECT_THAT(hub.take_requests(), SizeIs(requests));
  }
  EXPECT_EQ(read(snapshot("weights")), weights);
  EXPECT_EQ(read(cached("refs/main")), commit);
  EXPECT_TRUE(fs::exists(cached(".no_exist") / commit / "absent.json"));
  EXPECT_FALSE(fs::exists(partial()));
#ifndef _WIN32
  EXPECT_EQ(fs::read_symlink(snapshot("weights")), "../../blobs/" + sha256_of(weights));
#endif
}

TEST_F(Repositories, StayOnOneCommitWhenTheHubMovesOn) {
  Repository model = repository();
  model.fetch("config.json");
  const std::string newer(40, 'b');
  hub.publish(newer, "weights", "newer");
  hub.misbehave("HEAD", {{.headers = {{"X-Repo-Commit", newer}}}});
  EXPECT_THAT(fetching("weights"), fails_with("another commit"));
  EXPECT_EQ(read(model.fetch("weights")), weights);
  EXPECT_EQ(read(repository().fetch("weights")), weights);
  fs::remove(cached("refs/main"));
  EXPECT_EQ(read(repository().fetch("weights")), "newer");
}

TEST_F(Repositories, ReuseBlobsAndRepairTheCache) {
  write(cached("refs/main"), "../..");
  write(blob(), weights);
  EXPECT_EQ(read(repository().fetch("weights")), weights);
  EXPECT_THAT(hub.take_requests(), SizeIs(1));
  fs::remove(blob());
  EXPECT_EQ(read(repository().fetch("weights")), weights);
  fs::remove(snapshot("weights"));
  write(blob(), "too short");
  EXPECT_EQ(read(repository().fetch("weights")), weights);
}

TEST_F(Repositories, OfflineUseOnlyTheCache) {
  settings.offline = true;
  EXPECT_THAT([&] { repository().fetch_optional("config.json"); }, fails_with("HF_HUB_OFFLINE"));
  write(cached("refs/main"), commit);
  write(snapshot("config.json"), "{}");
  EXPECT_EQ(repository().fetch("config.json"), snapshot("config.json"));
  EXPECT_EQ(repository().fetch_optional("absent.json"), std::nullopt);
  EXPECT_THAT(fetching("weights"), fails_with("weights", "HF_HUB_OFFLINE"));
  EXPECT_THAT(hub.take_requests(), IsEmpty());
}

TEST_F(Repositories, NoteABare404OnlyFromAServerThatHasTheCommit) {
  Repository model = repository();
  model.fetch("config.json");
  hub.misbehave("HEAD", std::vector(2, Quirk{.status = 404}));
  EXPECT_EQ(model.fetch_optional("absent.json"), std::nullopt);
  EXPECT_EQ(repository().fetch_optional("weights"), std::nullopt);
  EXPECT_TRUE(fs::exists(cached(".no_exist") / commit / "absent.json"));
  EXPECT_FALSE(fs::exists(cached(".no_exist") / commit / "weights"));
}

TEST_F(Repositories, SayWhatToDoAboutARefusal) {
  const auto refusal = [&](int status, const std::string& code) {
    hub.misbehave("HEAD",
                  {{.status = status,
                    .headers = {{"X-Error-Code", code}, {"X-Error-Message", "No\xC2\x9B"}}}});
    return fetching("config.json");
  };
  EXPECT_THAT(refusal(401, "RepoNotFound"), fails_with("401: No??", "spelling", "set HF_TOKEN"));
  EXPECT_THAT(refusal(404, "RepoNotFound"), fails_with("404", "spelling"));
  EXPECT_THAT(refusal(404, ""), fails_with("no file config.json", "no such model"));
  EXPECT_THAT(refusal(404, "RevisionNotFound"), fails_with("flashmoon pull owner/model"));
  EXPECT_THAT(refusal(401, "GatedRepo"), fails_with("terms at " + hub.endpoint() + "/owner/model"));
  EXPECT_THAT(refusal(200, ""), fails_with("does not answer as", "HF_ENDPOINT"));
  settings.token = "secret";
  EXPECT_THAT(refusal(403, ""), fails_with("403", "terms", "is valid"));
  EXPECT_FALSE(fs::exists(settings.cache));
  EXPECT_THAT(fetching("absent.json"), fails_with("no file absent.json at commit " + commit));
}

TEST_F(Repositories, SendTheTokenToTheHubAlone) {
  FakeHub storage;
  storage.publish(commit, "weights", weights);
  const std::string path = "/owner/model/resolve/main/weights";
  const Quirk renamed{.status = 307, .headers = {{"Location", path}}};
  const Quirk stored{.status = 302,
                     .headers = {{"Location", storage.endpoint() + path},
                                 {"X-Repo-Commit", commit},
                                 {"X-Linked-Etag", '"' + sha256_of(weights) + '"'},
                                 {"X-Linked-Size", concat(weights.size())}}};
  hub.misbehave("HEAD", {renamed, stored});
  hub.misbehave("GET", {renamed, stored});
  write(partial(), weights.substr(0, 10));
  settings.token = "secret";
  EXPECT_EQ(read(repository().fetch("weights")), weights);
  EXPECT_THAT(hub.take_requests(),
              testing::AllOf(SizeIs(4), Each(Field(&SeenRequest::authorization, "Bearer secret"))));
  EXPECT_THAT(storage.take_requests(),
              ElementsAre(testing::FieldsAre("GET", path, "bytes=10-", "")));
}

TEST_F(Repositories, FollowARedirectThatLacksTheSize) {
  hub.misbehave("HEAD", {{.status = 307,
                          .headers = {{"Location", "/owner/model/resolve/main/config.json"},
                                      {"X-Linked-Etag", "W/\"abc\""}}}});
  write(cached("blobs/abc"), "[]");
  EXPECT_EQ(read(repository().fetch("config.json")), "[]");
}

TEST_F(Repositories, RefuseEndlessRedirectsAndOtherProtocols) {
  write(folder / "private", weights);
  const Quirk to_file{.status = 302,
                      .headers = {{"Location", "file://" + (folder / "private").generic_string()}}};
  hub.misbehave("GET", {to_file});
  EXPECT_THAT(fetching("weights"), fails_with("cannot download"));
  const Quirk circle{.status = 302, .headers = {{"Location", "weights"}}};
  hub.misbehave("HEAD", std::vector(20, circle));
  EXPECT_THAT(fetching("weights"), fails_with("redirects"));
}

TEST_F(Repositories, EncodeNamesInUrls) {
  hub.publish(commit, "a b/50%#\xC3\xA9.json", "odd");
  settings.endpoint += '/';
  EXPECT_EQ(read(repository().fetch("a b/50%#\xC3\xA9.json")), "odd");
  EXPECT_EQ(hub.take_requests().at(0).target,
            "/owner/model/resolve/main/a%20b/50%25%23%C3%A9.json");
}

TEST_F(Repositories, FindTheIdInAnAddress) {
  const auto examples = nlohmann::json::parse(read("tests/hub/model_ids.json"));
  ASSERT_FALSE(examples.empty());
  for (const auto& [text, id] : examples.items()) {
    const std::optional<ModelName> name = parse_model_name(text);
    EXPECT_EQ(name ? nlohmann::json(to_string(*name)) : nlohmann::json(), id) << text;
  }
  EXPECT_EQ(Repository("hf.co/owner/model/tree/main", settings).fetch("config.json"),
            snapshot("config.json"));
  EXPECT_EQ(hub.take_requests().at(0).target, "/owner/model/resolve/main/config.json");
}

TEST_F(Repositories, RefuseNamesThatLeadElsewhere) {
  for (const char* id : {"", "a", "/a", "a/", "a/b/c", "../a", "./a", "a/..", "a--b/c", "a/b?c"}) {
    EXPECT_THAT([&] { Repository(id, settings); }, fails_with("not a model id")) << id;
  }
  for (const char* name :
       {"", "..", "../a", "a/../../b", "/a", "a//b", "..\\a", "C:a", ".. ", "a\n"}) {
    EXPECT_THAT(fetching(name), fails_with("not the name of a file")) << name;
  }
  EXPECT_THAT(hub.take_requests(), IsEmpty());
  for (const auto& [header, complaint] :
       Headers{{"X-Repo-Commit", "X-Repo-Commit"}, {"ETag", "ETag"}, {"X-Linked-Size", "size"}}) {
    hub.misbehave("HEAD", {{.headers = {{header, "../../a"}}}});
    EXPECT_THAT(fetching("weights"), fails_with(complaint, "../../a"));
  }
}

TEST_F(Repositories, RefuseBadSettings) {
  settings.token = "a\r\nB: c";
  EXPECT_THAT(fetching("weights"), fails_with("token has"));
  settings.endpoint.erase(0, std::string_view("http://").size());
  EXPECT_THAT(fetching("weights"), fails_with("HF_ENDPOINT must"));
  settings.cache.clear();
  EXPECT_THAT(fetching("weights"), fails_with("HF_HOME"));
}

/// Starts without the variables that choose the cache and the token, and restores them.
class Environment : public HubTest {
 protected:
  Environment() {
    for (const char* name : {"HOME", "USERPROFILE", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE",
                             "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
                             "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "CURL_CA_BUNDLE"}) {
      with(name, "");
    }
  }
  ~Environment() override {
    for (const auto& [name, value] : saved_) set(name, value);
  }

  Settings with(const std::string& name, const std::string& value) {
    const char* old = std::getenv(name.c_str());
    saved_.emplace(name, old != nullptr ? old : "");
    set(name, value);
    return Settings::from_environment();
  }

 private:
  static void set(const std::string& name, const std::string& value) {
#ifdef _WIN32
    _putenv_s(name.c_str(), value.c_str());
#else
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
#endif
  }

  std::map<std::string, std::string> saved_;
};

TEST_F(Environment, ChoosesTheCacheByTheMostSpecificVariable) {
  EXPECT_EQ(Settings::from_environment().cache, "");
  EXPECT_EQ(with("HOME", folder.string()).cache, folder / ".cache/huggingface/hub");
  EXPECT_EQ(with("XDG_CACHE_HOME", "x").cache, "x/huggingface/hub");
  EXPECT_EQ(with("HF_HOME", "~/y").cache.lexically_normal(), folder / "y/hub");
  EXPECT_EQ(with("HF_HUB_CACHE", "z").cache, "z");
}

TEST_F(Environment, GivesTheTokenAndTheNetworkSettings) {
  write(folder / "token", "\xEF\xBB\xBFsaved\r\n");
  EXPECT_EQ(with("HF_HOME", folder.string()).token, "saved");
  EXPECT_EQ(with("HF_TOKEN_PATH", (folder / "absent").string()).token, "");
  EXPECT_EQ(with("HF_TOKEN", " given\n").token, "given");
  EXPECT_EQ(with("HF_HUB_DISABLE_IMPLICIT_TOKEN", "0").token, "given");
  EXPECT_EQ(with("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1").token, "");
  EXPECT_EQ(with("HF_ENDPOINT", hub.endpoint()).endpoint, hub.endpoint());
  EXPECT_TRUE(with("HF_HUB_OFFLINE", "True").offline);
  EXPECT_FALSE(with("HF_HUB_OFFLINE", "0").offline);
  EXPECT_EQ(with("SSL_CERT_FILE", "a.pem").ca_file, "a.pem");
  EXPECT_EQ(with("CURL_CA_BUNDLE", "b.pem").ca_file, "b.pem");
}

}  // namespace
}  // namespace flashmoon::hub
