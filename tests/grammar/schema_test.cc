#include <fmt/core.h>

#include "grammar/walks.h"

namespace hunch::grammar {
namespace {

using testing::HasSubstr;

// The tables write ' for ".
std::string json(std::string text) {
  std::replace(text.begin(), text.end(), '\'', '"');
  return text;
}

struct Case {
  const char* schema;
  std::vector<const char*> matching, others;
};

void check(const std::vector<Case>& cases, const JsonStyle& style = {}, const std::string& quote = "") {
  for (const auto& [schema, matching, others] : cases) {
    SCOPED_TRACE(schema);
    const Grammar grammar = Grammar::from_json_schema(json(schema), style);
    for (const char* text : matching) EXPECT_TRUE(grammar.matches(json(fmt::format("{0}{1}{0}", quote, text)))) << text;
    for (const char* text : others) EXPECT_FALSE(grammar.matches(json(fmt::format("{0}{1}{0}", quote, text)))) << text;
  }
}

TEST(Schema, EnforcesTypesAndValues) {
  check({
      {"true",
       {"null", "-0.5e+10", "'a'", "[1, [true]]", "{'a':{}}"},
       {"", " 1", "01", "1.", "[1,]", "{a:1}", "1e999"}},
      {"{'type': ['integer', 'null'], 'title': 'x', 'default': 'y', 'x-kind': 1, 'format': 'int32'}",
       {"-12", "null"},
       {"1.5", "'a'", "111111111111111111111"}},
      {"{'type': 'string'}", {R"('é\n\/\u00e9\ud83d\ude00')"}, {"'\n'", R"('\x')", R"('\ud83d')", R"('\ude00')"}},
      {"{'enum': ['a\\n', 1.5, null, {'k': [1, 2]}]}", {"'a\\n'", "1.5", "null", "{'k': [1,2]}"}, {"'a'", "{}"}},
      {"{'type': 'string', 'enum': ['é', 'ab', 3], 'maxLength': 1}", {"'é'"}, {"'ab'", "3"}},
      {"{'enum': [{'a': 1}, {'a': 'x'}, {}], 'required': ['a'], 'properties': {'a': {'type': 'number'}}}",
       {"{'a':1}"},
       {"{'a':'x'}", "{}"}},
      {"{'const': 2, 'enum': [1, 2]}", {"2"}, {"1"}},
      {"{'minLength': 2, 'maxLength': 3}", {"'é😀'", R"('\n\ud83d\ude00a')"}, {"'😀'", "'abcd'"}},
      {"{'maxLength': 2147483647}", {"'abc'"}, {"1"}},
  });
}

TEST(Schema, TakesLongListsOfValues) {
  std::string values = "''", branches = "{'const': ''}";
  for (int i = 0; i < 30'000; ++i) values += fmt::format(",'{:x}'", i);
  for (int i = 0; i < 1000; ++i) branches += fmt::format(", {{'const': '{:x}', 'title': ''}}", i);
  for (const std::string& schema : {"{'enum': [" + values + "]}", "{'oneOf': [" + branches + "]}"}) {
    const Grammar grammar = Grammar::from_json_schema(json(schema));
    expect_language(grammar, {R"("")", R"("3")", R"("3e")", R"("3e7")"}, {R"("03")", R"("ffff")"});
    EXPECT_THAT(allowed_tokens(*test_index().start(grammar)->after('"')), testing::Contains('f'));
  }
}

TEST(Schema, BoundsWhitespace) {
  const Grammar grammar = Grammar::from_json_schema(R"({"type": "object"})");
  expect_language(grammar, {"{\n  \"a\": [\n\t\t1,\n\t\t2\n  ],\n  \"b\": { }\n}", "{\n" + repeated(" ", 64) + "}"},
                  {"[]", "{  }", "{\n\n}", "{\n" + repeated(" ", 65) + "}", "{} "});
}

TEST(Schema, EnforcesObjectsAndArrays) {
  check({
      {"{'properties': {'z': {}, 'b': {'type': 'null'}, 'c': {}, 'd': false}, 'required': ['b']}",
       {"{'b':null}", "{'z':1, 'b':null, 'c':2}"},
       {"{}", "{'z':1}", "{'b':1}", "{'b':null,'z':1}", "{'b':null,'b':null}", "{'b':null,'x':1}", "{'b':null,'d':1}"}},
      {"{'type': 'object', 'properties': {}}", {"{}"}, {"{'a':1}"}},
      {"{'properties': {'ab': {'type': 'null'}}, 'additionalProperties': {'type': 'integer'}}",
       {"{'ab':null,'a':1,'abc':2,'':3}", "{'b':1}"},
       {"{'ab':1}", R"({'a\u0062':1})", "{'b':null}"}},
      {"{'required': ['a'], 'additionalProperties': {'type': 'null'}}", {"{'a':null,'b':null}"}, {"{'a':1}", "{}"}},
      {"{'propertyNames': {'pattern': '^x'}, 'minProperties': 1, 'maxProperties': 2}",
       {"{'x':1}", "{'xa':1,'xb':2}"},
       {"{}", "{'a':1}", "{'x':1,'xa':1,'xb':2}"}},
      {"{'items': {'type': 'integer'}, 'minItems': 2, 'maxItems': 3, 'uniqueItems': false}",
       {"[1,2]", "[1, 2, 3]"},
       {"[]", "[1]", "[1,2,3,4]", "[1,null]"}},
      {"{'prefixItems': [{'const': 1}, {'const': 2}], 'items': {'const': 3}, 'minItems': 1}",
       {"[1]", "[1,2,3,3]"},
       {"[]", "[1,3]", "[1,2,2]"}},
      {"{'items': [{'const': 1}, {'const': 2}], 'additionalItems': false}", {"[]", "[1,2]"}, {"[1,2,3]"}},
      {"{'prefixItems': [{}, {}], 'maxItems': 1}", {"[1]"}, {"[1,2]"}},
      {"{'maxItems': 0}", {"[]"}, {"[1]"}},
  });
}

TEST(Schema, CountsPropertiesAndMatchesTheirNames) {
  check({
      {"{'properties': {'a': {}, 'b': {}, 'c': {}, 'd': {}}, 'required': ['d'], 'minProperties': 2, 'maxProperties': "
       "3}",
       {"{'a':1,'d':1}", "{'b':1,'c':1,'d':1}"},
       {"{'d':1}", "{'a':1,'b':1}", "{'a':1,'b':1,'c':1,'d':1}"}},
      {"{'properties': {'a': {}}, 'additionalProperties': true, 'minProperties': 2, 'maxProperties': 2}",
       {"{'a':1,'b':1}", "{'b':{'b':1},'c':1}"},
       {"{'a':1}", "{'b':1,'b':2}", "{'a':1,'b':1,'c':1}"}},
      {"{'minProperties': 2}", {"{'a':1,'b':1}"}, {"{'a':1}", R"({'a':1,'\u0061':2})"}},
      {"{'patternProperties': {'^a': {'type': 'integer'}}, 'propertyNames': {'maxLength': 2}}",
       {"{}", "{'a':1,'ab':2}"},
       {"{'a':null}", "{'abc':1}", "{'b':1}"}},
      {"{'properties': {'ab': {'maximum': 5}}, 'patternProperties': {'^a': {'minimum': 1}, 'z$': {'maximum': 2}},"
       " 'additionalProperties': {'type': 'null'}}",
       {"{'ab':5,'az':2,'a':3,'z':0,'b':null}"},
       {"{'ab':0}", "{'az':3}", "{'az':0}", "{'b':1}"}},
      {"{'allOf': [{'patternProperties': {'^a': {'type': 'null'}}}, {'properties': {'ab': {}}}]}",
       {"{'ab':null}"},
       {"{'ab':1}"}},
  });
}

TEST(Schema, EnforcesUniqueItemsByValue) {
  check({
      {"{'uniqueItems': true}",
       {"[]", "['a', 'ab', 'a,', '1', 1, 10, 1.01, true, null]", "[[1,1], [1], [[1]]]", "[[1,2],[2,1]]",
        "[{'a':1,'b':2},{'a':2,'b':1}]", R"(['a b', 'ab', '\'', '\\'])"},
       {"['a','b','a']", R"(['é😀/\n','\u00e9\ud83d\ude00\/\u000a'])", "[1, 1.0]", "[100, 1e2]", "[0, -0.0]",
        "[[1, 2],[1,2]]", "[{'a':1,'b':[2]},{'b':[2],'a':1}]", "[{'a':1},{'a':2,'a':1}]", "[{},{ }]"}},
      {"{'items': {'items': {'type': 'integer'}, 'uniqueItems': true}}", {"[[1,2],[1,2]]"}, {"[[1],[2,2]]"}},
      {"{'items': {'uniqueItems': true}, 'uniqueItems': true}", {"[[1,2],[2,1]]"}, {"[[1],[1]]", "[[1],[2,2]]"}},
      {"{'properties': {'a': {'uniqueItems': true}, 'b': {}}}", {"{'a':[1],'b':[1,1]}"}, {"{'a':[1,1]}"}},
      {"{'enum': [[1, 1], [1, 2]], 'uniqueItems': true}", {"[1,2]"}, {"[1,1]"}},
  });
  check({{"{'uniqueItems': true}", {"[<q>a,b<q>,<q>a<q>,<q>a <q>,{k1:1}]"}, {"[<q>]<q>,<q>]<q>]", "[{a:1},{a:1.0}]"}}},
        {"<q>"});
}

TEST(Schema, NoTokenLeadsToACertainRepeat) {
  const auto after = [](const char* schema, const char* text) {
    return after_text(test_index().start(Grammar::from_json_schema(json(schema))), json(text));
  };
  const char* colours = "{'items': {'enum': ['red', 'rose', 'blue']}, 'uniqueItems': true}";
  EXPECT_THAT(allowed_tokens(*after(colours, "['blue','")), testing::ElementsAre('r'));
  EXPECT_THAT(allowed_tokens(*after(colours, "['red','r")), testing::ElementsAre('o'));
  EXPECT_TRUE(after(colours, "['red','rose',"));
  EXPECT_FALSE(after(colours, "['red','rose','blue',"));
  const char* digits = "{'items': {'type': 'integer', 'minimum': 1, 'maximum': 10}, 'uniqueItems': true}";
  EXPECT_THAT(allowed_tokens(*after(digits, "[1,1")), testing::ElementsAre('0'));
  EXPECT_FALSE(after(digits, "[10,1,1"));

  const char* too_few = "{'items': {'type': 'boolean'}, 'uniqueItems': true, 'minItems': 3}";
  EXPECT_THAT(error_of([&] { allowed_tokens(*after(too_few, "[true,false")); }), HasSubstr("more distinct items"));
}

TEST(Schema, MasksOfSetsAgreeWithSingleTokens) {
  std::mt19937 random(5);
  const char* two_flags =
      "{'minProperties': 2, 'propertyNames': {'enum': ['a', 'b']}, 'additionalProperties': {'type': 'boolean'}, "
      "'maxProperties': 2}";
  for (const char* items :
       {"{'enum': ['ab', 'aab', 'é', 12, true]}", "{'pattern': '^[ab]{1,2}$'}",
        "{'items': {'type': 'boolean'}, 'uniqueItems': true}", "{'minimum': 1, 'maximum': 1}", two_flags}) {
    SCOPED_TRACE(items);
    const Grammar grammar = Grammar::from_json_schema(json(fmt::format("{{'items': {}, 'uniqueItems': true}}", items)));
    for (int walk = 0; walk < 6; ++walk) {
      random_reply(test_index().start(grammar), random, [](const Constraint& place) {
        std::vector<Token> one_by_one;
        for (Token token = 0; token < test_pieces().size(); ++token) {
          if (place.after(token)) one_by_one.push_back(token);
        }
        EXPECT_EQ(allowed_tokens(place), one_by_one);
      });
    }
  }
}

TEST(Schema, EnforcesMultiples) {
  check({
      {"{'multipleOf': 0.01}", {"0", "19.99", "-0.07", "1.5", "2.500"}, {"0.001", "19.995", "1e-3"}},
      {"{'type': 'integer', 'multipleOf': 2.5}", {"5", "-10"}, {"2.5", "3"}},
      {"{'allOf': [{'multipleOf': 4}, {'multipleOf': 0.6}]}", {"12", "0"}, {"4", "6", "1.2"}},
      {"{'multipleOf': 1000000, 'minimum': 1}", {"3000000"}, {"0", "3000001", "300000"}},
      {"{'multipleOf': 4096, 'minimum': 1e9}", {"1000001536"}, {"999997440", "1000001537"}},
      {"{'enum': [0.07, 0.075, 3], 'multipleOf': 0.01}", {"0.07", "3"}, {"0.075"}},
  });
  for (const int factor : {10, 50, 125, 250, 300, 365, 1024, 3000, 7000, 15'000}) {  // in thousandths
    const Grammar grammar = Grammar::from_json_schema(
        fmt::format(R"({{"multipleOf": {}, "minimum": -3.5, "exclusiveMaximum": 30}})", factor / 1000.0));
    for (int value = -4000; value <= 31'000; value += value % 5 == 0 && value % factor != 0 ? 115 : 1) {
      for (const int tried : {value, value / factor * factor}) {
        ASSERT_EQ(grammar.matches(fmt::format("{}", tried / 1000.0)),
                  tried % factor == 0 && tried >= -3500 && tried < 30'000)
            << tried << " under " << factor;
      }
    }
  }
}

TEST(Schema, CombinesSchemas) {
  check({
      {"{'properties': {'next': {'anyOf': [{'$ref': '#'}, {'type': 'null'}, {'not': {}}]}}, 'required': ['next']}",
       {"{'next':{'next':null}}"},
       {"{'next':{}}", "{'next':1}"}},
      {"{'$ref': '#/definitions/a~1b%20c', 'maximum': 5, 'definitions': {'a/b c': {'type': 'integer'}, 'x': {'if': "
       "1}}}",
       {"5"},
       {"6", "1.5"}},
      {"{'allOf': [{'properties': {'a': {'minimum': 1}}}, {'properties': {'a': {'maximum': 2}, 'b': {}}, 'required': "
       "['b']}]}",
       {"{'a':2,'b':0}", "{'b':0}"},
       {"{'a':3,'b':0}", "{'a':1}"}},
      {"{'allOf': [{'properties': {'a': {}}, 'additionalProperties': false}, {'properties': {'b': {}}}]}",
       {"{'a':1}"},
       {"{'a':1,'b':1}"}},
      {"{'properties': {'a': {}, 'b': {}}, 'anyOf': [{'required': ['a']}, {'required': ['b']}]}",
       {"{'a':1}", "{'b':1}", "{'a':1,'b':1}"},
       {"{}"}},
      {"{'oneOf': [{'type': 'string'}, {'type': 'integer', 'maximum': 0}, {'type': 'number', 'exclusiveMinimum': 0}]}",
       {"'a'", "0", "0.5"},
       {"-0.5"}},
      {"{'oneOf': [{'properties': {'l': {'$ref': '#'}, 'op': {'const': '-'}}, 'required': ['l', 'op']},"
       " {'properties': {'op': {'enum': ['x', 'y']}}, 'required': ['op']}]}",
       {"{'l':{'op':'x'},'op':'-'}"},
       {"{'op':'-'}", "null"}},
      {"{'discriminator': {'propertyName': 'k'}, 'oneOf': [{'type': 'object', 'properties': {'k': {'const': 1}}},"
       " {'type': 'object', 'properties': {'k': {'const': 2}}}]}",
       {"{'k':1}", "{'k':2}"},
       {"{}"}},
      {"{'type': 'object', 'oneOf': [{'required': ['a']}, {'required': ['b']}]}",
       {"{'a':1}", "{'b':1,'c':1}"},
       {"{}", "{'a':1,'b':1}", "{'b':1,'a':1}"}},
  });
  expect_language(Grammar::from_json_schema(json("{'a': [{'$ref': '#/b'}], 'b': {'const': 1}}"), {}, "/a/0"), {"1"},
                  {"2"});
}

TEST(Schema, EnforcesPatternsAndFormats) {
  check(
      {
          {"{'pattern': 'b+c'}", {"bc", "abbcd"}, {"ac"}},
          {"{'pattern': '^[a-cé]{2,4}$', 'maxLength': 3}", {"aé", "abc"}, {"a", "abca", "ad"}},
          {"{'pattern': '^a|b$'}", {"ax", "xb"}, {"xa", "bx"}},
          {R"({'pattern': '^(?:\\d{2,3}|(?<w>[^\\d\\s-]+?))\\.\\u00e9{$'})",
           {"12.é{", "aü.é{"},
           {"1.é{", "a-.é{", "12xé{"}},
          {R"({'pattern': '^[\\x22\\\\\\n\\x01]\\ud83d\\ude00\\u{41}$'})",
           {R"(\'😀A)", R"(\n😀A)", R"(\u0001😀A)"},
           {"'😀A"}},
          {R"({'pattern': '^(?=.*\\d)(?!.*\\.\\.)[a-z\\d.]+$', 'minLength': 3, 'maxLength': 4})",
           {"a.1", "1abc"},
           {"abc", "1..", "a1", "1abcd"}},
          {R"({'pattern': '^(?!^[-+.]*$)[+-]?\\d*\\.?\\d*$'})", {"-1.5", ".5"}, {"", "-."}},
          {"{'format': 'date'}",
           {"2024-02-29", "2000-02-29", "1999-12-31"},
           {"2023-02-29", "1900-02-29", "2024-04-31", "2024-13-01", "0000-01-01"}},
          {"{'format': 'time'}", {"23:59:59.123Z", "00:00:00-08:00"}, {"24:00:00Z", "12:00:00"}},
          {"{'format': 'date-time', 'pattern': 'Z$'}", {"2024-01-31T12:00:00Z"}, {"2024-01-31T12:00:00+01:00"}},
          {"{'format': 'duration'}", {"P1Y2M3DT4H5M", "PT30S", "P2W"}, {"P", "PT", "P1H"}},
          {"{'format': 'uuid'}", {"123e4567-e89b-12d3-A456-426614174000"}, {"123e4567e89b12d3a456426614174000"}},
          {"{'format': 'uuid4'}", {"123e4567-e89b-42d3-a456-426614174000"}, {"123e4567-e89b-12d3-a456-426614174000"}},
          {"{'format': 'email'}", {"a.b+c@mail.example.com"}, {"a@b", "a..b@example.com", "a@-b.com"}},
          {"{'format': 'hostname'}", {"a-b.example"}, {"a-.example", "a..b", "a.xn--b"}},
          {"{'format': 'ipv4'}", {"192.0.2.255"}, {"192.0.2.256", "192.0.02.1", "1.2.3"}},
          {"{'format': 'ipv6'}", {"::", "2001:db8::1", "1:2:3:4:5:6:7:8"}, {"1::2::3", "1:2:3:4::5:6:7:8", "1:2"}},
          {"{'format': 'uri', 'minLength': 1, 'maxLength': 2083}",
           {"https://example.com:8080/a%20b?q=1#top", "mailto:a@example.com", "file:///a"},
           {"example.com", "http://a b"}},
          {"{'format': 'uri-reference'}", {"../a?b", "", "https://example.com"}, {"a b", "1:2"}},
          {"{'format': 'byte'}", {"", "aGk="}, {"aGk"}},
          {"{'format': 'json-pointer'}", {"/a~1b/0"}, {"a", "/~"}},
          {"{'format': 'password'}", {"a b"}, {}},
          {"{'format': 'slug', 'pattern': '^[a-z]+$'}", {"a"}, {"A"}},
          {"{'format': 'jwt'}", {"a b"}, {}},
          {"{'format': 'ipv4network'}", {"10.0.0.0/8", "192.168.1.128/25", "1.2.3.4/31"}, {"10.0.0.1/8", "1.2.3.5/31"}},
          {"{'format': 'ipvanyinterface'}", {"10.0.0.1/8", "::1/128"}, {"10.0.0.1/33", "::1"}},
          {"{'format': 'ipvanynetwork'}", {"2001:db8::/32", "0.0.0.0/0"}, {"2001:db8::/16"}},
          {"{'format': 'name-email'}", {"Ann Lee <ann@example.com>"}, {"Ann"}},
          {"{'format': 'regex'}", {R"(^(a|[0-9_]{2,3})+\\.x?$)"}, {"(a", "*", "[z-a]", "a{3,2}"}},
          {R"({'pattern': '^\\p{Lu}[\\p{L}\\p{M} ]*\\P{L}$'})", {"Éва 東1"}, {"éa1", "Aa", "A11"}},
          {R"({'pattern': '^(\\p{Extended_Pictographic}|\\p{Emoji_Component})+$'})", {"😀👍🏽"}, {"a"}},
          {R"({'pattern': '(?i)\\Aé[^b]\\z'})", {"Éa", "éA"}, {"éB", "éaa"}},
          {R"({'pattern': '\\b\\d{2}\\b'})", {"12", "a 12.", "123 45"}, {"123", "a12", "12_"}},
          {R"({'pattern': '^[a ]*\\Bb?\\b$'})", {"ab", " ab"}, {"b", "a b", "a", ""}},
          // As Pydantic writes a Decimal, and as Zod writes a time, a host and an address.
          {R"({'pattern': '^(?!^[-+.]*$)[+-]?0*(?:\\d{0,3}|(?=[\\d.]{1,6}0*$)\\d{0,3}\\.\\d{0,2}0*$)'})",
           {"123.45"},
           {"."}},
          {R"({'format': 'time', 'pattern': '^\\d\\d:\\d\\d(?::\\d\\d)?$'})", {"12:30"}, {"12:30:00Z"}},
          {R"({'format': 'hostname', 'pattern': '^(?=.{1,253}\\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?)"
           R"((?:\\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\\.?$'})",
           {"a-b.example"},
           {"a..b"}},
          {R"({'format': 'email', 'pattern': '^(?!\\.)(?!.*\\.\\.)([A-Za-z0-9_+\\-\\.]*)[A-Za-z0-9_+-]@)"
           R"(([A-Za-z0-9][A-Za-z0-9\\-]*\\.)+[A-Za-z]{2,}$'})",
           {"a.b@example.com"},
           {"a%b@example.com"}},
          {"{'pattern': '^(?=.{2,3}$)a+$'}", {"aa", "aaa"}, {"a", "aaaa"}},
      },
      {}, "'");
}

TEST(Schema, EnforcesBoundsOfNumbers) {
  check({
      {"{'exclusiveMinimum': 0, 'exclusiveMaximum': 1}",
       {"0.5", "0.001", "1e-5", "2.5E-01"},
       {"0", "0.0", "-0.1", "1", "1.0", "1e0", "0.99999999999999999999", "1e-400"}},
      {"{'minimum': 1, 'exclusiveMinimum': true, 'multipleOf': 1}", {"2"}, {"1", "2.5"}},
      {"{'type': 'integer', 'minimum': -9223372036854775808, 'exclusiveMaximum': 18446744073709551615}",
       {"-9223372036854775808", "18446744073709551614"},
       {"-9223372036854775809", "18446744073709551615"}},
      {"{'minimum': 1e300}", {"1e300", "1.5e+308"}, {"9e299", "2e308"}},
      {"{'minimum': 1e-30, 'maximum': 2e-30}", {"1.5e-30"}, {"0", "2.1e-30"}},
  });
}

TEST(Schema, RandomBoundsAgreeWithArithmetic) {
  std::mt19937 random(2);
  const auto draw = [&] { return static_cast<int>(random() % 4001 - 2000) / (1 << random() % 10); };
  for (int round = 0; round < 60; ++round) {
    const int low = draw(), high = low + 200 + std::abs(draw());  // in hundredths
    const bool integral = round % 2, open_low = random() % 2, open_high = random() % 2;
    const std::string schema = fmt::format(R"({{"type": "{}", "{}": {}, "{}": {}}})", integral ? "integer" : "number",
                                           open_low ? "exclusiveMinimum" : "minimum", low / 100.0,
                                           open_high ? "exclusiveMaximum" : "maximum", (high + 1) / 100.0);
    SCOPED_TRACE(schema);
    const Grammar grammar = Grammar::from_json_schema(schema);
    for (const int near : {low, high + 1, 0, draw(), draw()}) {
      for (int value = near - 1; value <= near + 1; ++value) {
        const int tried = integral ? (near / 100 + value - near) * 100 : value;
        const bool inside = tried >= low + open_low && tried <= high + 1 - open_high;
        Texts forms{fmt::format("{}", tried / 100.0)};
        if (!integral) forms.push_back(fmt::format("{:.3f}", tried / 100.0));
        if (!integral && tried != 0) forms.push_back(fmt::format("{:.4e}", tried / 100.0));
        for (const std::string& form : forms) ASSERT_EQ(grammar.matches(form), inside) << form;
      }
    }
  }
}

TEST(Schema, WritesADialectWithRawQuotes) {
  check(
      {
          {"{'properties': {'z': {'type': 'string'}, 'A': {'items': {'enum': ['x', 'y<q>']}}}, 'required': ['z', 'A']}",
           {"{z:<q>'a\\\n<q<q>,A:[<q>x<q>]}", "{A:[],z:<q><q>}"},
           {"{z:'a',A:[]}", "{z:<q><q>, A:[]}", "{z:<q>a<q>b<q>,A:[]}", "{z:<q><q>,A:[<q>y<q><q>]}", "{z:<q><q>}"}},
          {"{'type': 'object'}", {"{a_b:{c:[1,true,null]},é:<q>x<q>}"}, {"{'a':1}", "{:1}"}},
          {"{'pattern': '^a', 'maxLength': 2}", {"<q>a<<q>"}, {"<q>b<q>", "<q>abc<q>"}},
      },
      {"<q>"});
  check({{"{'type': 'string'}", {"``a`b``"}, {"``a```"}}}, {"``"});
}

TEST(Schema, RefusesWhatItDoesNotEnforce) {
  std::string chain = "{'$ref': '#/0'", keys = "{'0': 0";
  for (int i = 0; i < 200; ++i) chain += fmt::format(", '{}': {{'$ref': '#/{}'}}", i, i + 1);
  for (int i = 0; i < 5000; ++i) keys += fmt::format(",'{}':0", i);
  const std::pair<std::string, const char*> cases[] = {
      {"{'properties': {'a/b': {'items': {'contains': {}}}}}", "'contains' at #/properties/a~1b/items is not enforced"},
      {"{'anyOf': [{}, {'multipleOf': 0}]}", "'multipleOf' at #/anyOf/1 must be a number above 0"},
      {"{'multipleOf': 7, 'minimum': 1, 'maximum': 6}", "allows no value"},
      {"{'not': {'type': 'null'}}", "'not' at #"},
      {"{'if': {}, 'then': {}}", "'if' at #"},
      {"{'patternProperties': {'(': {}}}", "'patternProperties' at #"},
      {"{'dependentRequired': {}}", "'dependentRequired'"},
      {"{'unevaluatedProperties': false}", "'unevaluatedProperties'"},
      {"{'oneOf': [{'type': 'null'}, {'type': 'integer'}, {'type': 'number'}]}", "both branch 1 and branch 2"},
      {"{'type': 'object', 'oneOf': [{'required': ['a']}, {'required': ['a', 'b']}]}", "'oneOf' at #"},
      {"{'oneOf': [{'const': {'a': 1, 'b': 2}}, {'const': {'b': 2, 'a': 1.0}}]}", "'oneOf' at #"},
      {"{'oneOf': [{'const': 'a@b'}, {'type': 'string', 'format': 'email'}]}", "'oneOf' at #"},
      {R"({'pattern': '(a)\\1'})", R"(the escape \1)"},
      {R"({'pattern': '\\p{Script=Greek}'})", "only general categories"},
      {"{'pattern': '(?<=a)b'}", "lookbehind"},
      {"{'pattern': 'a(?i)b'}", "flags"},
      {"{'pattern': '(a$)+'}", "within a repetition"},
      {"{'pattern': '^a?^b'}", "only at the start"},
      {"{'pattern': 'a**'}", "nothing to repeat"},
      {"{'pattern': '(a'}", "'pattern' at # is not enforced: in the pattern, line 1, column 3"},
      {"{'$ref': 'other.json'}", "must point into the schema"},
      {"{'$ref': '#/$defs/a'}", "nothing at #/$defs/a"},
      {"{'anyOf': [{'$ref': '#'}]}", "defined by itself"},
      {"{'type': 'text'}", "'type' at # must be"},
      {"{'minItems': -1}", "'minItems' at # must be"},
      {"{'required': true}", "'required' at # must be"},
      {"{'items': 3}", "at #/items must be an object or a boolean"},
      {"{'type': 'integer', 'minimum': 0.2, 'maximum': 0.8}", "allows no value"},
      {"{'properties': {'a': {'$ref': '#'}}, 'required': ['a']}", "allows no value"},
      {"{'type': }", "not valid JSON, at byte 10"},
      {"{'minimum': 1e999}", "too large"},
      {repeated("[", 100'000), "nested more than 128 deep"},
      {repeated(" ", 1'100'000), "1048576 bytes"},
      {keys + "}", "more than 5000 keys"},
      {chain + "}", "references are nested more than 128 deep"},
      {"{'pattern': '" + repeated("a", 5000) + "'}", "4096 bytes"},
      {"{'pattern': 'a.{40}$'}", "too complex"},
      {"{'allOf': [" + repeated("{'anyOf': [{'minimum': 1}, {'maximum': 2}]},", 40) + "{}]}", "too complex"},
  };
  for (const auto& entry : cases)
    EXPECT_THAT(error_of([&] { Grammar::from_json_schema(json(entry.first)); }), HasSubstr(entry.second));
}

}  // namespace
}  // namespace hunch::grammar
