#include "distributed/ring/wire.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "distributed/ring/identity.h"

namespace hunch::ring {
namespace {

static_assert(std::endian::native == std::endian::little, "rows are sent as they lie in memory");

template <class... Args>
void expect(bool is_valid, fmt::format_string<Args...> fault, Args&&... args) {
  if (!is_valid)
    fail(ErrorKind::invalid_argument, "a malformed message: {}", fmt::format(fault, std::forward<Args>(args)...));
}

template <class Message>
Message parse(std::string_view bytes, std::string_view what, size_t limit) {
  if (bytes.size() > limit)
    fail(ErrorKind::invalid_argument, "an oversized message: {} of {} bytes, over the limit of {}", what, bytes.size(),
         limit);
  Message message;
  expect(message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())), "it does not parse as {}", what);
  return message;
}

double measurement(double value) {
  expect(value >= 0 && value <= 1e12, "{} is no measurement", value);
  return value;
}

void read_edits(const wire::Header& header, Pass& pass) {
  expect(header.edits_size() <= kMaxEdits, "{} edits, over the limit of {}", header.edits_size(), kMaxEdits);
  pass.edits.reserve(header.edits_size());
  for (const wire::Header::Edit& edit : header.edits()) {
    const auto kind = static_cast<Edit::Kind>(edit.kind());
    expect(kind >= Edit::Kind::commit && kind <= Edit::Kind::release, "an edit of the unknown kind {}", edit.kind());
    pass.edits.push_back({kind, edit.sequence(), edit.target(), edit.length()});
  }
}

// Parents, positions, offsets and `ahead` are checked by the stage, which knows the trees, before it computes.
void read_segments(const wire::Header& header, Pass& pass) {
  const int count = header.ids_size();
  expect(count <= kMaxPassRows && header.segments_size() <= kMaxPassRows,
         "{} nodes in {} segments, over the limit of {}", count, header.segments_size(), kMaxPassRows);
  expect(header.parents_size() == count && header.wants_output_size() == count, "its lists of nodes differ in length");
  expect(header.offsets().empty() || header.offsets_size() == 3 * count, "{} offsets for {} nodes",
         header.offsets_size(), count);
  expect(header.ahead().empty() || header.ahead_size() == count, "{} counts of nodes ahead for {} nodes",
         header.ahead_size(), count);
  pass.nodes.reserve(count);
  for (int i = 0; i < count; ++i) {
    Node& node = pass.nodes.emplace_back(Node{header.ids(i), header.parents(i), header.wants_output(i)});
    if (!header.offsets().empty())
      node.offsets = {header.offsets(3 * i), header.offsets(3 * i + 1), header.offsets(3 * i + 2)};
    if (!header.ahead().empty()) node.ahead = header.ahead(i);
  }

  std::span<const Node> rest = pass.nodes;
  for (const wire::Header::Segment& segment : header.segments()) {
    expect(segment.nodes() >= 0 && segment.nodes() <= rest.size(), "a segment of {} nodes where {} are left",
           segment.nodes(), rest.size());
    pass.segments.push_back({segment.sequence(), rest.first(segment.nodes()), segment.certain(), segment.window(),
                             segment.epoch(), segment.has_start() ? std::optional(segment.start()) : std::nullopt,
                             segment.is_long()});
    rest = rest.subspan(segment.nodes());
  }
  expect(rest.empty(), "{} nodes belong to no segment", rest.size());
}

std::vector<float> read_rows(const std::string& bytes, int width, int most, bool is_skipped) {
  const size_t row_bytes = sizeof(float) * width;
  expect(bytes.size() % row_bytes == 0 && bytes.size() / row_bytes <= (is_skipped ? 0 : most),
         "{} bytes of rows of width {}{}", bytes.size(), width, is_skipped ? " in a skipped pass" : "");
  std::vector<float> rows(bytes.size() / sizeof(float));
  if (!rows.empty()) std::memcpy(rows.data(), bytes.data(), bytes.size());
  return rows;
}

std::optional<Pass> read_pass(std::string_view message, int width, int tap_width) {
  const auto parcel = parse<wire::Parcel>(message, "a parcel", max_message_bytes(width + tap_width));
  if (parcel.header().empty()) return std::nullopt;
  const auto header = parse<wire::Header>(parcel.header(), "a header", kMaxHeaderBytes);
  Pass pass;
  pass.serial = header.serial();
  read_edits(header, pass);
  read_segments(header, pass);
  pass.is_skipped = header.is_skipped();
  pass.work_ms = measurement(header.work_ms());
  pass.slowest_ms = measurement(header.slowest_ms());
  pass.held_ms = measurement(header.held_ms());
  pass.rows = read_rows(parcel.rows(), width, kMaxPassRows, pass.is_skipped);
  pass.taps = read_rows(parcel.taps(), 1, kMaxPassRows * tap_width, pass.is_skipped);
  return pass;
}

}  // namespace

void Edit::apply_to(Stage& stage) const {
  switch (kind) {
    case Kind::commit:
      return stage.commit(sequence, target);
    case Kind::drop:
      return stage.drop(sequence, target);
    case Kind::truncate:
      return stage.truncate(sequence, length);
    case Kind::fork:
      return stage.fork(sequence, target, length);
    case Kind::release:
      return stage.release(sequence);
  }
}

