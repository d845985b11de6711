#include <nlohmann/json.hpp>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <random>
#include <sstream>

#include "base/file.h"
#include "support/files.h"
#include "text/jinja/template.h"

namespace hunch::text::jinja {
namespace {

using Json = nlohmann::ordered_json;
using test::FailsWith;

std::string render(const std::string& source, const Variables& variables = {}, const RenderOptions& options = {}) {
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

Value from_json(const Json& json) {
  if (json.is_null()) return Value::none();
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_integer()) return Value::integer(json.get<int64_t>());
  if (json.is_number()) return Value::real(json.get<double>());
  if (json.is_string()) return Value::string(json.get<std::string>(), Origin::request);
  if (json.is_array()) {
    Items items;
    for (const Json& item : json) items.push_back(from_json(item));
    return Value::list(std::move(items));
  }
  Entries entries;
  for (const auto& entry : json.items()) entries.emplace_back(Value::string(entry.key()), from_json(entry.value()));
  return Value::dict(std::move(entries));
}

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
      {"{% set a = {} %}{% set a.b = 1 %}", "expected a namespace, not a dict"},
      {"{{ 1 // 0 }}", "division by zero"},
      {"{{ 2 ** 63 }}", "overflows"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "overflows"},
      {"{{ 'ab'[::0] }}", "step is zero"},
      {"{{ 'a'.split('') }}", "not empty"},
      {"{{ 1 | tojson(width=2) }}", "unexpected argument 'width'"},
      {"{{ 'a'.replace('a') }}", "needs the argument 'new'"},
  });
}

TEST(Jinja, NamesWhatItLacks) {
  expect_failures({
      {"{% include 'file' %}", "statement 'include' is not supported"},
      {"{{ 1 | wordwrap }}", "filter 'wordwrap' is not supported"},
      {"{{ 1 is escaped }}", "test 'escaped' is not supported"},
      {"{{ 'a'.zfill(3) }}", "method 'zfill' is not supported"},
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
    return "{% set s = namespace(v=" + start + ") %}{% for i in range(99) %}{% set s.v = " + next + " %}{% endfor %}";
  };
  expect_failures({
      {"{{ range(100001) }}", "more than 100000 items"},
      {"{{ 'a' * 1000 * 9999999999 }}", "longer than 32 MiB"},
      {"{% for i in range(99) %}{{ 'a' * 1000 * 1000 }}{% endfor %}", "longer than 32 MiB"},
      {"{{ [1] * 9999999999 }}", "more than 1048576 items"},
      {"{{ (',' * 1000 * 2000).split(',') }}", "more than 1048576 items"},
      {grown("'a'", "s.v + s.v"), "longer than 32 MiB"},
      {grown("1", "[s.v]"), "nests more than 64"},
      {grown("1", "[s.v, s.v]"), "larger than 128 MiB"},
      {grown("1", "s"), "namespace inside another value"},
      {"{{ ['a'] | map('map', 'upper') }}", "'map' as the filter of 'map'"},
  });
  EXPECT_EQ(render("{{ '' * 9999999999999 }}{{ range(100000) | length }}"), "100000");
}

TEST(Jinja, BoundsSteps) {
  const RenderOptions options = {.max_steps = 100'000};
  EXPECT_EQ(render("{% for a in range(1000) %}{% endfor %}", {}, options), "");
  for (const char* body : {"{% for b in range(1000) %}{% endfor %}", "{{ 'b' in text }}", "{{ text | length }}"}) {
    const std::string source = "{% for a in range(1000) %}" + std::string(body) + "{% endfor %}";
    EXPECT_THAT(
        [&] {
          render(source, {{"text", Value::string(repeat("a", 100'000))}}, options);
        },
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
  const Variables variables = {{"s", Value::string("12\\3", Origin::request)}};
  for (const char* body :
       {"{{ 'a' + s + 'b' ~ s }}", "{{ ('a' + s + 'b')[::-1][1:] }}", "{{ (' ' + s + 'a ') | trim }}",
        "{{ (s + ',a' + s).split(',') | join('-') }}", "{{ ('a' + s) | upper * 2 }}",
        "{{ ('aba' + s).replace('b', s) }}", "{{ {s: ['a' + s]} | tojson }}", "{{ [s, 'a'] }}",
        "{% set t %}a{{ s }}{% endset %}{% for c in t %}{{ c }}{% endfor %}"}) {
    const Text text = Template(body).render(variables);
    EXPECT_THAT(std::string(text.view()), testing::HasSubstr("3"));
    for (size_t i = 0; i < text.size(); ++i) {
      const bool from_request = std::string_view("123\\").find(text.view()[i]) != std::string_view::npos;
      EXPECT_EQ(text.origin(i), from_request ? Origin::request : Origin::trusted) << body << " at " << i;
    }
  }
}

TEST(Jinja, RendersRealTemplatesOrNamesWhatItLacks) {
  const auto expected = test::shared_data("chat-templates/expected.jsonl");
  if (!expected) GTEST_SKIP() << "the real chat templates are absent";
  const std::filesystem::path folder = expected->parent_path();
  const Json conversations = Json::parse(read_file(folder / "conversations.json", 1 << 20));
  std::tm now{};
  std::istringstream(conversations.at("now").get<std::string>()) >> std::get_time(&now, "%Y-%m-%dT%H:%M:%S");
  std::map<std::string, Variables> contexts;
  for (const Json& conversation : conversations.at("conversations")) {
    Variables& variables = contexts[conversation.at("name").get<std::string>()];
    for (const auto& entry : conversation.at("context").items()) variables[entry.key()] = from_json(entry.value());
  }

  int matched = 0;
  for (const Json& line : read_lines(*expected)) {
    const auto name = line.at("template").get<std::string>();
    const auto conversation = line.at("conversation").get<std::string>();
    SCOPED_TRACE(testing::Message() << name << ", " << conversation);
    const bool must_refuse = line.contains("error") && line.at("error").at("type") == "TemplateError";
    try {
      const std::string text = render(read_file(folder / name, kMaxSourceBytes), contexts.at(conversation), {now});
      EXPECT_FALSE(must_refuse);
      if (!line.contains("text")) continue;
      EXPECT_EQ(text, line.at("text").get<std::string>());
      ++matched;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::unsupported && !name.starts_with("meta-llama")) continue;
      EXPECT_FALSE(line.contains("text")) << error.what();
      if (must_refuse) {
        EXPECT_EQ(error.what(), line.at("error").at("message").get<std::string>());
      }
    }
  }
  EXPECT_GE(matched, 110);  // of 220; most of the others need macros
}

}  // namespace
}  // namespace hunch::text::jinja
