#pragma once

#include <algorithm>
#include <list>
#include <map>
#include <string>

#include "speculate/drafter_roles.h"

namespace hunch {

// Gives each tenant its own `Learner`: a lookup drafter and DraftTable, whose table all of the tenant's sequences
// share. With one table for everyone, the speed of a reply would reveal what others have written. As a DraftTable
// itself, it stands for the tenant without a name.
template <class Learner>
class PerTenant final : public Drafter, public DraftTable, public TenantTables {
 public:
  static constexpr size_t kMaxTenants = 32;  // with a name; beyond that, the one that was idle longest starts afresh

  std::string_view name() const override { return unnamed_.name(); }

  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override {
    std::vector<std::vector<Proposal>> answers;
    for (const Query& query : queries) {
      Learner* learner = of(query.sequence);
      answers.push_back(learner ? std::move(learner->propose({&query, 1})[0]) : std::vector<Proposal>());
    }
    return answers;
  }

  void begin(SequenceId sequence, const RequestInfo& info) override {
    Learner* learner = table_of(info.tenant, info.may_add_table || find(info.tenant) != tenants_.end());
    if (!info.tenant.empty()) sequences_[sequence] = learner;
    if (learner) learner->begin(sequence, info);
  }
  void observe(const Query& node, Scores logits) override {
    if (Learner* learner = of(node.sequence)) learner->observe(node, logits);
  }
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) override {
    if (Learner* learner = of(sequence)) learner->commit(sequence, context, outcomes);
  }
  void release(SequenceId sequence) override { sequences_.erase(sequence); }

  size_t bytes(Selection sequences) const override {
    return sequences ? 0 : (std::max<size_t>(tables(), 1) - 1) * unnamed_.table_bytes();
  }
  size_t new_table_bytes(std::string_view tenant) const override {
    return tenant.empty() || tables() == 0 || find(tenant) != tenants_.end() ? 0 : unnamed_.table_bytes();
  }

  bool drop_table(bool only_idle) override {
    if (tables() <= 1) return false;
    const auto is_idle = [&](const Tenant& tenant) {
      return std::ranges::none_of(sequences_, [&](const auto& entry) { return entry.second == &tenant.learner; });
    };
    auto victim = std::find_if(tenants_.rbegin(), tenants_.rend(), is_idle);
    if (victim == tenants_.rend()) {
      if (only_idle) return false;
      victim = tenants_.rbegin();
    }
    for (auto& [sequence, learner] : sequences_) {
      if (learner == &victim->learner) learner = nullptr;
    }
    tenants_.erase(std::next(victim).base());
    return true;
  }

  // Summed over the tables, except for the n-gram length `n`, which they have in common.
  std::vector<Statistic> statistics() const override {
    std::vector<Statistic> sums = unnamed_.statistics();
    for (const Tenant& tenant : tenants_) {
      const std::vector<Statistic> own = tenant.learner.statistics();
      for (size_t i = 0; i < sums.size(); ++i) sums[i].value += sums[i].name == "n" ? 0 : own[i].value;
    }
    return sums;
  }

  std::vector<int32_t> export_table() const override { return unnamed_.export_table(); }
  void import_table(std::span<const int32_t> words, int vocabulary) override {
    table_of("", true)->import_table(words, vocabulary);
  }
  Learner* table_of(std::string_view tenant, bool creates) override {
    if (tenant.empty()) {
      uses_unnamed_ |= creates;
      return &unnamed_;
    }
    const auto known = std::ranges::find(tenants_, tenant, &Tenant::name);
    if (!creates) return known == tenants_.end() ? nullptr : &known->learner;
    if (known != tenants_.end()) {
      tenants_.splice(tenants_.begin(), tenants_, known);
    } else {
      if (tenants_.size() == kMaxTenants) drop_table(/*only_idle=*/false);
      tenants_.emplace_front().name = tenant;
    }
    return &tenants_.front().learner;
  }

 private:
  struct Tenant {
    std::string name;
    Learner learner;
  };

  // The engine's working memory has room for one table, so `bytes` counts only the others.
  size_t tables() const { return tenants_.size() + (uses_unnamed_ ? 1 : 0); }

  auto find(std::string_view tenant) const { return std::ranges::find(tenants_, tenant, &Tenant::name); }

  Learner* of(SequenceId sequence) {
    const auto named = sequences_.find(sequence);
    return named == sequences_.end() ? &unnamed_ : named->second;
  }

  Learner unnamed_;
  bool uses_unnamed_ = false;
  std::list<Tenant> tenants_;                 // the latest first
  std::map<SequenceId, Learner*> sequences_;  // of named tenants; null for one that goes without a table
};

}  // namespace hunch
