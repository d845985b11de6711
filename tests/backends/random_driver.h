#pragma once

#include <functional>
#include <map>

#include "backends/fixture.h"

namespace hunch::test {

using Path = std::vector<Token>;
using Agreement = std::function<testing::AssertionResult(std::span<const float> row, std::span<const float> expected)>;

// Plain decoding on the reference back end: one certain node at a time, in a sequence that holds nothing else.
class PlainDecoder {
 public:
  explicit PlainDecoder(const Graph& graph, CacheTypes types = {})
      : rewinds(graph.rewinds()),
        selects(graph.shapes().back().selected),
        backend_(types),
        stage_(backend_.compile(graph)) {}

  const bool rewinds;
  const bool selects;  // rows for the nodes that want output, as a model's last layer does

  const std::vector<float>& row_after(const Path& path) {
    if (const auto known = rows_.find(path); known != rows_.end()) return known->second;
    int kept =
        static_cast<int>(std::mismatch(path.begin(), path.end() - 1, held_.begin(), held_.end()).first - path.begin());
    if (kept < held_.size()) stage_->truncate(0, kept);
    for (; kept < path.size(); ++kept) {
      rows_[Path(path.begin(), path.begin() + kept + 1)] = prefill(*stage_, 0, kept, {&path[kept], 1}).data;
    }
    held_ = path;
    return rows_[path];
  }

 private:
  ReferenceBackend backend_;
  std::unique_ptr<Stage> stage_;
  Path held_;
  std::map<Path, std::vector<float>> rows_;
};

// Drives a stage with random operations, tracks what it should hold as bare token paths, and checks every output row.
class RandomDriver {
 public:
  RandomDriver(Stage& stage, PlainDecoder& plain, uint64_t seed, Agreement agree)
      : stage_(stage), plain_(plain), random_(seed), agree_(std::move(agree)) {}

  void start_from(const Path& prompt) {
    prefill(stage_, 0, 1'000'000, prompt);
    sequences_[0].committed = prompt;
  }

  void step() {
    const SequenceId id = random_.below(kSequences);
    Sequence& sequence = sequences_[id];
    const int choice = random_.below(16);
    if (choice < 8) return extend_some();
    if (choice < 13 && !sequence.nodes.empty()) {
      const NodeId node = pick_node(sequence);
      if (choice < 12) {
        stage_.commit(id, node);
        sequence.commit(node);
      } else {
        stage_.drop(id, node);
        std::erase_if(sequence.nodes,
                      [&](const auto& entry) { return std::ranges::count(entry.second.ids, node) > 0; });
      }
      return;
    }
    if (choice == 15 && id != 0) {
      stage_.release(id);
      sequence = {};
      return;
    }
    const SequenceId from = id == 0 ? 0 : random_.below(kSequences);
    Path kept = sequences_[from].committed;
    if (plain_.rewinds) kept.resize(std::max(static_cast<int>(kept.size()) - random_.below(12), 0));
    if (from == id) {
      stage_.truncate(id, static_cast<int>(kept.size()));
    } else {
      stage_.fork(from, id, static_cast<int>(kept.size()));
    }
    sequence = {kept, {}};
  }

 private:
  static constexpr int kSequences = 3;

  struct Provisional {
    std::vector<NodeId> ids;  // from the top down to itself
    Path path;                // the committed prefix included
  };

  struct Sequence {
    Path committed;
    std::map<NodeId, Provisional> nodes;

    void commit(NodeId node) {
      committed = nodes.at(node).path;
      nodes.erase(node);
      std::erase_if(nodes, [&](const auto& entry) { return std::ranges::count(entry.second.ids, node) == 0; });
    }
  };

  NodeId pick_node(const Sequence& sequence) {
    // Recent nodes are favoured, which makes trees deep.
    const int count = static_cast<int>(sequence.nodes.size());
    return std::next(sequence.nodes.rbegin(), random_.below(random_.one_in(2) ? count : 1))->first;
  }

  void extend_some() {
    std::array<std::vector<Node>, kSequences> nodes;
    std::vector<Segment> segments;
    std::vector<Token> tokens;
    std::vector<Path> wanted;
    for (SequenceId id = 0; id < kSequences; ++id) {
      if (random_.one_in(3)) continue;
      Sequence& sequence = sequences_[id];
      const int count = random_.one_in(10) ? random_.between(30, 70) : random_.between(1, 9);
      const int certain = random_.one_in(2) ? 0 : random_.between(1, std::min(count, 3));
      for (int i = 0; i < count; ++i) {
        const NodeId parent = sequence.nodes.empty() || random_.one_in(5) ? kTip : pick_node(sequence);
        const Node& node = nodes[id].emplace_back(Node{next_node_++, parent, !random_.one_in(4)});
        Provisional added = parent == kTip ? Provisional{{}, sequence.committed} : sequence.nodes.at(parent);
        added.ids.push_back(node.id);
        added.path.push_back(tokens.emplace_back(random_.below(RandomModel::kVocabulary)));
        if (node.wants_output || !plain_.selects) wanted.push_back(added.path);
        sequence.nodes[node.id] = std::move(added);
        if (i < certain) sequence.commit(node.id);
      }
      segments.push_back({id, nodes[id], certain});
    }
    if (segments.empty()) return;
    const Rows rows = stage_.extend(segments, {.tokens = tokens}).get().blocks.at(kHidden);
    ASSERT_EQ(rows.count(), wanted.size());
    for (int row = 0; row < rows.count(); ++row) {
      ASSERT_TRUE(agree_(rows.row(row), plain_.row_after(wanted[row]))) << "at position " << wanted[row].size() - 1;
    }
  }

  Stage& stage_;
  PlainDecoder& plain_;
  Random random_;
  Agreement agree_;
  std::array<Sequence, kSequences> sequences_;
  NodeId next_node_ = 0;
};

inline void drive(Stage& stage, PlainDecoder& plain, int prompt_length, int steps, const Agreement& agree = SameBits) {
  Random random(prompt_length);
  RandomDriver driver(stage, plain, prompt_length, agree);
  driver.start_from(random_tokens(random, prompt_length));
  for (int i = 0; i < steps && !testing::Test::HasFailure(); ++i) driver.step();
}

}  // namespace hunch::test
