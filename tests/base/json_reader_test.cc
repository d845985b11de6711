#include "base/json_reader.h"

#include <gmock/gmock.h>

#include "base/ordered_json.h"
#include "support/files.h"

namespace hunch {
namespace {

using test::FailsWith;

auto parsing(std::string_view text, const JsonRules& rules = {}) {
  return [=] { return parse_json<OrderedJson>(text, "it", rules); };
}

TEST(JsonReader, CountsValuesExactly) {
  constexpr std::string_view kSixValues = R"({"a": [ ], "b,[{:\"": [1, {}, "\\"]})";
  EXPECT_EQ(parsing(kSixValues, {.max_values = 6})().size(), 2);
  EXPECT_THAT(parsing(kSixValues, {.max_values = 5}), FailsWith("it has more than 5 values"));
  EXPECT_EQ(parsing(kSixValues, {.max_values = 8, .counts_keys_as_values = true})().size(), 2);
  EXPECT_THAT(parsing(kSixValues, {.max_values = 7, .counts_keys_as_values = true}), FailsWith("more than 7 values"));
}

TEST(JsonReader, LimitsDepthAndKeys) {
  constexpr std::string_view kTwoObjects = R"([{"a": 1, "b": 2, "c": 3}, {"a": 1, "b": 2, "c": 3}])";
  EXPECT_EQ(parsing(kTwoObjects, {.max_depth = 2, .max_keys = 3, .max_key_comparisons = 6})().size(), 2);
  EXPECT_THAT(parsing(kTwoObjects, {.max_depth = 1}), FailsWith("it is nested more than 1 deep"));
  EXPECT_THAT(parsing(kTwoObjects, {.max_keys = 2}), FailsWith("more than 2 keys in one object"));
  EXPECT_THAT(parsing(kTwoObjects, {.max_key_comparisons = 5}), FailsWith("too many objects"));
}

TEST(JsonReader, NamesWhatIsMalformed) {
  EXPECT_THAT(parsing("[1,]"), FailsWith("it is not valid JSON, at byte 4"));
  EXPECT_THAT(parsing("]]:\"\\"), FailsWith("not valid JSON"));
  EXPECT_THAT(parsing("1e999"), FailsWith("too large"));
  EXPECT_TRUE(parse_json_or_null<OrderedJson>("[").is_null());
}

TEST(JsonReader, RepairsSurrogatesOnlyIfAsked) {
  EXPECT_THAT(parsing(R"("\ud83d")"), FailsWith("not valid JSON"));
  EXPECT_EQ(parsing(R"("\ud83d")", {.repairs_surrogates = true})().get<std::string>(), "\ufffd");
}

}  // namespace
}  // namespace hunch
