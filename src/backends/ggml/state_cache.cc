#include "backends/ggml/state_cache.h"

#include <algorithm>
#include <bit>
#include <set>

#include "base/bytes.h"

namespace hunch::ggml {
namespace {

constexpr int kRecordGranule = 16;

std::vector<RowPool::Column> state_columns(std::span<const StateShape> shapes, bool are_records) {
  std::vector<RowPool::Column> columns;
  for (const StateShape& shape : shapes) {
    if (shape.taps != shapes[0].taps || shape.heads != shapes[0].heads)
      fail(ErrorKind::unsupported, "on a device, all recurrent layers must have one shape");
    columns.push_back({GGML_TYPE_F32, are_records ? shape.channels + 2 * shape.heads
                                                  : int64_t{shape.heads} * shape.width * shape.width});
  }
  return columns;
}

int padded_steps(size_t count) {
  return count <= 64 ? static_cast<int>(std::bit_ceil(count)) : padded_rows(static_cast<int>(count));
}

}  // namespace

// One sequence's chain or tree.
struct StateCache::Walk {
  int from;
  int to;
  std::vector<int> steps;    // the taps of each node
  std::vector<int> rows;     // of the pass, by node; -1 for one of an earlier pass
  std::vector<int> parents;  // in a tree; -1 for the tip
};

struct StateCache::Pass {
  int padded;
  std::vector<int32_t> old = {RowPool::kBlank};
  std::vector<int64_t> written;
  std::map<int, std::vector<Walk>> chains;  // by padded length
  std::vector<Walk> trees;
  std::vector<std::pair<RowPool*, int>> spent;  // still read by this pass, so no other node may take them

