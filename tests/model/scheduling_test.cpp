// The parts of the runner that touch no device.
#include <numeric>

#include "llm/drafter.h"
#include "llm/kv_store.h"
#include "support/support.h"

namespace flashmoon::test {
namespace {

using llm::KvStore;
using testing::ElementsAre;

std::vector<Token> text(Token first, int length) {
  std::vector<Token> tokens(length);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

/// Returns how many tokens were there already.
int64_t pass_through(KvStore& store, const std::vector<Token>& tokens, const llm::Claim& claim) {
  llm::Lease lease = store.acquire(tokens).value();
  const int64_t found = lease.cached;
  store.record(lease, tokens);
  store.release(lease, claim);
  return found;
}

TEST(KvStore, GivesUpTheEndOfTheTextThatWasUsedLongestAgo) {
  KvStore store({.pages = 5});
  const llm::Claim claim = llm::new_claim();
  pass_through(store, text(1000, 128), claim);
  pass_through(store, text(2000, 128), claim);
  EXPECT_EQ(pass_through(store, text(1000, 128), claim), 127);
  pass_through(store, text(3000, 128), claim);
  EXPECT_EQ(store.shared_tokens(text(1000, 128)), 128);
  EXPECT_EQ(store.shared_tokens(text(2000, 128)), 64);
}

TEST(KvStore, CountsASharedPageOnceAndTakesNothingWhenItRefuses) {
  KvStore store({.pages = 3});
  llm::Lease first = store.acquire(text(0, 100)).value();
  store.record(first, text(0, 100));
  llm::Lease second = store.acquire(text(0, 90)).value();
  EXPECT_EQ(second.cached, 64);
  EXPECT_THAT(second.pages, ElementsAre(0, 2));
  EXPECT_FALSE(store.acquire(text(7, 1)));
  EXPECT_FALSE(store.extend(second, 129));
  store.release(first, {});
  EXPECT_TRUE(store.extend(second, 129));
  store.release(second, {});
  EXPECT_EQ(store.used_pages(), 0);
  EXPECT_EQ(store.kept_pages(), 1);
}

/// The draft's length after each token of `tokens`, on a CPU.
std::vector<int64_t> draft_lengths(const std::vector<Token>& tokens) {
  llm::Drafter drafter(Speculation::automatic);
  std::vector<int64_t> lengths;
  for (std::size_t size = 1; size <= tokens.size(); ++size) {
    drafter.follow(std::span(tokens).first(size));
    lengths.push_back(llm::choose_draft_lengths({{{&drafter, 99}}}, {0.17}, 64).front());
  }
  return lengths;
}

TEST(Drafter, BacksOffWhileItMissesAndComesBackWhenItWouldHit) {
  // What follows 1, 2 is new each time.
  std::vector<Token> tokens;
  for (Token next = 100; next < 130; ++next) tokens.insert(tokens.end(), {1, 2, next});
  const std::vector<Token> copied = tokens;
  tokens.insert(tokens.end(), copied.begin(), copied.begin() + 40);
  const std::vector<int64_t> lengths = draft_lengths(tokens);
  EXPECT_GT(lengths[4], 0);
  EXPECT_THAT(std::span(lengths).subspan(45, 45), testing::Each(0));
  EXPECT_GT(lengths.back(), 5);
}

TEST(Drafter, CopiesFromTheLongestMatchAndOnIntoItself) {
  const std::vector<Token> tokens{1, 2, 3, 4, 9, 2, 3, 5, 1, 2, 3};
  llm::Drafter drafter(Speculation::on);
  drafter.follow(tokens);
  EXPECT_THAT(drafter.draft(tokens, 10), ElementsAre(4, 9, 2, 3, 5, 1, 2, 3, 4, 9));
}

}  // namespace
}  // namespace flashmoon::test
