#include <nlohmann/json.hpp>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <random>
#include <sstream>

#include "base/file.h"
#include "support/files.h"
#include "text/chat/render.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/template.h"

namespace hunch::text::jinja {
namespace {

using Json = nlohmann::ordered_json;
using test::FailsWith;

std::string render(const std::string& source, const Dict& variables = {}, const RenderOptions& options = {}) {
  return std::string(Template(source).render(variables, options).view());
}

void expect_failures(std::initializer_list<std::pair<std::string, const char*>> cases) {
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { render(bad.first); }, FailsWith(bad.second)) << bad.first.substr(0, 200);
  }
}

std::string repeat(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

std::vector<Json> read_lines(const std::filesystem::path& path) {
  std::vector<Json> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(Json::parse(line));
  return lines;
}

Dict request(std::string_view json) { return read_json(json, Origin::request, "the test").as_dict(); }

// Each line's text is what Jinja2 3.1.6 renders with Hugging Face's settings.
std::vector<Json> language_cases() { return read_lines(test::source_path("tests/text/jinja_cases.jsonl")); }

TEST(Jinja, RendersAsJinja2Does) {
  const std::vector<Json> cases = language_cases();
  ASSERT_FALSE(cases.empty());
  for (const Json& line : cases) {
    const auto source = line.at("template").get<std::string>();
    EXPECT_EQ(render(source), line.at("text").get<std::string>()) << source;
  }
}

TEST(Jinja, HasHuggingFacesAdditions) {
  const RenderOptions options = {.now = std::tm{.tm_min = 5, .tm_hour = 9, .tm_mday = 7, .tm_mon = 2, .tm_year = 126}};
  EXPECT_EQ(render("{{ strftime_now('%d %B %Y %H:%M') }}", {}, options), "07 March 2026 09:05");
  EXPECT_EQ(render("{% generation %}a{% endgeneration %}"), "a");
  EXPECT_THAT([] { render("{{ raise_exception('No ' ~ 1) }}"); },
              testing::ThrowsMessage<Error>(testing::StrEq("No 1")));
}

TEST(Jinja, ReportsBrokenSyntaxWithItsLine) {
  expect_failures({
      {"a\n\n{{ 1 + }}", "line 3: expected an expression, not '}}'"},
      {"{% if true %}a", "expected 'endif', not the end"},
      {"{% for a in b %}{% endif %}", "expected 'endfor', not 'endif'"},
      {"{% endfor %}", "unexpected 'endfor'"},
      {"{% break %}", "outside a loop"},
      {"{% for a in b %}{% macro m() %}{% break %}{% endmacro %}{% endfor %}", "outside a loop"},
      {"{% raw %}a", "raw block is not closed"},
      {"{% call 1 %}{% endcall %}", "needs a call"},
      {"{{ 1", "tag is not closed"},
      {"{{ 'a }}", "string is not closed"},
      {"{# a", "comment is not closed"},
      {"{{ '\\u12' }}", "broken escape"},
      {"{{ a ? b }}", "unexpected character '?'"},
      {"{{ 99999999999999999999 }}", "out of range"},
  });
}

TEST(Jinja, ReportsWrongValuesWithTheirLine) {
  expect_failures({
      {"\n{{ missing.a }}", "line 2: 'missing' is undefined"},
      {"{{ 'a' + {}.content }}", "'content' is undefined"},
      {"{{ 'a' + 1 }}", "cannot apply '+' to a string and an integer"},
      {"{{ missing | tojson }}", "cannot write an undefined value as JSON"},
      {"{{ none | length }}", "none has no length"},
      {"{% for a in none %}{% endfor %}", "cannot iterate over none"},
      {"{% set a, b = [1] %}", "cannot unpack 1 values into 2 names"},
      {"{% set a = [] %}{% set a.b = 1 %}", "expected a namespace, not a list"},
      {"{{ 1 // 0 }}", "division by zero"},
      {"{{ 2 ** 63 }}", "overflows"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "overflows"},
      {"{{ 'ab'[::0] }}", "step is zero"},
      {"{{ 'a'.split('') }}", "not empty"},
      {"{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}", "the macro 'm' takes at most 1 arguments"},
      {"{% macro m(a) %}{% endmacro %}{{ m(b=2) }}", "unexpected argument 'b'"},
      {"{% for a in [1] %}{{ loop([]) }}{% endfor %}", "marked 'recursive'"},
      {"{{ [1, 'a'] | sort }}", "cannot compare"},
      {"{{ {[]: 1} }}", "a list cannot be a dict's key"},
      {"{{ [].pop() }}", "no item -1 to pop"},
      {"{{ {}.pop('k') }}", "no key 'k' to pop"},
      {"{{ (1,).append(2) }}", "expected a list, not a tuple"},
      {"{{ '%s %s' % 1 }}", "too few arguments"},
      {"{{ '{a}'.format() }}", "lacks the argument 'a'"},
      {"{{ '{' | from_json }}", "not valid JSON"},
      {"{{ 1 | tojson(width=2) }}", "unexpected argument 'width'"},
      {"{{ 'a'.replace('a') }}", "needs the argument 'new'"},
  });
}

TEST(Jinja, NamesWhatItLacks) {
  expect_failures({
      {R"({{ '\N{BULLET}' }})", "escapes by a character's name are not supported"},
      {"{% include 'file' %}", "statement 'include' is not supported"},
      {"{{ 1 | wordwrap }}", "filter 'wordwrap' is not supported"},
      {"{{ 1 is prime }}", "test 'prime' is not supported"},
      {"{{ 'a'.encode() }}", "method 'encode' is not supported"},
      {"{{ lipsum() }}", "function 'lipsum' is not supported"},
  });
}

TEST(Jinja, BoundsTheSource) {
  expect_failures({
      {repeat(" ", kMaxSourceBytes + 1), "longer than 1 MiB"},
      {repeat("{% if true %}", 10'000), "nests more than 64"},
      {"{{ " + repeat("(", 10'000) + " }}", "nests more than 64"},
      {"{{ " + repeat("not ", 10'000) + "1 }}", "nests more than 64"},
      {"{{ " + repeat("- ", 10'000) + "1 }}", "nests more than 64"},
      {"{% set " + repeat("(", 10'000) + " %}", "nests more than 64"},
      {"{{ 1" + repeat(" + 1", 10'000) + " }}", "nests more than 256"},
      {"{{ a" + repeat(".a", 10'000) + " }}", "nests more than 256"},
  });
  EXPECT_EQ(render("{{ 1" + repeat(" + 1", 250) + " }}"), "251");
}

TEST(Jinja, BoundsValues) {
  const auto grown = [](const std::string& start, const std::string& next) {
    return "{% set s = namespace(v=" + start + ") %}{% for i in range(200) %}{% set s.v = " + next + " %}{% endfor %}";
  };
  expect_failures({
      {"{{ range(100001) }}", "more than 100000 items"},
      {"{{ 'a' * 1000 * 9999999999 }}", "longer than 32 MiB"},
      {"{% for i in range(99) %}{{ 'a' * 1000 * 1000 }}{% endfor %}", "longer than 32 MiB"},
      {"{{ [1] * 9999999999 }}", "more than 1048576 items"},
      {"{{ (',' * 1000 * 2000).split(',') }}", "more than 1048576 items"},
      {grown("'a'", "s.v + s.v"), "longer than 32 MiB"},
      {grown("1", "[s.v]"), "nests more than 128"},
      {grown("[]", "s.v + ['a' * 4000000]"), "more than 512 MiB of memory"},
      {"{{ ['a'] | map(*['map'] * 1000) }}", "'map' nests more than 64"},
      {"{{ 'a'.center(9999999999) }}", "longer than 32 MiB"},
      {"{{ '%.9999f' % 1 }}", "more than 500 digits"},
      {"{{ ('[' * 100000) | from_json }}", "nested more than 64"},
  });
  EXPECT_EQ(render("{{ '' * 9999999999999 }}{{ range(100000) | length }}"), "100000");
}

TEST(Jinja, BoundsRecursion) {
  expect_failures({
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recurse too deeply"},
      {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "recurse too deeply"},
      {"{% macro m() %}{% call m() %}{{ caller }}{% endcall %}{% endmacro %}{{ m() }}", "recurse too deeply"},
      {"{% macro m() %}{% for a in [1] if m() %}{% endfor %}{% endmacro %}{{ m() }}", "recurse too deeply"},
      {"{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "recurse too deeply"},
  });
  EXPECT_EQ(render("{% macro m(n) %}{% if n %}{{ m(n - 1) }}{% endif %}.{% endmacro %}{{ m(100) | length }}"), "101");
}

TEST(Jinja, ChangesListsAndDictsThroughEveryAlias) {
  EXPECT_EQ(
      render("{% set a = [1] %}{% set b = {'a': a} %}{% do a.append(2) %}{% do b.a.extend(a) %}"
             "{% do a.insert(-1, 9) %}{{ a.pop(0) }}{% do a.remove(2) %}{{ b }}{% do a.sort(reverse=true) %}{{ a }}"),
      "1{'a': [1, 9, 2]}[9, 2, 1]");
  EXPECT_EQ(render("{% set d = {'a': 1} %}{% set e = d.copy() %}{% do d.update({'b': 2}, c=3) %}{{ d.pop('a') }}"
                   "{{ d.pop('a', 0) }}{% do d.setdefault('l', []).append(4) %}{{ d.popitem() }}{{ d }}{{ e }}"),
            "10('l', [4]){'b': 2, 'c': 3}{'a': 1}");
  EXPECT_EQ(
      render("{% set a = [1] %}{% for n in a %}{{ n }}{% if n < 3 %}{% do a.append(n + 1) %}{% endif %}{% endfor %}"),
      "123");
  EXPECT_EQ(render("{% set d = {} %}{% for n in range(50) %}{% do d.update({n: -n}) %}{% endfor %}"
                   "{{ d.pop(7) }} {{ d[8.0] }} {{ 7 in d }} {{ d | length }}"),
            "-7 -8 False 49");
}

TEST(Jinja, ChangesNeverReachTheCallersData) {
  const Dict variables = request(R"({"a": [{"k": [1]}]})");
  const std::string source = "{% do a[0].k.append(2) %}{{ a.pop() }}{{ a }}";
  EXPECT_EQ(render(source, variables), "{'k': [1, 2]}[]");
  EXPECT_EQ(render("{{ a }}", variables), "[{'k': [1]}]");
}

TEST(Jinja, CyclesAreErrorsOnlyWhenWalked) {
  const std::string cycles =
      "{% set a, b, s = [], [], namespace() %}{% do a.append(a) %}{% do b.append(b) %}{% set s.s = [s] %}";
  EXPECT_EQ(render(cycles + "{{ a[0][0] | length }}{{ a == a }}{{ s.s[0] is sameas s }}"), "1TrueTrue");
  for (const char* walk : {"{{ a }}", "{{ s }}", "{{ a | tojson }}", "{{ a == b }}", "{{ a < b }}"}) {
    EXPECT_THAT([&] { render(cycles + walk); }, FailsWith("contains itself")) << walk;
  }
}

TEST(Jinja, FreesALongChainWithoutRecursing) {
  EXPECT_EQ(render("{% set head = [] %}{% set s = namespace(tail=head) %}{% for i in range(100000) %}"
                   "{% do s.tail.append([]) %}{% set s.tail = s.tail[0] %}{% endfor %}{{ head | length }}"),
            "1");
}

TEST(Jinja, AllowsWhatTemplatesForOtherEnginesDo) {
  EXPECT_EQ(render("{% set d = {'a': 1} %}{% set d.b = 2 %}{{ d }}"), "{'a': 1, 'b': 2}");
  EXPECT_EQ(render("{{ [0, 1] | select | tojson }}{{ {'a': 1}.keys() | tojson }}"), R"([1]["a"])");
}

TEST(Jinja, ReadsJsonInOrder) {
  EXPECT_EQ(render(R"({{ '{"z": [1, 2.0, null], "a": true}' | from_json }})"), "{'z': [1, 2.0, None], 'a': True}");
}

TEST(Jinja, HasRoomForAConversationThatIsScannedQuadratically) {
  const Dict variables = request("{\"messages\": [" + repeat(R"({"role": "user"},)", 1999) + "{}]}");
  EXPECT_EQ(render("{% for m in messages %}{% for earlier in messages[:loop.index0] %}"
                   "{% if earlier.role == 'tool' %}x{% endif %}{% endfor %}{% endfor %}.",
                   variables),
            ".");
}

TEST(Jinja, GrowsAStringInANamespaceInLinearTime) {
  const std::string source =
      "{% set s = namespace(out='<') %}{% set before = s.out %}{% for i in range(20000) %}"
      "{% set s.out = s.out ~ text + '.' %}{% endfor %}{{ before }}{{ s.out[-3:] }}{{ s.out | length }}";
  EXPECT_EQ(render(source, request("{\"text\": \"" + repeat("a", 99) + "\"}"), {.max_steps = 5'000'000}),
            "<aa.2000001");
}

TEST(Jinja, BoundsSteps) {
  const RenderOptions options = {.max_steps = 100'000};
  EXPECT_EQ(render("{% for a in range(1000) %}{% endfor %}", {}, options), "");
  for (const char* body : {"{% for b in range(1000) %}{% endfor %}", "{{ 'b' in text }}", "{{ text | length }}"}) {
    const std::string source = "{% for a in range(1000) %}" + std::string(body) + "{% endfor %}";
    EXPECT_THAT([&] { render(source, request("{\"text\": \"" + repeat("a", 100'000) + "\"}"), options); },
                FailsWith("more than 100000 steps"));
  }
}

TEST(Jinja, DamagedTemplatesRenderOrThrowAnError) {
  std::mt19937 random(3);
  int rendered = 0;
  int refused = 0;
  for (const Json& line : language_cases()) {
    for (int trial = 0; trial < 40; ++trial) {
      auto source = line.at("template").get<std::string>();
      const size_t at = random() % source.size();
      const std::string part = source.substr(random() % source.size(), 3);
      source.replace(at, random() % 4, part);
      try {
        render(source);
        ++rendered;
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(rendered, 100);
  EXPECT_GT(refused, 100);
}

TEST(Jinja, OriginsSurviveStringOperations) {
  // The request's text is all digits and backslashes, and the template's has none.
  const Dict variables = request(R"({"s": "12\\3", "json": "{\"1\": [\"23\"]}"})");
  for (const char* body :
       {"{{ 'a' + s + 'b' ~ s }}",
        "{{ ('a' + s + 'b')[::-1][1:] }}",
        "{{ (' ' + s + 'a ') | trim }}",
        "{{ (s + ',a' + s).split(',') | join('-') }}",
        "{{ ('a' + s) | upper * 2 }}",
        "{{ ('aba' + s).replace('b', s) }}",
        "{{ {s: ['a' + s]} | tojson }}",
        "{{ [s, 'a'] }}",
        "{% macro m(a) %}a{{ a }}{{ kwargs }}{{ caller() }}{% endmacro %}{% call m(s, **{s: s}) %}{{ s }}{% endcall %}",
        "{% filter title | center(12) %}a {{ s }}{% endfilter %}",
        "{{ ('a\\n' + s) | indent(s) | truncate(12, true, leeway=0) }}",
        "{{ 'a%6s%r' % (s, s) }}{{ (s + '%s') | format('a') }}",
        "{{ ('{:>6}{!r}' + s).format(s, s) }}",
        "{{ ('<' | safe) + s }}{{ (s + '<') | e }}",
        "{{ json | from_json }}",
        "{{ ('a' + s).partition('2') }}{{ s.rsplit('2') }}",
        "{{ [s, 'a', s] | unique | sort | reverse | list }}{{ {s: 'a'} | dictsort }}",
        "{{ namespace({s: s}) }}",
        "{% set n = namespace(v='a') %}{% for i in 'ab' %}{% set n.v = n.v ~ s + i %}{% endfor %}{{ n.v }}",
        "{% set a = [] %}{% do a.append(s) %}{{ a.pop().ljust(6, 'a').swapcase().splitlines() }}",
        "{% set t %}a{{ s }}{% endset %}{% for c in t %}{{ c }}{% endfor %}"}) {
    const Text text = Template(body).render(variables);
    EXPECT_THAT(std::string(text.view()), testing::HasSubstr("3"));
    for (size_t i = 0; i < text.size(); ++i) {
      const bool from_request = std::string_view("123\\").find(text.view()[i]) != std::string_view::npos;
      EXPECT_EQ(text.origin(i), from_request ? Origin::request : Origin::trusted) << body << " at " << i;
    }
  }
}

TEST(Jinja, WhatReplacesACharacterTakesItsOrigin) {
  const Dict variables = request(R"({"s": "ß<\né"})");
  for (const char* body : {"{{ s | upper }}", "{{ s | e }}", "{{ s | indent(0) }}", "{{ (s | tojson(true))[1:-1] }}"}) {
    const Text text = Template(body).render(variables);
    EXPECT_GE(text.size(), 6);
    for (size_t i = 0; i < text.size(); ++i) EXPECT_EQ(text.origin(i), Origin::request) << body << " at " << i;
  }
}

TEST(Jinja, RendersRealTemplatesAsJinja2Does) {
  const auto expected = test::shared_data("chat-templates/expected.jsonl");
  if (!expected) GTEST_SKIP() << "the real chat templates are absent";
  const std::filesystem::path folder = expected->parent_path();
  const Json conversations = Json::parse(read_file(folder / "conversations.json", 1 << 20));
  std::tm now{};
  std::istringstream(conversations.at("now").get<std::string>()) >> std::get_time(&now, "%Y-%m-%dT%H:%M:%S");
  std::map<std::string, std::string> contexts;
  for (const Json& conversation : conversations.at("conversations")) {
    contexts[conversation.at("name").get<std::string>()] = conversation.at("context").dump();
  }

  int matched = 0;
  for (const Json& line : read_lines(*expected)) {
    const auto name = line.at("template").get<std::string>();
    const auto conversation = line.at("conversation").get<std::string>();
    SCOPED_TRACE(testing::Message() << name << ", " << conversation);
    const std::string error_type = line.contains("error") ? line.at("error").at("type").get<std::string>() : "";
    try {
      const std::string text =
          render_template(read_file(folder / name, kMaxSourceBytes), contexts.at(conversation), nullptr, now);
      EXPECT_NE(error_type, "TemplateError");
      if (!error_type.empty()) continue;
      EXPECT_EQ(text, line.at("text").get<std::string>());
      ++matched;
    } catch (const Error& error) {
      // Python's sandbox forbids the mutation that this engine allows.
      EXPECT_THAT(error_type, testing::Not(testing::AnyOf("", "SecurityError"))) << error.what();
      if (error_type == "TemplateError") {
        EXPECT_EQ(error.what(), line.at("error").at("message").get<std::string>());
      }
    }
  }
  EXPECT_EQ(matched, 220);
}

}  // namespace
}  // namespace hunch::text::jinja
