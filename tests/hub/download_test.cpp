// One file's bytes, under faults of the server, the disk and other processes.
#include <future>

#include "hub/fixture.h"
#include "os/file_lock.h"

namespace flashmoon::hub {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct Cancelled {};

class Downloads : public HubTest {
 protected:
  /// Fetches the weights, which must be right, and returns the Range of each GET.
  std::vector<std::string> ranges_despite(const std::vector<Quirk>& quirks) {
    hub.misbehave("GET", quirks);
    EXPECT_TRUE(read(repository().fetch("weights")) == weights);
    return ranges();
  }

  std::vector<std::string> ranges() {
    std::vector<std::string> seen;
    for (const SeenRequest& request : hub.take_requests()) {
      if (request.method == "GET") seen.push_back(request.range);
    }
    return seen;
  }

  void expect_failure(const Quirk& quirk, const std::string& message) {
    hub.misbehave("GET", std::vector(20, quirk));
    EXPECT_THAT(fetching("weights"), fails_with(message));
    EXPECT_FALSE(fs::exists(snapshot("weights")));
    EXPECT_THAT(ranges(), testing::SizeIs(testing::Le(4)));
    EXPECT_FALSE(fs::exists(blob()));
  }

  void cancel_at(std::int64_t bytes) {
    settings.progress = [bytes](const Progress& progress) {
      if (progress.total > 0 && progress.done == bytes) throw Cancelled();
    };
  }
};

TEST_F(Downloads, ReportProgressUpToTheTotal) {
  Progress last;
  settings.progress = [&](const Progress& progress) {
    EXPECT_EQ(progress.file, "weights");
    EXPECT_GE(progress.done, last.done);
    last = progress;
  };
  repository().fetch("weights");
  EXPECT_EQ(last.done, weights.size());
  EXPECT_EQ(last.total, weights.size());
}

TEST_F(Downloads, HandleAnEmptyFile) {
  hub.publish(commit, "empty", "");
  EXPECT_EQ(fs::file_size(repository().fetch("empty")), 0);
}

TEST_F(Downloads, ResumeForAsLongAsEachAttemptBringsSomething) {
  EXPECT_THAT(ranges_despite(std::vector(4, Quirk{.cut_after = 100})),
              ElementsAre("", "bytes=100-", "bytes=200-", "bytes=300-", "bytes=400-"));
}

TEST_F(Downloads, ResumeAfterAStall) {
  settings.timeouts.silence = std::chrono::milliseconds(300);
  EXPECT_THAT(ranges_despite({{.cut_after = 100, .stall = true}}), testing::Contains("bytes=100-"));
}

TEST_F(Downloads, ResumeAfterBeingCancelled) {
  hub.misbehave("GET", {{.cut_after = 100, .stall = true}});
  cancel_at(100);
  EXPECT_THROW(repository().fetch("weights"), Cancelled);
  EXPECT_FALSE(fs::exists(snapshot("weights")));
  settings.progress = nullptr;
  EXPECT_THAT(ranges_despite({}), ElementsAre("", "bytes=100-"));
}

TEST_F(Downloads, RetryABusyServerWithoutKeepingItsErrorPages) {
  hub.misbehave("HEAD", {{.status = 429}, {.status = 500}});
  write(partial(), weights.substr(0, 5));
  const Quirk busy{.status = 429, .headers = {{"Retry-After", "9000000000000000000"}}};
  EXPECT_THAT(ranges_despite({busy, {.status = 503}}),
              ElementsAre("bytes=5-", "bytes=5-", "bytes=5-"));
}

TEST_F(Downloads, WaitAsLongAsTheServerAsksButCanBeCancelled) {
  settings.longest_pause = std::chrono::hours(1);
  hub.misbehave("GET", {{.status = 429, .headers = {{"Retry-After", "3600"}}}});
  settings.progress = [ticks = 0](const Progress& progress) mutable {
    if (progress.total > 0 && progress.done == 0 && ++ticks == 15) throw Cancelled();
  };
  EXPECT_THROW(repository().fetch("weights"), Cancelled);
}

TEST_F(Downloads, StartOverIfTheRangeIsIgnored) {
  write(partial(), weights.substr(0, 5));
  EXPECT_THAT(ranges_despite({{.ignore_range = true}}), ElementsAre("bytes=5-"));
}

TEST_F(Downloads, StartOverIfTheRangeIsRefusedOrWrong) {
  for (const Quirk& quirk : {Quirk{.status = 416}, {.status = 206}}) {
    fs::remove_all(settings.cache);
    write(partial(), weights.substr(0, 5));
    EXPECT_THAT(ranges_despite({quirk}), ElementsAre("bytes=5-", ""));
  }
}

TEST_F(Downloads, CheckWhatAnEarlierRunLeft) {
  const auto ranges_after = [&](const std::string& left) {
    fs::remove_all(settings.cache);
    write(partial(), left);
    return ranges_despite({});
  };
  EXPECT_THAT(ranges_after(weights), IsEmpty());
  EXPECT_THAT(ranges_after(weights + "more"), ElementsAre(""));
  EXPECT_THAT(ranges_after("wrong"), ElementsAre("bytes=5-", ""));
}

TEST_F(Downloads, GiveUpOnAServerThatGetsNowhere) {
  expect_failure({.status = 503}, "HTTP 503");
  expect_failure({.status = 403}, "HTTP 403");
  expect_failure({.ignore_range = true, .cut_after = 100}, "resumes at byte 100 of");
}

TEST_F(Downloads, NeverKeepWrongBytes) {
  expect_failure({.body = std::string(weights.size(), 'x')}, "have the hash");
  EXPECT_FALSE(fs::exists(partial()));
  expect_failure({.body = "<html>"}, "offers 6 bytes instead of");
  expect_failure({.body = "<html>", .ignore_range = true, .omit_length = true}, "after 6 of");
  expect_failure({.body = weights + "more", .ignore_range = true, .omit_length = true},
                 "more than");
}

TEST_F(Downloads, SayWhenTheDiskIsTooSmall) {
  hub.misbehave("HEAD", {{.headers = {{"X-Linked-Size", "9000000000000000000"}}}});
  expect_failure({}, "needs 9000000000000000000 more bytes");
}

TEST_F(Downloads, SayWhenTheDiskFillsUp) {
  if (!fs::exists("/dev/full")) GTEST_SKIP() << "this system has no /dev/full";
  fs::create_directories(partial().parent_path());
  fs::create_symlink("/dev/full", partial());
  expect_failure({}, "No space left");
}

TEST_F(Downloads, SayWhenTheCacheCannotBeCreated) {
  write(settings.cache, "a file");
  expect_failure({}, "HF_HUB_CACHE");
}

TEST_F(Downloads, FollowTheProgressOfWhoeverHoldsTheLock) {
  const fs::path path = settings.cache / ".locks/models--owner--model" / blob().filename() +=
      ".lock";
  write(path, "");
  write(partial(), weights.substr(0, 5));
  os::FileLock lock = os::try_lock(path);
  cancel_at(5);
  EXPECT_THROW(repository().fetch("weights"), Cancelled);
  int ticks = 0;
  settings.progress = [&](const Progress& progress) {
    if (progress.done != 5 || ++ticks != 5) return;
    write(blob(), weights);
    lock.reset();
  };
  EXPECT_THAT(ranges_despite({}), IsEmpty());
}

TEST_F(Downloads, HappenOnceForManyFetchers) {
  std::vector<std::future<fs::path>> fetchers(4);
  for (auto& fetcher : fetchers) {
    fetcher = std::async(std::launch::async, [&] { return repository().fetch("weights"); });
  }
  for (auto& fetcher : fetchers) EXPECT_TRUE(read(fetcher.get()) == weights);
  EXPECT_THAT(ranges(), ElementsAre(""));
}

}  // namespace
}  // namespace flashmoon::hub