  int blank() const { return padded; }
  int recall(int record) {
    old.push_back(record);
    return padded + static_cast<int>(old.size()) - 1;
  }
};

StateCache::StateCache(Processors& processors, std::span<const StateShape> shapes)
    : states_(processors, state_columns(shapes, false), 1),
      records_(processors, state_columns(shapes, true), kRecordGranule),
      taps_(shapes.empty() ? 0 : shapes[0].taps),
      heads_(shapes.empty() ? 0 : shapes[0].heads),
      // Metal's triangular solver reads whole groups of 32 rows.
      tree_step_(processors.is_cpu() ? 1 : 32),
      trash_(records_.take()) {}

void StateCache::plan_segment(std::span<const Placement> rows, int first_row, Pass& pass) {
  Sequence& sequence = sequences_[rows[0].sequence];
  const int certain = static_cast<int>(std::ranges::count_if(rows, &Placement::is_committed));
  std::vector<int> line(taps_ - 1, pass.blank());  // the steps along a path
  const auto add_node = [&](Walk& walk, int row) {
    walk.steps.insert(walk.steps.end(), line.end() - taps_, line.end());
    walk.rows.push_back(row);
  };

  Walk chain{sequence.state};
  for (size_t index = 0; index < sequence.recent.size(); ++index) {
    line.push_back(pass.recall(sequence.recent[index]));
    if (index + sequence.pending >= sequence.recent.size()) add_node(chain, -1);
  }
  for (int row = first_row; row < first_row + certain; ++row) {
    line.push_back(row);
    add_node(chain, row);
    if (row + taps_ > first_row + certain) pass.written[row] = sequence.recent.emplace_back(records_.take());
  }
  sequence.pending = 0;
  for (; sequence.recent.size() >= taps_; sequence.recent.pop_front())
    pass.spent.emplace_back(&records_, sequence.recent.front());
  if (certain > 0) {
    for (const auto& [slot, record] : std::exchange(sequence.slots, {})) pass.spent.emplace_back(&records_, record);
  }
  if (!chain.rows.empty()) {
    if (sequence.state == RowPool::kBlank || states_.holders(sequence.state) > 1) {
      if (sequence.state != RowPool::kBlank) pass.spent.emplace_back(&states_, sequence.state);
      sequence.state = states_.take();
    }
    chain.to = sequence.state;
    pass.chains[padded_steps(chain.rows.size())].push_back(std::move(chain));
  }

  Walk tree{sequence.state};
  const size_t committed = line.size();
  std::map<int, int> node_of_slot;
  for (int row = certain; row < rows.size(); ++row) {
    line.resize(committed);
    int parent = -1;
    for (const int slot : rows[row].path) {
      const bool is_own = slot == rows[row].path.back();
      const auto [known, is_new] = node_of_slot.try_emplace(slot, static_cast<int>(tree.rows.size()));
      if (is_own && !sequence.slots.contains(slot)) sequence.slots[slot] = records_.take();
      line.push_back(is_own   ? first_row + row
                     : is_new ? pass.recall(sequence.slots.at(slot))
                              : tree.steps[(known->second + 1) * taps_ - 1]);
      if (is_new) {
        add_node(tree, is_own ? first_row + row : -1);
        tree.parents.push_back(parent);
      }
      parent = known->second;
    }
    pass.written[first_row + row] = sequence.slots[rows[row].path.back()];
  }
  if (!tree.rows.empty()) pass.trees.push_back(std::move(tree));
}

void StateCache::add_feeds(Pass& pass, Feeds& feeds) const {
  std::vector<int32_t> order(pass.padded);
  int outputs = 0;
  const auto add_group = [&](const std::string& name, std::span<const Walk> walks, int length) {
    std::vector<int32_t> steps, from;
    for (const Walk& walk : walks) {
      steps.insert(steps.end(), walk.steps.begin(), walk.steps.end());
      for (int head = 0; head < heads_; ++head) from.push_back(walk.from * heads_ + head);
      steps.resize(from.size() / heads_ * length * taps_, pass.blank());
      for (int node = 0; node < walk.rows.size(); ++node) {
        if (walk.rows[node] >= 0) order[walk.rows[node]] = outputs + node;
      }
      outputs += length;
    }
    feeds.add(name + ".steps", std::move(steps));
    feeds.add(name + ".from", std::move(from));
  };

  for (int group = 0; const auto& [length, chains] : pass.chains) {
    const std::string name = fmt::format("chain{}", group++);
    add_group(name, chains, length);
    std::vector<int64_t> to;
    for (const Walk& chain : chains) {
      for (int head = 0; head < heads_; ++head) to.push_back(chain.to * heads_ + head);
    }
    feeds.add(name + ".to", std::move(to));
  }

  size_t largest = 0;
  for (const Walk& tree : pass.trees) largest = std::max(largest, tree.rows.size());
  if (largest > 0) {
    const int64_t nodes = round_up(padded_rows(static_cast<int>(largest)), tree_step_);
    add_group("tree", pass.trees, static_cast<int>(nodes));
    std::vector<float> itself(pass.trees.size() * nodes * nodes);
    for (size_t line = 0; line < pass.trees.size() * nodes; ++line) itself[line * nodes + line % nodes] = 1;
    std::vector<float> sees = itself;
    for (size_t index = 0; index < pass.trees.size(); ++index) {
      const std::vector<int>& parents = pass.trees[index].parents;
      for (size_t node = 0; node < parents.size(); ++node) {
        for (int above = parents[node]; above >= 0; above = parents[above])
          sees[(index * nodes + node) * nodes + above] = 1;
      }
    }
    feeds.add("tree.sees", std::move(sees), {nodes, nodes, 1, std::ssize(pass.trees)});
    feeds.add("tree.itself", std::move(itself), {nodes, nodes, 1, std::ssize(pass.trees)});
  }

  pass.old.resize(std::bit_ceil(std::max<size_t>(pass.old.size(), 16)), RowPool::kBlank);
  feeds.add("state.old", std::move(pass.old));
  feeds.add("state.new", std::move(pass.written));
  feeds.add("state.order", std::move(order));
}

void StateCache::prepare(std::span<const Placement> rows, int padded, Feeds& feeds) {
  if (is_empty()) return;
  Pass pass{.padded = padded, .written = std::vector<int64_t>(padded, trash_)};
  for (int first = 0, end = 0; first < rows.size(); first = end) {
    while (end < rows.size() && rows[end].sequence == rows[first].sequence) ++end;
    plan_segment(rows.subspan(first, end - first), first, pass);
  }
  for (const auto& [pool, row] : pass.spent) pool->release(row);
  states_.reserve();
  records_.reserve();
  add_feeds(pass, feeds);
}

void StateCache::promote(SequenceId id, std::span<const int> slots) {
  if (is_empty()) return;
  Sequence& sequence = sequences_[id];
  for (const int slot : slots) sequence.recent.push_back(sequence.slots.extract(slot).mapped());
  sequence.pending += static_cast<int>(slots.size());
}

void StateCache::assign(SequenceId from, SequenceId to, int length) {
  if (is_empty()) return;
  Sequence kept = length > 0 ? sequences_[from] : Sequence();
  kept.slots.clear();
  if (kept.state != RowPool::kBlank) states_.hold(kept.state);
  for (const int record : kept.recent) records_.hold(record);
  forget(to);
  sequences_[to] = std::move(kept);
}

void StateCache::forget(SequenceId id) {
  const auto entry = sequences_.extract(id);
  if (!entry) return;
  const Sequence& sequence = entry.mapped();
  if (sequence.state != RowPool::kBlank) states_.release(sequence.state);
  for (const int record : sequence.recent) records_.release(record);
  for (const auto& [slot, record] : sequence.slots) records_.release(record);
}

void StateCache::trim() {
  states_.trim([&](const std::vector<int>& moved) {
    for (auto& [id, sequence] : sequences_) sequence.state = moved[sequence.state];
  });
  records_.trim([&](const std::vector<int>& moved) {
    trash_ = moved[trash_];
    for (auto& [id, sequence] : sequences_) {
      for (int& record : sequence.recent) record = moved[record];
      for (auto& [slot, record] : sequence.slots) record = moved[record];
    }
  });
}

void StateCache::save(SequenceId id, Stretch stretch, std::string& bytes) const {
  if (is_empty() || !stretch.is_last) return;
  const Sequence& sequence = sequences_.at(id);
  put(bytes, static_cast<uint16_t>(sequence.recent.size()));
  put(bytes, static_cast<uint16_t>(sequence.pending));
  states_.read({&sequence.state, 1}, bytes);
  records_.read(std::vector(sequence.recent.begin(), sequence.recent.end()), bytes);
}

void StateCache::restore(SequenceId id, Stretch stretch, std::string_view& bytes) {
  if (is_empty() || !stretch.is_last) return;
  Sequence& sequence = sequences_[id];
  std::vector<int> records(take_number<uint16_t>(bytes));
  sequence.pending = take_number<uint16_t>(bytes);
  if (records.size() * records_.row_bytes() > bytes.size() || sequence.pending > records.size())
    fail(ErrorKind::bad_file, "a saved state has too many records");
  for (int& record : records) record = sequence.recent.emplace_back(records_.take());
  sequence.state = states_.take();
  states_.write({&sequence.state, 1}, bytes);
  records_.write(records, bytes);
}

size_t StateCache::bytes(Selection selection) const {
  if (!selection) return states_.taken() * states_.row_bytes() + (records_.taken() - 1) * records_.row_bytes();
  std::set<int> states, records;
  for (const SequenceId id : *selection) {
    const auto entry = sequences_.find(id);
    if (entry == sequences_.end()) continue;
    if (entry->second.state != RowPool::kBlank) states.insert(entry->second.state);
    records.insert(entry->second.recent.begin(), entry->second.recent.end());
    for (const auto& [slot, record] : entry->second.slots) records.insert(record);
  }
  return states.size() * states_.row_bytes() + records.size() * records_.row_bytes();
}

}  // namespace hunch::ggml
