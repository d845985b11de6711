#include "backends/local_stage.h"

#include <algorithm>
#include <cassert>

#include "backends/contract.h"
#include "base/error.h"
#include "base/expect.h"

namespace hunch {

Sight sight_of(std::span<const Placement> rows, size_t row, Reach reach) {
  const int first = reach.window > 0 ? std::max(rows[row].position() + 1 - reach.window, 0) : 0;
  if (reach.sees_picture) row += rows[row].ahead;
  while (reach.sees_block && row + 1 < rows.size() && rows[row + 1].sequence == rows[row].sequence) ++row;
  return {&rows[row], first};
}

RowRange segment_of(std::span<const Placement> rows, int row) {
  RowRange range{row, row + 1};
  while (range.first > 0 && rows[range.first - 1].sequence == rows[row].sequence) --range.first;
  while (range.end < rows.size() && rows[range.end].sequence == rows[row].sequence) ++range.end;
  return range;
}

std::vector<bool> refined_rows(std::span<const Placement> rows) {
  std::vector<bool> flags;
  while (flags.size() < rows.size()) {
    const RowRange text = segment_of(rows, static_cast<int>(flags.size()));
    flags.push_back(true);
    flags.resize(text.end, text.size() <= contract::kShortText);
  }
  return flags;
}

void LocalStage::place(const Segment& segment, Sequence& sequence, std::vector<Placement>& rows) {
  if (segment.certain < 0 || segment.certain > segment.nodes.size()) {
    fail(ErrorKind::invalid_argument, "a segment of {} nodes cannot have {} certain", segment.nodes.size(),
         segment.certain);
  }
  if (rows.size() + segment.nodes.size() > kMaxExtendRows)
    fail(ErrorKind::invalid_argument, "a pass may have {} rows", kMaxExtendRows);
  for (int i = 0; i < segment.nodes.size(); ++i) {
    const Node& node = segment.nodes[i];
    sequence.tree.add(node.id, node.parent);
    std::vector<int> path = sequence.tree.path(node.id);
    if (sequence.length + path.size() > kMaxLength) {
      fail(ErrorKind::context_overflow, "a sequence may have {} positions", kMaxLength);
    }
    if (i < segment.certain) {
      sequence.length += static_cast<int>(path.size());
      sequence.tree.reset(node.id);
      path.clear();
    }
    if (node.ahead < 0 || (node.ahead > 0 && node.ahead >= segment.certain - i))
      fail(ErrorKind::invalid_argument, "a node sees {} ahead, which are not certain nodes of its segment", node.ahead);
    for (const int offset : {node.offsets.time, node.offsets.row, node.offsets.column})
      expect_within("a node's offset", offset, -kMaxLength, kMaxLength);
    rows.push_back({segment.sequence, sequence.length, std::move(path), node.wants_output, segment.is_long,
                    node.offsets, node.ahead});
    if (i == 0 && segment.start && *segment.start != rows.back().position()) {
      fail(ErrorKind::invalid_argument, "a segment of sequence {} should start at position {}, but starts at {}",
           segment.sequence, *segment.start, rows.back().position());
    }
  }
}

void LocalStage::check_input(const Values& input, size_t rows) const {
  for (const Op& op : graph_.ops()) {
    const auto* embed = std::get_if<op::Embed>(&op.kind);
    if (const auto* picked = std::get_if<op::PickedLinear>(&op.kind); embed != nullptr || picked != nullptr) {
      if (input.tokens.size() != rows)
        fail(ErrorKind::invalid_argument, "{} tokens for {} nodes", input.tokens.size(), rows);
      for (const Token token : input.tokens)
        expect_token(token, embed != nullptr ? embed->table.rows() : picked->stack.shape[2]);
      for (const auto& [row, given] : input.given) {
        if (embed != nullptr && embed->takes_given && std::ssize(given) != embed->table.width())
          fail(ErrorKind::invalid_argument, "a given row must have {} numbers, not {}", embed->table.width(),
               given.size());
      }
    } else if (const auto* named = std::get_if<op::Input>(&op.kind)) {
      const int width = graph_.shape(op.result).width;
      const auto block = input.blocks.find(named->name);
      if (block == input.blocks.end() || block->second.width != width || block->second.data.size() != rows * width) {
        fail(ErrorKind::invalid_argument, "the input '{}' must have {} rows of {}", named->name, rows, width);
      }
    }
  }
}

Pending<Values> LocalStage::extend(std::span<const Segment> segments, Values input) {
  static constinit const std::atomic<bool> never = false;
  return ready(extend_unless(never, segments, std::move(input)));
}

Values LocalStage::extend_unless(const std::atomic<bool>& abandon, std::span<const Segment> segments, Values input) {
  // Work on copies until everything is known to be valid.
  std::map<SequenceId, Sequence> changed;
  std::vector<Placement> rows;
  for (const Segment& segment : segments) {
    const auto known = sequences_.find(segment.sequence);
    const auto [copy, is_new] =
        changed.emplace(segment.sequence, known == sequences_.end() ? Sequence{} : known->second);
    if (!is_new) fail(ErrorKind::invalid_argument, "sequence {} has two segments in one pass", segment.sequence);
    place(segment, copy->second, rows);
  }
  if (segments.empty() && graph_.caches().empty() && graph_.ropes().empty() && graph_.states().empty()) {
    const size_t count = input.blocks.empty() ? input.tokens.size() : input.blocks.begin()->second.count();
    rows.assign(std::min<size_t>(count, kMaxExtendRows), {.sequence = 0, .prefix = 1, .wants_output = true});
  }
  const bool skips = abandon;
  if (!skips) check_input(input, rows.size());

  for (const Segment& segment : segments) {
    if (segment.certain > 0) commit(segment.sequence, segment.nodes[0].parent);
  }
  Values output;
  if (skips) {
    skip(rows);
  } else {
    abandon_ = &abandon;
    output = run(rows, std::move(input));
  }
  for (auto& [id, sequence] : changed) sequences_[id] = std::move(sequence);
  if (abandon) output.blocks.clear();
  return output;
}

void LocalStage::commit(SequenceId sequence, NodeId node) {
  Sequence& state = sequences_[sequence];
  const std::vector<int> slots = state.tree.path(node);
  if (slots.empty()) return;
  promote(sequence, slots, state.length);
  state.length += static_cast<int>(slots.size());
  state.tree.commit(node);
}

void LocalStage::drop(SequenceId sequence, NodeId node) { sequences_[sequence].tree.drop(node); }

void LocalStage::truncate(SequenceId sequence, int length) { fork(sequence, sequence, length); }

void LocalStage::fork(SequenceId from, SequenceId to, int length) {
  const int available = sequences_[from].length;
  if (length < 0 || length > available) {
    fail(ErrorKind::invalid_argument, "cannot keep {} positions of a sequence of {}", length, available);
  }
  if (length > 0 && length < available && !rewinds())
    fail(ErrorKind::invalid_argument, "sliding and recurrent layers cannot go back from {} positions to {}", available,
         length);
  assign(from, to, length);
  sequences_[to] = {length, {}};
}

std::string LocalStage::save(SequenceId sequence, Stretch stretch) const {
  [[maybe_unused]] const int length = sequences_.at(sequence).length;
  assert(stretch.is_last ? stretch.end == length : stretch.end <= length);
  std::string bytes;
  write_stretch(sequence, stretch, bytes);
  return bytes;
}

void LocalStage::restore(SequenceId sequence, Stretch stretch, std::string_view bytes) {
  int& length = sequences_[sequence].length;
  if (stretch.first != length)
    fail(ErrorKind::invalid_argument, "position {} cannot follow a sequence of {}", stretch.first, length);
  read_stretch(sequence, stretch, bytes);
  if (!bytes.empty()) fail(ErrorKind::bad_file, "saved data is too long");
  length = stretch.end;
}

void LocalStage::release(SequenceId sequence) {
  forget(sequence);
  sequences_.erase(sequence);
}

}  // namespace hunch