void Pass::set_segments(std::span<const Segment> from) {
  nodes.clear();
  for (const Segment& segment : from) nodes.insert(nodes.end(), segment.nodes.begin(), segment.nodes.end());
  segments.assign(from.begin(), from.end());
  const Node* next = nodes.data();
  for (Segment& segment : segments) {
    segment.nodes = {next, segment.nodes.size()};
    next += segment.nodes.size();
  }
}

size_t Pass::credit_cost(int width) const {
  constexpr size_t kMessage = 1024;
  constexpr size_t kItem = 64;
  static_assert(kMessage + kItem * (kMaxEdits + 2 * kMaxPassRows) <= kMaxHeaderBytes);
  return kMessage + kItem * (edits.size() + segments.size() + nodes.size()) + sizeof(float) * nodes.size() * width;
}

std::string write_pass(const Pass& pass) {
  wire::Header header;
  header.set_serial(pass.serial);
  for (const Edit& edit : pass.edits) {
    wire::Header::Edit& out = *header.add_edits();
    out.set_kind(static_cast<int>(edit.kind));
    out.set_sequence(edit.sequence);
    out.set_target(edit.target);
    out.set_length(edit.length);
  }
  for (const Segment& segment : pass.segments) {
    wire::Header::Segment& out = *header.add_segments();
    out.set_sequence(segment.sequence);
    out.set_nodes(static_cast<int>(segment.nodes.size()));
    out.set_certain(segment.certain);
    out.set_window(segment.window);
    out.set_epoch(segment.epoch);
    out.set_is_long(segment.is_long);
    if (segment.start) out.set_start(*segment.start);
  }
  const bool has_offsets = std::ranges::any_of(pass.nodes, [](const Node& node) { return node.offsets != Offsets(); });
  const bool has_ahead = std::ranges::any_of(pass.nodes, [](const Node& node) { return node.ahead != 0; });
  for (const Node& node : pass.nodes) {
    header.add_ids(node.id);
    header.add_parents(node.parent);
    header.add_wants_output(node.wants_output);
    if (has_ahead) header.add_ahead(node.ahead);
    if (!has_offsets) continue;
    for (const int offset : {node.offsets.time, node.offsets.row, node.offsets.column}) header.add_offsets(offset);
  }
  header.set_is_skipped(pass.is_skipped);
  header.set_work_ms(pass.work_ms);
  header.set_slowest_ms(pass.slowest_ms);
  header.set_held_ms(pass.held_ms);

  wire::Parcel parcel;
  header.SerializeToString(parcel.mutable_header());
  if (!pass.rows.empty()) parcel.set_rows(pass.rows.data(), pass.rows.size() * sizeof(float));
  if (!pass.taps.empty()) parcel.set_taps(pass.taps.data(), pass.taps.size() * sizeof(float));
  return parcel.SerializeAsString();
}

std::string write_probe(size_t bytes) {
  wire::Parcel parcel;
  parcel.mutable_rows()->resize(bytes);
  return parcel.SerializeAsString();
}

std::optional<Pass> read_work(std::string_view message, int width, int tap_width) {
  std::optional<Pass> pass = read_pass(message, width, tap_width);
  if (pass && !pass->is_skipped) {
    expect(pass->rows.size() == pass->nodes.size() * width, "{} rows for {} nodes", pass->rows.size() / width,
           pass->nodes.size());
    expect(pass->taps.size() <= pass->nodes.size() * tap_width, "{} tapped numbers for {} nodes", pass->taps.size(),
           pass->nodes.size());
  }
  return pass;
}

std::optional<Pass> read_answer(std::string_view message, int width, int tap_width) {
  std::optional<Pass> pass = read_pass(message, width, tap_width);
  if (pass) expect(pass->edits.empty() && pass->segments.empty(), "an answer that holds work");
  return pass;
}

wire::Order read_order(std::string_view message) {
  auto order = parse<wire::Order>(message, "an order", kMaxControlBytes);
  expect(order.kind_case() != wire::Order::KIND_NOT_SET, "an order of no known kind");
  if (order.has_connect()) {
    const int machines = order.connect().machines();
    expect(machines >= 2 && machines <= kMaxMachines, "a ring of {} machines", machines);
  }
  if (order.has_open()) {
    const wire::Order::Open& open = order.open();
    expect(open.pieces() >= 1 && open.pieces() <= kMaxPieces, "a model of {} pieces, where the limit is {}",
           open.pieces(), kMaxPieces);
    expect(open.first_needed_size() <= kMaxFirstPieces, "{} pieces to begin with", open.first_needed_size());
    for (const uint32_t index : open.first_needed()) expect(index < open.pieces(), "a piece past the model's end");
  }
  return order;
}

wire::Report read_report(std::string_view message) {
  auto report = parse<wire::Report>(message, "a report", kMaxControlBytes);
  expect(report.kind_case() != wire::Report::KIND_NOT_SET, "a report of no known kind");
  for (const double value : {report.welcome().ms_per_byte(), report.loaded().token_ms(), report.measured().delay_ms(),
                             report.measured().bytes_per_ms()})
    measurement(value);
  expect(!report.has_welcome() || is_hexadecimal(report.welcome().ticket(), kKeyDigits), "a welcome without a ticket");
  expect(report.progress().done() <= report.progress().total(), "progress past its end");
  return report;
}

wire::Request read_request(std::string_view message) {
  return parse<wire::Request>(message, "a request", kFramingBytes);
}

wire::Delivery read_delivery(std::string_view message) {
  return parse<wire::Delivery>(message, "a delivery", kDeliveryBytes + kFramingBytes);
}

}  // namespace hunch::ring
