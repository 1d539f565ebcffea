// Where the template comes from, and what is refused: bad files, unsupported Jinja and excess.
#include <gmock/gmock.h>

#include "flashmoon/error.h"
#include "text/template/chat_template.h"

namespace flashmoon::text {
namespace {

using File = std::optional<std::string>;
using testing::HasSubstr;

std::string render(const File& config, const File& jinja, const std::string& content = "Hi") {
  return ChatTemplate(config, jinja).render(std::vector<ChatMessage>{{"user", content}});
}

std::string refusal(const File& config, const File& jinja) {
  try {
    return "rendered " + std::to_string(render(config, jinja).size()) + " bytes";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string repeat(std::string_view text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

struct Case {
  std::string source, reason;
};

TEST(Files, TheJinjaFileWins) {
  const std::string config = R"({"chat_template": "config", "bos_token": "<s>"})";
  EXPECT_EQ(render(config, {}), "config");
  EXPECT_EQ(render(config, "{{ bos_token }}file"), "<s>file");
}

TEST(Files, NamedTemplatesAndTokenObjects) {
  EXPECT_EQ(render(R"({"bos_token": {"content": "<s>"}, "eos_token": null, "add_bos_token": true,
    "chat_template": [{"name": "tool_use", "template": "{% raw %}"}, {"name": "default",
      "template": "{{ bos_token }}{{ eos_token }}{{ add_bos_token }}"}]})",
                   {}),
            "<s>");
}

TEST(Files, ByteOrderMarksAreDropped) {
  EXPECT_EQ(render("\xEF\xBB\xBF{}\r\n", "\xEF\xBB\xBF{{ 1 }}\r\n2\r\n"), "1\n2");
}

TEST(Files, BadOnesAreNamed) {
  EXPECT_THAT(refusal({}, {}), HasSubstr("no chat template"));
  EXPECT_THAT(refusal({}, ""), HasSubstr("empty"));
  EXPECT_THAT(refusal({}, "caf\xE9"),
              HasSubstr("chat_template.jinja is not valid UTF-8 at byte 3"));
  for (const auto& [config, reason] : std::vector<Case>{
           {"{}", "no chat template"},
           {"{", "tokenizer_config.json is not valid JSON"},
           {"[]", "not a JSON object"},
           {R"({"chat_template": 1})", "not a string"},
           {R"({"chat_template": [1, {"name": "rag"}]})", "named 'default'"},
           {R"({"chat_template": [{"name": "default", "template": 1}]})", "not a string"}}) {
    EXPECT_THAT(refusal(config, {}), HasSubstr(reason)) << config;
  }
}

TEST(Messages, AreDataWhateverTheirBytes) {
  const std::string content("\x80{{ 1 }}\r\n\0\xFF\xE4", 13);
  EXPECT_EQ(render({}, "{{ (messages[0].content|trim)[0:] }}", content), content);
}

TEST(Messages, ChangeCaseOnlyIfTheyAreUtf8) {
  EXPECT_THROW(render({}, "{{ messages[0].content|upper }}", "caf\xE9"), Error);
}

TEST(Messages, CannotBeNone) { EXPECT_THROW(ChatTemplate({}, "a").render({}), Error); }

TEST(ThinkingSwitch, IsAReadOfTheVariable) {
  EXPECT_TRUE(
      ChatTemplate({}, "{% if a %}{{ enable_thinking|d }}{% endif %}").has_thinking_switch());
  EXPECT_FALSE(ChatTemplate({}, "enable_thinking{{ a.enable_thinking }}{# enable_thinking #}")
                   .has_thinking_switch());
}

TEST(Refusals, NameTheConstructAndItsLine) {
  for (const auto& [source, reason] : std::vector<Case>{
           {"{% include 'a' %}", "'include'"},
           {"{% raw %}a{% endraw %}", "'raw'"},
           {"{% call m() %}{% endcall %}", "'call'"},
           {"{% for a in [] recursive %}{% endfor %}", "'recursive'"},
           {"{% for a in [] %}{% macro m() %}{% endmacro %}{% endfor %}", "'macro'"},
           {"{% for a in [1] %}{{ loop.depth }}{% endfor %}", "'loop.depth'"},
           {"{% set n = namespace() %}{% for a in [1] if n.a %}{% endfor %}", "loop's filter"},
           {"{% set n = namespace() %}{% set n.a = n %}", "namespace inside"},
           {"{% set a = [1]|select %}{{ a|list|length }}{{ a|first }}", "iterator twice"},
           {"{{ 1e999 }}", "1e999"},
           {"{{ 3000000000 }}", "3000000000"},
           {"{{ 2 ** 99 }}", "past the limit"},
           {"{{ 1e300 * 1e300 }}", "not finite"},
           {"{{ '-Inf'|float }}", "not finite"},
           {"{{ '٣'|int }}", "beyond ASCII"},
           {"{{ '%x' % 1 }}", "'x'"},
           {"{{ '{:>3}'.format(1) }}", "'>3'"},
           {"{{ '{0.a}'.format(1) }}", "'{0.a}'"},
           {"{{ 'ǆ'|capitalize }}", "title case"},
           {"{{ ['a']|map('map', 'upper') }}", "'map' of 'map'"},
           {"{{ []|sort(attribute='a,b') }}", "'a,b'"},
           {"{{ 'a'|wordwrap }}", "'wordwrap'"},
           {"{{ 'a' is escaped }}", "'escaped'"},
           {"{{ 'a'.center(2) }}", "'center'"},
           {"{{ 'a'.startswith('a', 1) }}", "'startswith' with 2 arguments"},
           {"{{ 1|int(base=2) }}", "'base'"},
           {"{{ lipsum() }}", "'lipsum'"},
           {"{{ messages|select }}", "printing an iterator"},
           {"{{ messages[0].items }}", "'items'"},
           {"{{ 'é'.isalpha() }}", "beyond ASCII"},
           {"{{ strftime_now('%c') }}", "'%c'"},
           {R"({{ '\N{DASH}' }})", R"('\N')"},
           {R"({{ '\ud800' }})", R"('\ud800')"},
           {"{{ nobody.name }}", "'nobody'"},
           {"{{ raise_exception('Roles must alternate') }}", "Roles must alternate"},
           {R"({{ raise_exception('\x1b[2J') }})", R"(\x1b[2J)"},
           {"{% if a %}", "expected 'endif'"},
           {"{{ a", "never closed"},
           {"{{ 'a }}", "never closed"},
           {"{# a", "never closed"}}) {
    EXPECT_THAT(refusal({}, "{# one #}\r\n{{ 'two' -}}\n" + source),
                testing::AllOf(HasSubstr("line 3:"), HasSubstr(reason)))
        << source;
  }
}

TEST(Refusals, EveryPrefixOfATemplateRendersOrIsAnError) {
  const std::string source =
      R"({%- macro m(a, b=-1) +%}{{ {'k': (a,)}.k[0][::b] ~ "\x41é" if a is not in [1] }})"
      "{% endmacro %}{#- c -#}{% for k, v in messages[0]|items if k %}{{ m(v) }}{% endfor %}";
  for (std::size_t size = 0; size < source.size(); ++size) {
    EXPECT_NO_THROW(refusal({}, source.substr(0, size))) << size;
  }
  EXPECT_EQ(render({}, source), "resuAéiHAé");
}

TEST(Limits, OnTheSource) {
  for (const auto& [source, reason] :
       std::vector<Case>{{repeat("a", 131'073), "limit is 131072"},
                         {"{{ " + repeat("(", 5000) + " }}", "nests deeper"},
                         {"{{ " + repeat("not ", 5000) + "a }}", "nests deeper"},
                         {"{{ " + repeat("-", 5000) + "1 }}", "nests deeper"},
                         {"{{ " + repeat("a if b else ", 5000) + "c }}", "nests deeper"},
                         {repeat("{% if 1 %}", 5000), "nests deeper"},
                         {"{{ 1" + repeat("+1", 5000) + " }}", "chain more"},
                         {"{{ a" + repeat("|d", 5000) + " }}", "chain more"}}) {
    EXPECT_THAT(refusal({}, source), HasSubstr(reason)) << source.substr(0, 40);
  }
}

TEST(Limits, OnRendering) {
  const auto iterated = [](const std::string& start, const std::string& next, int times) {
    return "{% set n = namespace(v=" + start + ") %}{% for i in range(" + std::to_string(times) +
           ") %}{% set n.v = " + next + " %}{% endfor %}";
  };
  const std::string big = "{% set s = 'a' * 1000 * 500 %}";
  for (const auto& [source, reason] : std::vector<Case>{
           {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nest deeper"},
           {iterated("[]", "[n.v]", 1000), "nest deeper"},
           {iterated("2", "n.v * n.v", 9), "past the limit"},
           {iterated("'a'", "n.v + n.v", 99), "steps"},
           {iterated("[1]", "n.v + n.v", 99), "steps"},
           {iterated("[]", "[n.v, n.v]", 30) + "{{ n.v == n.v }}", "steps"},
           {iterated("[]", "[n.v, n.v]", 30) + "{{ n.v|tojson }}", "steps"},
           {"{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
            "steps"},
           {"{{ range(999999999)|length }}", "steps"},
           {"{{ '' * 999999999 }}", "steps"},
           {"{{ [1]|tojson(indent=999999999) }}", "steps"},
           {"{{ [1] * 999999999 }}", "steps"},
           {"{{ '1'.zfill(999999999) }}", "steps"},
           {"{{ '%999999999d' % 1 }}", "steps"},
           {"{{ range(9999)|unique|first }}", "steps"},
           {"{{ ([0.1] * 9999)|join }}", "steps"},
           {"{{ ([[1]] * 9999)|sum(start=[]) }}", "steps"},
           {big + "{{ ([s] * 999)|sort(case_sensitive=true) }}", "steps"},
           {big + "{{ ([s] * 999)|map('upper') }}", "steps"},
           {big + "{{ ([s] * 999)|map('int') }}", "steps"},
           {big + "{{ ('{0}' * 999).format(s) }}", "steps"},
           {big + "{{ ('a\\n' * 999)|indent(s) }}", "steps"},
           {big + "{{ s.title() }}", "steps"},
           {big + "{{ s.replace('a', s) }}", "steps"},
           {big + "{{ range(9999)|join(s) }}", "steps"},
           {big + "{% for a in range(999) %}{{ []|join(s) }}{% endfor %}", "steps"},
           {big + "{{ s[250000:] + 'b' in s }}", "steps"},
           {big + "{% for a in range(9999) %}{{ s }}{% endfor %}", "steps"}}) {
    EXPECT_THAT(refusal({}, source), HasSubstr(reason)) << source;
  }
}

}  // namespace
}  // namespace flashmoon::text
