#include "engine/batch.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"

namespace hunch {
namespace {

bool can_prefill(const Job& job) { return job.sendable() != 0 && !job.is_decoding(); }

// Tenants get equal parts, and what one does not need goes to the others. Of a tenant's part, its oldest prompt gets
// half, so that it cannot starve. The rest goes to the shortest first, so that a question does not wait for a book.
std::map<SequenceId, int> share_prefill(const Jobs& jobs, int spare) {
  struct Tenant {
    std::vector<std::pair<int, SequenceId>> prompts;  // the tokens that each job can send, and its id
    int64_t tokens = 0;
  };
  std::map<std::string_view, Tenant> by_name;
  for (const auto& [id, job] : jobs) {
    if (!can_prefill(job)) continue;
    Tenant& tenant = by_name[job.request().tenant];
    tenant.prompts.emplace_back(job.sendable(), id);
    tenant.tokens += job.sendable();
  }
  std::vector<Tenant> tenants;
  tenants.reserve(by_name.size());
  for (auto& [name, tenant] : by_name) tenants.push_back(std::move(tenant));
  std::ranges::stable_sort(tenants, {}, &Tenant::tokens);

  std::map<SequenceId, int> shares;
  for (int index = 0; index < tenants.size() && spare > 0; ++index) {
    auto& [prompts, tokens] = tenants[index];
    int rows = static_cast<int>(std::min<int64_t>(tokens, ceil_div(spare, static_cast<int>(tenants.size()) - index)));
    spare -= rows;
    rows -= shares[prompts[0].second] = std::min(prompts[0].first, (rows + 1) / 2);
    std::sort(prompts.begin(), prompts.end());
    for (const auto& [left, id] : prompts) {
      const int more = std::min(left - shares[id], rows);
      shares[id] += more;
      rows -= more;
    }
  }
  return shares;
}

// A share that ends within a joint tile is cut back to the tile's start. Of those jobs, the one that has waited longest
// gets its whole tile instead, so that a pass grows by one tile at most.
void keep_tiles_whole(std::map<SequenceId, int>& shares, Batch& batch, const Jobs& jobs, int max_rows) {
  std::optional<SequenceId> chosen;
  int rest = 0;  // from the end of its share to the end of its tile
  int rows = static_cast<int>(batch.entries.size());
  for (auto& [id, share] : shares) {
    const Job& job = jobs.at(id);
    if (const auto* tile = share > 0 ? job.images.joint_tile_across(job.sent() + share) : nullptr) {
      share = std::max(tile->first - job.sent(), 0);
      if (!chosen || job.answered_at < jobs.at(*chosen).answered_at) {
        chosen = id;
        rest = tile->end - job.sent() - share;
      }
    }
    rows += share;
  }
  if (!chosen) return;
  if (rows + rest <= max_rows) {
    shares[*chosen] += rest;
  } else if (shares[*chosen] == 0) {  // the others wait for the next pass
    shares = {{*chosen, rest}};
    batch.entries.resize(std::min<size_t>(batch.entries.size(), max_rows - rest));
  }
}

DraftRequest draft_request_for(const BatchEntry& entry, const TokenTable& table, const WindowPolicy& windows) {
  const Generation& generation = entry.job->generation;
  return {entry.id,
          generation.context(),
          generation.tokens_left() - 1,
          generation.request().sampling.temperature,
          generation.seed(),
          generation.constraint(),
          [&table](std::string_view text) { return table.leading_token(text); },
          split(windows.width, windows.split_probability, generation.timings().predicted_n + entry.split_offset)};
}

}  // namespace

Batch decoding_batch(Jobs& jobs) {
  Batch batch;
  for (auto& [id, job] : jobs) {
    if (job.unsent() > 0 && job.is_decoding()) batch.entries.push_back({id, &job, 1});
  }
  return batch;
}

int prefill_tokens_left(const Jobs& jobs) {
  constexpr int kCap = 1 << 24;  // keeps the sum within an int
  int tokens = 0;
  for (const auto& [id, job] : jobs) {
    if (can_prefill(job)) tokens = std::min(tokens + job.unsent(), kCap);
  }
  return tokens;
}

void add_prefill(Batch& batch, Jobs& jobs, int rows, int max_rows) {
  std::map<SequenceId, int> shares = share_prefill(jobs, rows);
  keep_tiles_whole(shares, batch, jobs, max_rows);
  for (const auto& [id, share] : shares) {
    if (share <= 0) continue;
    batch.entries.push_back({id, &jobs.at(id), share});
    batch.has_prefill = true;
  }
}

void add_drafts(Batch& batch, Speculator& speculator, const TokenTable& table, const WindowPolicy& windows) {
  if (batch.has_prefill) return;  // such a pass is bound by arithmetic, so it has no cheap rows for drafts
  std::vector<DraftRequest> requests;
  std::vector<BatchEntry*> drafting;
  int positions = 0;
  int longest = 0;
  for (BatchEntry& entry : batch.entries) {
    positions += entry.job->cached;
    longest = std::max(longest, entry.job->cached);
    if (!entry.job->request().speculate) continue;
    requests.push_back(draft_request_for(entry, table, windows));
    drafting.push_back(&entry);
  }
  const int plain_rows = static_cast<int>(batch.entries.size() - requests.size());
  std::vector<Draft> drafts = speculator.draft(requests, plain_rows, positions - longest, batch.overlap);
  for (size_t i = 0; i < drafts.size(); ++i) drafting[i]->draft = std::move(drafts[i]);
  std::erase_if(batch.entries, [](const BatchEntry& entry) { return entry.certain == 0 && !entry.draft; });
}

}  // namespace hunch
