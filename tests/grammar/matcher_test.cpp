#include <random>

#include "grammar/bytes.h"
#include "support/support.h"

namespace flashmoon::grammar::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

Matcher matcher_of(std::string_view lark) { return {byte_vocabulary(), lark}; }

TEST(Matcher, AllowsEverySpellingOfWhatComesNext) {
  Matcher matcher = matcher_of(R"(start: "abc" | "x")");
  EXPECT_THAT(allowed_after(matcher, {}), ElementsAre('a', 'x', kAb));
  EXPECT_THAT(allowed_after(matcher, {kAb}), ElementsAre('c'));
  EXPECT_THAT(allowed_after(matcher, {'a'}), ElementsAre('b'));
}

TEST(Matcher, OnlyClearsBits) {
  std::vector<std::uint32_t> mask(kTokens / 32 + 1);
  mask['a' / 32] = 1U << 'a' % 32 | 1U << 'b' % 32;
  matcher_of(R"(start: "a" | "x")")({}, mask);
  EXPECT_THAT(mask, ElementsAre(0, 0, 0, 1U << 'a' % 32, 0, 0, 0, 0, 0));
}

TEST(Matcher, AllowsEachEndTokenWhereItMayEnd) {
  Matcher matcher = matcher_of(R"(start: "x" "y"?)");
  EXPECT_THAT(allowed_after(matcher, {}), ElementsAre('x'));
  EXPECT_THAT(allowed_after(matcher, {'x'}), ElementsAre('y', kEnd, kOtherEnd));
  EXPECT_THAT(allowed_after(matcher, {'x', 'y'}), ElementsAre(kEnd, kOtherEnd));
}

TEST(Matcher, TakesAControlTokenOnlyByItsId) {
  Matcher spelt = matcher_of(R"(start: "<think>" | "<end>")");
  EXPECT_THAT(allowed_after(spelt, {}), ElementsAre('<'));
  Matcher any = matcher_of(R"(start: /(.|\n)+/)");
  EXPECT_THAT(allowed_after(any, {}), Not(Contains(testing::AnyOf(0xFF, testing::Ge(kThink)))));
  Matcher named = matcher_of(R"(start: "x"? <[257]> "y")");
  EXPECT_THAT(allowed_after(named, {}), ElementsAre('x', kThink));
  EXPECT_THAT(allowed_after(named, {'x', kThink}), ElementsAre('y'));
  EXPECT_THAT(allowed_after(named, {'x'}), ElementsAre(kThink));
}

TEST(Matcher, NeverAllowsAnIdWithoutBytes) {
  Matcher matcher = matcher_of("start: <[256-257,260-261]>");
  EXPECT_THAT(allowed_after(matcher, {}), ElementsAre(kAb, kThink));
}

TEST(Matcher, ComesBackFromBadDraftsAndFromBeyondTheEnd) {
  Matcher matcher = matcher_of(R"(start: "xy")");
  for (const std::vector<Token>& beyond : std::vector<std::vector<Token>>{{'x', 'z', 'y'},
                                                                          {'x', 'y', kEnd, 'x'},
                                                                          {'x', kEnd},
                                                                          {kThink},
                                                                          {kUnspelt},
                                                                          {'x', 9999},
                                                                          {-1}}) {
    allowed_after(matcher, beyond);
    EXPECT_THAT(allowed_after(matcher, {'x', 'y'}), ElementsAre(kEnd, kOtherEnd));
    EXPECT_THAT(allowed_after(matcher, {'x'}), ElementsAre('y'));
  }
}

TEST(Matcher, AfterAnyRollbackAgreesWithAFreshOne) {
  const Matcher fresh = matcher_of(R"(
    start: (/[a-c]{0,3}/ <[257]>)? value
    value: %json {"type": "array", "items": {"anyOf": [{"enum": ["ab", "abc", 1, 12]}, {"$ref": "#"}]}})");
  Matcher used = fresh;
  std::mt19937 random(1);
  std::vector<Token> reply;
  for (int step = 0; step < 2000; ++step) {
    Matcher other = fresh;
    std::vector<Token> allowed = allowed_after(used, reply);
    ASSERT_EQ(allowed, allowed_after(other, reply)) << testing::PrintToString(reply);
    const Token token = allowed[random() % allowed.size()];
    if (token >= kEnd || random() % 6 == 0)
      reply.resize(random() % (reply.size() + 1));
    else
      reply.push_back(token);
  }
}

TEST(Matcher, ACopyGoesItsOwnWay) {
  Matcher first = matcher_of(R"(start: "x" ("12" | "34"))");
  allowed_after(first, {'x'});
  Matcher second = first;
  EXPECT_THAT(allowed_after(first, {'x', '1'}), ElementsAre('2'));
  EXPECT_THAT(allowed_after(second, {'x', '3'}), ElementsAre('4'));
}

TEST(Matcher, RefusesInOneLineAndPrintsNothing) {
  testing::internal::CaptureStderr();
  EXPECT_ERROR(matcher_of("start: missing"), "missing");
  EXPECT_ERROR(matcher_of("start: /(?=a)/"), "look-around");
  EXPECT_ERROR(matcher_of("start: start"), "no token can continue");
  EXPECT_ERROR(matcher_of("start: \xFF"), "utf-8");
  // This panics, in the middle of a character.
  std::string accents;
  for (int count = 0; count < 80; ++count) accents += "é";
  EXPECT_THAT([&] { matcher_of(R"(start: %json {"minimum": ")" + accents + "\"}"); },
              testing::ThrowsMessage<Error>(Not(testing::HasSubstr("\n"))));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Matcher, PastItsLimitsFailsAndNeverSetsAReplyFree) {
  std::string choices = "\"\"";
  for (int index = 0; index < 6000; ++index) choices += concat(R"( | "y" ")", index, '"');
  Matcher matcher = matcher_of(concat(R"(start: "x" rest)", "\nrest: ", choices));
  Matcher copy = matcher;
  EXPECT_ERROR(allowed_after(matcher, {'x', 'y'}), "too many alternatives");
  EXPECT_THROW(allowed_after(matcher, {'x', 'y'}), Error);
  EXPECT_THAT(allowed_after(copy, {}), ElementsAre('x'));
}

TEST(Matcher, FailsWhereNoTokenCanGoOn) {
  Matcher matcher = matcher_of(R"(start: "x" <[260]>)");
  EXPECT_ERROR(allowed_after(matcher, {'x'}), "cannot be followed after 1 tokens: no token can");
}

}  // namespace
}  // namespace flashmoon::grammar::test
