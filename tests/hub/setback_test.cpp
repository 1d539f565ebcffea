// A hub that is busy, limits requests, refuses the token, or redirects to an address that fails.
#include "hub/backoff.h"
#include "hub/fixture.h"

namespace flashmoon::hub {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

/// As another program leaves it: with no notes of the files that it did not ask for.
class PartlyFilledCache : public HubTest {
 protected:
  PartlyFilledCache() {
    hub.publish(commit, "optional.json", "[]");
    write(cached("refs/main"), commit);
    write(snapshot("config.json"), "{}");
  }

  auto fetching_optional() const {
    return [this] { repository().fetch_optional("optional.json"); };
  }
};

TEST_F(PartlyFilledCache, RetriesAnOptionalFileLikeAnyOther) {
  settings.timeouts.silence = std::chrono::milliseconds(300);
  settings.attempts = 50;
  hub.misbehave("HEAD", {{.stall = true}, {.status = 503}, {.status = 429}});
  EXPECT_EQ(repository().fetch_optional("optional.json"), snapshot("optional.json"));
}

TEST_F(PartlyFilledCache, NeverTakesAFailureForAbsence) {
  for (const int status : {503, 429, 401, 403}) {
    hub.misbehave("HEAD", std::vector(3, Quirk{.status = status}));
    EXPECT_THAT(fetching_optional(), fails_with("optional.json", concat("HTTP ", status)));
  }
  EXPECT_FALSE(fs::exists(cached(".no_exist")));
}

class CachedWeights : public PartlyFilledCache {
 protected:
  CachedWeights() {
    write(snapshot("model.safetensors"), weights);
    settings.probe_timeouts = settings.timeouts;
  }

