#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "backends/local_stage.h"
#include "backends/reference/reference_backend.h"
#include "engine/scheduler.h"
#include "support/random_model.h"

namespace hunch::test {

using Tokens = std::vector<Token>;

inline constexpr int kVocabulary = RandomModel::kVocabulary;
inline constexpr Token kEnd = kVocabulary - 1;

inline Tokens bytes(std::string_view text) {
  Tokens tokens;
  for (const char byte : text) tokens.push_back(static_cast<uint8_t>(byte));
  return tokens;
}

inline std::vector<float> favouring(Token token) {
  std::vector<float> logits(kVocabulary);
  logits[token] = 9;
  return logits;
}

// Token i is byte i.
inline TokenTable byte_table() {
  auto all = std::make_shared<std::string>();
  for (int byte = 0; byte < 256; ++byte) *all += static_cast<char>(byte);
  return {kVocabulary, [all](Token token) { return std::string_view(*all).substr(std::min(token, 256), 1); },
          [](Token token) { return token == kEnd; }, bytes, [](Token /*token*/) { return "<marker>"; }};
}

// A model whose logits are any function of a node's path. Its cache is the tokens themselves, or for a given
// row its first number.
class ScriptedStage final : public LocalStage {
 public:
  using Script = std::function<std::vector<float>(const Tokens& path)>;

  explicit ScriptedStage(Script script) : LocalStage(Graph()), script_(std::move(script)) {}

  std::map<SequenceId, Tokens> committed;
  std::function<void(int rows)> on_pass;
  std::function<void(std::span<const Placement> rows)> on_rows;

  ExpertUse experts;

  ExpertUse expert_use() const override { return experts; }
  // A byte for each position, and nothing is shared.
  CacheUse cache_use(Selection selection) const override {
    CacheUse use{.page_bytes = 1};
    for (const auto& [id, tokens] : committed) {
      if (!selection || std::ranges::count(*selection, id) > 0) use.bytes += tokens.size();
    }
    return use;
  }

 private:
  Values run(std::span<const Placement> rows, Values input) override {
    if (on_pass) on_pass(static_cast<int>(rows.size()));
    if (on_rows) on_rows(rows);
    for (const auto& [row, given] : input.given) input.tokens[row] = static_cast<Token>(given[0]);
    Rows logits{kVocabulary, {}};
    for (size_t i = 0; i < rows.size(); ++i) {
      const Placement& row = rows[i];
      if (row.is_committed()) {
        committed[row.sequence].push_back(input.tokens[i]);
      } else {
        slots_[{row.sequence, row.path.back()}] = input.tokens[i];
      }
      if (!row.wants_output) continue;
      Tokens path = committed[row.sequence];
      for (const int slot : row.path) path.push_back(slots_[{row.sequence, slot}]);
      std::ranges::copy(script_(path), std::back_inserter(logits.data));
    }
    return {.blocks = {{kLogits, logits}}};
  }
  void promote(SequenceId sequence, std::span<const int> slots, int /*position*/) override {
    for (const int slot : slots) committed[sequence].push_back(slots_[{sequence, slot}]);
  }
  void assign(SequenceId from, SequenceId to, int length) override {
    committed[to] = Tokens(committed[from].begin(), committed[from].begin() + length);
  }
  void forget(SequenceId sequence) override { committed.erase(sequence); }

  Script script_;
  std::map<std::pair<SequenceId, int>, Token> slots_;
};

inline LanguageModel scripted_model(std::unique_ptr<ScriptedStage> stage) {
  Graph head;
  head.output(kLogits, head.input(kLogits, kVocabulary));
  return {std::move(stage), ReferenceBackend().compile(head)};
}

// Proposes whatever a function of the query says.
class ScriptedDrafter final : public Drafter {
 public:
  using Script = std::function<Tokens(const Query& query)>;

  explicit ScriptedDrafter(Script script) : script_(std::move(script)) {}

  std::string_view name() const override { return "scripted"; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override {
    std::vector<std::vector<Proposal>> answers;
    for (const Query& query : queries) {
      const Tokens tokens = script_(query);
      std::vector<Proposal>& proposals = answers.emplace_back();
      for (const Token token : tokens)
        proposals.push_back({token, static_cast<int>(proposals.size()), 0.99f / tokens.size()});
    }
    return answers;
  }

 private:
  Script script_;
};

inline Speculator no_drafts() { return Speculator({}); }

inline Speculator pinned(int nodes, ScriptedDrafter::Script script) {
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<ScriptedDrafter>(std::move(script)));
  return Speculator(std::move(drafters), nullptr, {.nodes = nodes});
}

// Drafts chains that follow `text`, which starts with the prompt.
inline Speculator oracle(int nodes, const Tokens& text) {
  return pinned(
      nodes, [text](const Query& query) { return query.size() < text.size() ? Tokens{text[query.size()]} : Tokens{}; });
}

inline Reply generate(Scheduler& scheduler, Request request) {
  const SequenceId id = scheduler.submit(std::move(request));
  while (scheduler.step()) {
  }
  return scheduler.take_reply(id).value();
}

}  // namespace hunch::test
