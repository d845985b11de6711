#pragma once

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "speculate/drafter.h"

namespace hunch {

// Gives each tenant its own `Learner`: a free drafter with a table that all its sequences share. How fast a reply comes
// would otherwise tell what others have written. Its own export is that of the tenant without a name.
template <class Learner>
class PerTenant final : public Drafter {
 public:
  static constexpr size_t kMaxTenants = 32;  // with a name; beyond that, the one that was idle longest starts afresh

  std::string_view name() const override { return unnamed_.name(); }

  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override {
    std::vector<std::vector<Proposal>> answers;
    for (const Query& query : queries) answers.push_back(std::move(of(query.sequence).propose({&query, 1})[0]));
    return answers;
  }

  void begin(SequenceId sequence, const Brief& brief) override {
    if (!brief.tenant.empty()) sequences_[sequence] = recall(brief.tenant);
    of(sequence).begin(sequence, brief);
  }
  void observe(const Query& node, Scores logits) override { of(node.sequence).observe(node, logits); }
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const Verdict> verdicts) override {
    of(sequence).commit(sequence, context, verdicts);
  }
  void release(SequenceId sequence) override { sequences_.erase(sequence); }

  size_t bytes(Selection sequences) const override { return sequences ? 0 : tenants_.size() * unnamed_.table_bytes(); }

  bool drop_idle_table() override {
    const auto idle =
        std::find_if(tenants_.rbegin(), tenants_.rend(), [](const Tenant& t) { return t.learner.use_count() == 1; });
    if (idle == tenants_.rend()) return false;
    tenants_.erase(std::next(idle).base());
    return true;
  }

  // Summed over the tables, but for their common `n`.
  std::vector<Statistic> statistics() const override {
    std::vector<Statistic> sums = unnamed_.statistics();
    for (const Tenant& tenant : tenants_) {
      const std::vector<Statistic> own = tenant.learner->statistics();
      for (size_t i = 0; i < sums.size(); ++i) sums[i].value += sums[i].name == "n" ? 0 : own[i].value;
    }
    return sums;
  }

  std::vector<int32_t> export_table() const override { return unnamed_.export_table(); }
  void import_table(std::span<const int32_t> words, int vocabulary) override {
    unnamed_.import_table(words, vocabulary);
  }
  Drafter* table_of(std::string_view tenant, bool makes) override {
    if (tenant.empty()) return &unnamed_;
    if (makes) return recall(tenant).get();
    const auto known = std::ranges::find(tenants_, tenant, &Tenant::name);
    return known == tenants_.end() ? nullptr : known->learner.get();
  }

 private:
  struct Tenant {
    std::string name;
    std::shared_ptr<Learner> learner;
  };

  Drafter& of(SequenceId sequence) {
    const auto named = sequences_.find(sequence);
    return named == sequences_.end() ? unnamed_ : *named->second;
  }

  std::shared_ptr<Learner> recall(std::string_view tenant) {
    if (const auto known = std::ranges::find(tenants_, tenant, &Tenant::name); known != tenants_.end()) {
      tenants_.splice(tenants_.begin(), tenants_, known);
    } else {
      if (tenants_.size() == kMaxTenants) tenants_.pop_back();
      tenants_.push_front({std::string(tenant), std::make_shared<Learner>()});
    }
    return tenants_.front().learner;
  }

  Learner unnamed_;
  std::list<Tenant> tenants_;  // the latest first
  std::map<SequenceId, std::shared_ptr<Learner>> sequences_;
};

}  // namespace hunch
