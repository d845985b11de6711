#include <gmock/gmock.h>

#include "server/fields.h"
#include "server/refusal.h"

namespace hunch::server {
namespace {

auto refuses(const char* part) { return testing::ThrowsMessage<Refusal>(testing::HasSubstr(part)); }

TEST(Json, RefusesWhatIsPastALimit) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(read_json(nested(96)).is_array());
  EXPECT_THAT([&] { read_json(nested(97)); }, refuses("nested more than 96 deep"));

  std::string wide = "{";
  for (int key = 0; key < 10'100; ++key) wide += '"' + std::to_string(key) + "\":0,";
  EXPECT_THAT([&] { read_json(wide); }, refuses("more than 10000 keys in one object"));
  EXPECT_THAT([] { read_json("{\"a\": tru}"); }, refuses("not valid JSON, at byte 10"));
}

TEST(Json, WritesBrokenTextAsValidJson) { EXPECT_EQ(write_json("\xC3'"), "\"\uFFFD'\""); }

TEST(Field, NamesItsPath) {
  const Json body = read_json(R"({"messages": [{"role": 5}], "n": 2.0, "stop": null})");
  const Field field(body);
  EXPECT_EQ(field["n"].count(), 2);
  EXPECT_FALSE(field["stop"]);
  EXPECT_FALSE(field["absent"]["deeper"].string());
  EXPECT_THAT([&] { field["messages"].items()[0]["role"].text(); }, refuses("'messages[0].role' must be a string"));
}

}  // namespace
}  // namespace hunch::server