  void expect_start_with_a_warning(const std::string& cause) {
    log.clear();
    Repository model = repository();
    EXPECT_EQ(model.fetch_optional("optional.json"), std::nullopt);
    EXPECT_EQ(model.fetch_optional("absent.json"), std::nullopt);
    EXPECT_THAT(log, ElementsAre(AllOf(HasSubstr("has optional.json"), HasSubstr(cause))));
    EXPECT_FALSE(fs::exists(cached(".no_exist")));
  }
};

TEST_F(CachedWeights, GetAnOptionalFileFromAHubThatStumbles) {
  hub.misbehave("HEAD", {{.status = 503}});
  EXPECT_EQ(repository().fetch_optional("optional.json"), snapshot("optional.json"));
  EXPECT_THAT(log, IsEmpty());
}

TEST_F(CachedWeights, StartWithAWarningIfTheHubFails) {
  for (const int status : {503, 429, 401, 200}) {
    hub.misbehave("HEAD", std::vector(9, Quirk{.status = status}));
    expect_start_with_a_warning(concat("HTTP ", status));
    EXPECT_THAT(hub.take_requests(), SizeIs(status == 503 ? 2 : 1));
  }
  settings.probe_timeouts.silence = std::chrono::milliseconds(300);
  hub.misbehave("HEAD", {{.stall = true}});
  expect_start_with_a_warning("sent nothing");
}

TEST_F(CachedWeights, FailOnceTheHubHasAnswered) {
  Repository model = repository();
  model.fetch("weights");
  hub.misbehave("HEAD", std::vector(3, Quirk{.status = 503}));
  EXPECT_THAT([&] { model.fetch_optional("optional.json"); },
              fails_with("HTTP 503", "again later"));
}

using RateLimits = HubTest;

TEST_F(RateLimits, LastUntilEveryQuotaThatIsUsedUpRenews) {
  const auto seconds_asked = [](const Headers& headers) {
    return pause_asked_by({.status = 429, .headers = headers, .fault = ""}).count();
  };
  EXPECT_EQ(seconds_asked({{"ratelimit", R"("resolvers";r=0;t=40)"}}), 41);
  EXPECT_EQ(seconds_asked({{"ratelimit", R"("a";r=5;t=99, "b"; t=7; r=0,"c";r=0;t=3)"}}), 8);
  EXPECT_EQ(seconds_asked({{"ratelimit", R"("a";r=0;t=4)"}, {"retry-after", "9"}}), 9);
  EXPECT_EQ(seconds_asked({{"ratelimit", R"("a";r=0;t=9223372036854775807)"}}), 86'401);
  EXPECT_EQ(seconds_asked({{"ratelimit", ";,;r=0"}}), 0);
}

TEST_F(RateLimits, AreAnnouncedAndWaitedOut) {
  struct StillWaiting {};
  settings.longest_pause = Settings().longest_pause;
  settings.progress = [this, ticks = 0](const Progress&) mutable {
    if (!log.empty() && ++ticks == 10) throw StillWaiting();
  };
  for (const char* method : {"HEAD", "GET"}) {
    log.clear();
    hub.misbehave(method,
                  {{.status = 429, .headers = {{"RateLimit", R"("resolvers";r=0;t=299)"}}}});
    EXPECT_THROW(repository().fetch("weights"), StillWaiting);
    EXPECT_THAT(log, ElementsAre(AllOf(HasSubstr("Waiting 300 s"), HasSubstr("set HF_TOKEN"))));
    EXPECT_EQ(hub.take_requests().back().method, method);
  }
}

TEST_F(RateLimits, ThatOutlastTheAttemptsSuggestAToken) {
  for (const char* method : {"HEAD", "GET"}) {
    hub.misbehave(method, std::vector(3, Quirk{.status = 429}));
    EXPECT_THAT(fetching("weights"), fails_with("HTTP 429", "set HF_TOKEN"));
  }
}

class RefusedToken : public HubTest {
 protected:
  RefusedToken() { settings.token = "old"; }

  std::vector<std::string> tokens_sent() {
    std::vector<std::string> sent;
    for (const SeenRequest& request : hub.take_requests()) sent.push_back(request.authorization);
    return sent;
  }

  const Quirk expired{.status = 401, .headers = {{"X-Error-Message", "Token has expired"}}};
};

TEST_F(RefusedToken, IsDroppedForAPublicModel) {
  hub.misbehave("HEAD", {expired});
  Repository model = repository();
  EXPECT_EQ(read(model.fetch("config.json")), "{}");
  EXPECT_EQ(model.fetch_optional("absent.json"), std::nullopt);
  EXPECT_THAT(tokens_sent(), ElementsAre("Bearer old", "", "", ""));
  EXPECT_THAT(log, ElementsAre(AllOf(HasSubstr("Token has expired"), HasSubstr("without it"))));
}

TEST_F(RefusedToken, IsDroppedInTheMiddleOfADownload) {
  hub.misbehave("GET", {{.cut_after = 100}, expired});
  EXPECT_TRUE(read(repository().fetch("weights")) == weights);
  EXPECT_THAT(tokens_sent(), ElementsAre("Bearer old", "Bearer old", "Bearer old", ""));
}

TEST_F(RefusedToken, IsBlamedForAModelThatNeedsOne) {
  hub.misbehave("HEAD", {expired, {.status = 401}});
  EXPECT_THAT(fetching("weights"), fails_with("Token has expired", "Log in again"));
  EXPECT_THAT(log, IsEmpty());
}

class FailingStorage : public HubTest {
 protected:
  FailingStorage() { storage.publish(commit, "weights", weights); }

  FakeHub storage;
  const Quirk stored{.status = 302,
                     .headers = {{"Location", storage.endpoint() + "/a/b/resolve/main/weights"},
                                 {"X-Repo-Commit", commit}}};
};

TEST_F(FailingStorage, IsReachedThroughTheHubAgain) {
  hub.misbehave("GET", std::vector(3, stored));
  storage.misbehave("GET", {{.cut_after = 100}, {.status = 403}});
  EXPECT_TRUE(read(repository().fetch("weights")) == weights);
  EXPECT_THAT(hub.take_requests(), SizeIs(4));
  EXPECT_EQ(storage.take_requests().at(2).range, "bytes=100-");
}

TEST_F(FailingStorage, IsNotTakenForTheModelsTermsOrForAbsence) {
  for (const char* method : {"HEAD", "GET"}) {
    for (const int status : {403, 404}) {
      hub.misbehave(method, std::vector(3, stored));
      storage.misbehave(method, std::vector(3, Quirk{.status = status}));
      EXPECT_THAT([&] { repository().fetch_optional("weights"); },
                  testing::ThrowsMessage<Error>(
                      AllOf(HasSubstr("storage server"), testing::Not(HasSubstr("terms")))));
    }
  }
}

}  // namespace
}  // namespace flashmoon::hub
