#include "speculate/drafters/recycle_drafter.h"

#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "speculate/drafters/per_tenant.h"
#include "speculate/drafters/registry.h"

namespace hunch {
namespace {

// (1 - share) * a + share * b, cut to the `count` best.
std::vector<Likely> blend(std::span<const Likely> a, std::span<const Likely> b, float share, size_t count) {
  std::vector<Likely> mixed;
  const auto add = [&](std::span<const Likely> list, float weight) {
    for (const Likely& each : list) {
      if (each.probability * weight <= 0) continue;
      const auto same =
          std::find_if(mixed.begin(), mixed.end(), [&](const Likely& other) { return other.token == each.token; });
      (same == mixed.end() ? mixed.emplace_back(Likely{each.token, 0}) : *same).probability +=
          each.probability * weight;
    }
  };
  add(a, 1 - share);
  add(b, share);
  std::sort(mixed.begin(), mixed.end(), [](const Likely& x, const Likely& y) { return x.probability > y.probability; });
  mixed.resize(std::min(mixed.size(), count));
  return mixed;
}

}  // namespace

std::array<RecycleDrafter::Key, 2> RecycleDrafter::keys_of(const Query& query) {
  const Token last = query[query.size() - 1];
  return {{{query.size() > 1 ? query[query.size() - 2] : last, last}, {-1, last}}};
}

RecycleDrafter::Entry& RecycleDrafter::slot(Key key) const {
  return slots_.data<Entry>()[mix_bits(std::bit_cast<uint64_t>(key)) % kSlots];
}

const RecycleDrafter::Entry* RecycleDrafter::find(Key key) const {
  const Entry& entry = slot(key);
  return entry.rows > 0 && entry.key == key ? &entry : nullptr;
}

void RecycleDrafter::observe(const Query& node, Scores logits) {
  const std::vector<Likely> fresh = most_likely(logits, kKept);
  for (const Key key : keys_of(node)) {
    Entry& entry = slot(key);
    if (entry.rows == 0) ++used_;
    if (find(key) == nullptr) entry = {key, 0, {}};
    // A mean of the first rows, and then a moving one.
    entry.rows = std::min(entry.rows + 1, key.before < 0 ? 8 : 3);
    const std::vector<Likely> mixed = blend(entry.next, fresh, 1.0f / static_cast<float>(entry.rows), kKept);
    entry.next = {};
    std::copy(mixed.begin(), mixed.end(), entry.next.begin());
  }
}

std::vector<std::vector<Proposal>> RecycleDrafter::propose(std::span<const Query> queries) {
  std::vector<std::vector<Proposal>> answers;
  for (const Query& query : queries) {
    const auto [pair_key, single_key] = keys_of(query);
    const Entry* pair = find(pair_key);
    const Entry* single = find(single_key);
    std::vector<Proposal>& proposals = answers.emplace_back();
    if (pair == nullptr && single == nullptr) continue;

    const Entry& best = pair != nullptr ? *pair : *single;
    const int kind = (pair != nullptr ? 2 : 0) + (best.rows > 1 ? 1 : 0);
    constexpr std::array kTrust = {0.35f, 0.6f, 0.55f, 0.75f};  // below 1, since the lists come from other contexts
    for (const auto& [token, probability] :
         blend(best.next, single != nullptr ? single->list() : best.list(), 0.25f, kKept)) {
      proposals.push_back(
          {token, kind * kProbabilityClasses + probability_class(probability), probability * kTrust[kind]});
    }
  }
  return answers;
}

// The entries in use, as they lie in memory.
std::vector<int32_t> RecycleDrafter::export_table() const {
  std::vector<int32_t> words;
  for (const Entry& entry : std::span(slots_.data<Entry>(), kSlots)) {
    const auto stored = std::bit_cast<std::array<int32_t, sizeof(Entry) / sizeof(int32_t)>>(entry);
    if (entry.rows > 0) words.insert(words.end(), stored.begin(), stored.end());
  }
  return words;
}

void RecycleDrafter::import_table(std::span<const int32_t> words, int vocabulary) {
  constexpr size_t kWords = sizeof(Entry) / sizeof(int32_t);
  const auto is_valid = [&](const Likely& each) {
    return each.token >= 0 && each.token < vocabulary && each.probability >= 0 && each.probability <= 1.01f;
  };
  for (; !words.empty(); words = words.subspan(kWords)) {
    Entry entry{};
    if (words.size() >= kWords) std::memcpy(&entry, words.data(), sizeof entry);
    if (entry.rows < 1 || entry.rows > 8 || !std::all_of(entry.next.begin(), entry.next.end(), is_valid)) {
      fail(ErrorKind::bad_file, "the recycling table has an invalid entry");
    }
    if (slot(entry.key).rows == 0) ++used_;
    slot(entry.key) = entry;
  }
}

std::unique_ptr<Drafter> make_recycle_drafter() { return std::make_unique<PerTenant<RecycleDrafter>>(); }

}  // namespace hunch
