#include "distributed/ring/wire.h"

#include <algorithm>
#include <cmath>

#include "support/files.h"

namespace hunch::test {
namespace {

using namespace ring;

constexpr int kWidth = 4;

Pass sample() {
  const Node nodes[] = {{5, kTip, false}, {6, 5, true}, {9, 3, true, {-3, 4, -5}, 2}};
  const Segment segments[] = {{7, std::span(nodes).first(2), 1, 11, 2, 40}, {8, std::span(nodes).last(1), 0}};
  Pass pass;
  pass.serial = 3;
  pass.edits = {{Edit::Kind::fork, 1, 2, 30}};
  pass.set_segments(segments);
  pass.rows = {-0.0f, NAN, INFINITY, 1e-45f, 1, 2, 3, 4, 5, 6, 7, 8};
  return pass;
}

std::string altered(const std::function<void(wire::Header&, std::string& rows)>& alter) {
  wire::Parcel parcel;
  wire::Header header;
  EXPECT_TRUE(parcel.ParseFromString(write_pass(sample())) && header.ParseFromString(parcel.header()));
  alter(header, *parcel.mutable_rows());
  parcel.set_header(header.SerializeAsString());
  return parcel.SerializeAsString();
}

TEST(Wire, APassKeepsEveryBit) {
  const Pass sent = sample();
  const Pass pass = read_work(write_pass(sent), kWidth).value();
  EXPECT_EQ(write_pass(pass), write_pass(sent));
  EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(pass.rows)), std::as_bytes(std::span(sent.rows))));
  ASSERT_EQ(pass.segments.size(), 2);
  EXPECT_EQ(pass.segments[0].start, 40);
  EXPECT_EQ(pass.segments[0].window, 11);
  EXPECT_EQ(pass.segments[0].nodes[0].parent, kTip);
  EXPECT_EQ(pass.segments[1].start, std::nullopt);
  EXPECT_EQ(pass.segments[1].nodes[0].id, 9);
  EXPECT_TRUE((pass.nodes[2].offsets == Offsets{-3, 4, -5}));
  EXPECT_EQ(pass.nodes[2].ahead, 2);
  EXPECT_EQ(pass.edits.at(0).length, 30);
  EXPECT_FALSE(read_work(write_probe(100), kWidth));
}

TEST(Wire, TheLargestPassIsWithinTheLimitAndItsCharge) {
  const Node node{INT64_MIN, INT64_MIN, true, {INT32_MIN, INT32_MIN, INT32_MIN}, -1};
  Pass pass;
  pass.serial = UINT64_MAX;
  pass.edits.assign(kMaxEdits, {Edit::Kind::release, INT64_MIN, INT64_MIN, -1});
  pass.set_segments(std::vector<Segment>(kMaxPassRows, {INT64_MIN, {&node, 1}, -1, -1, -1, -1}));
  pass.rows.resize(size_t{kMaxPassRows} * kWidth);
  const std::string message = write_pass(pass);
  EXPECT_LE(message.size(), pass.credit_cost(kWidth));
  EXPECT_LE(pass.credit_cost(kWidth), max_message_bytes(kWidth));
  EXPECT_TRUE(read_work(message, kWidth));
}

TEST(Wire, EachFaultOfAPassIsNamed) {
  using Header = wire::Header;
  const std::pair<std::string, std::string> cases[] = {
      {"\xff\xff", "does not parse as a parcel"},
      {"\x0a\x01\xff", "does not parse as a header"},
      {write_probe(max_message_bytes(kWidth)), "an oversized message"},
      {altered([](Header& h, auto&) { h.mutable_edits(0)->set_kind(7); }), "unknown kind 7"},
      {altered([](Header& h, auto&) {
         while (h.edits_size() <= kMaxEdits) h.add_edits();
       }),
       "4097 edits"},
      {altered([](Header& h, auto&) { h.mutable_ids()->Resize(kMaxPassRows + 1, 0); }), "513 nodes"},
      {altered([](Header& h, auto&) { h.add_parents(0); }), "differ in length"},
      {altered([](Header& h, auto&) { h.add_offsets(0); }), "10 offsets for 3 nodes"},
      {altered([](Header& h, auto&) { h.add_ahead(0); }), "4 counts of nodes ahead"},
      {altered([](Header& h, auto&) { h.mutable_segments(0)->set_nodes(-1); }), "a segment of -1 nodes"},
      {altered([](Header& h, auto&) { h.mutable_segments(1)->set_nodes(2); }), "where 1 are left"},
      {altered([](Header& h, auto&) { h.mutable_segments(1)->set_nodes(0); }), "belong to no segment"},
      {altered([](Header& h, auto&) { h.set_held_ms(NAN); }), "no measurement"},
      {altered([](Header& h, auto&) { h.set_is_skipped(true); }), "in a skipped pass"},
      {altered([](Header&, std::string& rows) { rows.pop_back(); }), "47 bytes of rows"},
      {altered([](Header&, std::string& rows) { rows.resize(32); }), "2 rows for 3 nodes"}};
  for (const auto& entry : cases) EXPECT_THAT([&] { read_work(entry.first, kWidth); }, FailsWith(entry.second));
  EXPECT_THAT([] { read_answer(write_pass(sample()), kWidth); }, FailsWith("an answer that holds work"));
}

TEST(Wire, APassCarriesNoMoreTapsThanWereOrdered) {
  Pass pass = sample();
  pass.taps.assign(2 * pass.rows.size(), 0.5f);
  const std::string message = write_pass(pass);
  EXPECT_EQ(read_work(message, kWidth, 2 * kWidth).value().taps, pass.taps);
  EXPECT_THAT([&] { read_work(message, kWidth, kWidth); }, FailsWith("24 tapped numbers for 3 nodes"));
  EXPECT_THAT([&] { read_work(message, kWidth); }, FailsWith("96 bytes of rows"));
}

TEST(Wire, EachFaultOfAnOrderOrAReportIsNamed) {
  EXPECT_THAT([] { read_order(""); }, FailsWith("no known kind"));
  EXPECT_THAT([] { read_report(""); }, FailsWith("no known kind"));
  EXPECT_THAT([] { read_order(std::string(kMaxControlBytes + 1, 0)); }, FailsWith("an oversized message"));
  wire::Order order;
  order.mutable_connect()->set_machines(kMaxMachines + 1);
  EXPECT_THAT([&] { read_order(order.SerializeAsString()); }, FailsWith("a ring of 65 machines"));

  wire::Report report;
  const auto read = [&] { read_report(report.SerializeAsString()); };
  report.mutable_measured()->set_delay_ms(-1);
  EXPECT_THAT(read, FailsWith("no measurement"));
  report.mutable_progress()->set_done(1);
  EXPECT_THAT(read, FailsWith("progress past its end"));
  report.mutable_welcome();
  EXPECT_THAT(read, FailsWith("without a ticket"));
}

}  // namespace
}  // namespace hunch::test
