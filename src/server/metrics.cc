#include "server/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace hunch::server {
namespace {

class Families {
 public:
  struct Label {
    std::string_view name;
    std::string_view value;
  };

  // A name that ends in "_total" is a counter's. The series of one name must be added together.
  void add(const std::string& name, const char* help, double value, const Label& label = {}) {
    if (name != last_name_)
      text_ +=
          fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, name.ends_with("_total") ? "counter" : "gauge");
    last_name_ = name;
    text_ += name;
    if (!label.name.empty()) text_ += fmt::format("{{{}=\"{}\"}}", label.name, escaped(label.value));
    text_ += fmt::format(" {}\n", value);
  }
  const std::string& text() const { return text_; }

 private:
  static std::string escaped(std::string_view value) {
    std::string result;
    for (const char c : value) {
      if (c == '\\' || c == '"' || c == '\n') result += '\\';
      result += c == '\n' ? 'n' : c;
    }
    return result;
  }

  std::string last_name_;
  std::string text_;
};

const char* name_of(FinishReason reason) {
  constexpr std::array kNames = {"stop", "length", "cancelled", "loop"};
  return kNames[static_cast<size_t>(reason)];
}

double rate(double tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; }

void add_requests(Families& out, const Totals& totals, const EngineStatus& status) {
  const auto is_deferred = [](const RequestStatus& request) {
    return request.phase == RequestStatus::Phase::waiting || request.phase == RequestStatus::Phase::paused;
  };
  const auto deferred = static_cast<double>(std::ranges::count_if(status.requests, is_deferred));
  out.add("llamacpp:requests_processing", "Requests that are running.",
          static_cast<double>(status.requests.size()) - deferred);
  out.add("llamacpp:requests_deferred", "Requests that wait for a slot or for memory.", deferred);
  out.add("llamacpp:prompt_tokens_total", "Prompt tokens computed.", totals.prompt_tokens);
  out.add("llamacpp:prompt_tokens_cached_total", "Prompt tokens found in the cache.", totals.cached_tokens);
  out.add("llamacpp:prompt_seconds_total", "Time on prompts, summed over requests.", totals.prompt_seconds);
  out.add("llamacpp:prompt_tokens_seconds", "A request's mean prompt tokens a second.",
          rate(totals.prompt_tokens, totals.prompt_seconds));
  out.add("llamacpp:tokens_predicted_total", "Tokens generated.", totals.predicted_tokens);
  out.add("llamacpp:tokens_predicted_seconds_total", "Time on replies, summed over requests.",
          totals.predicted_seconds);
  out.add("llamacpp:predicted_tokens_seconds", "A request's mean generated tokens a second.",
          rate(totals.predicted_tokens, totals.predicted_seconds));
  out.add("llamacpp:n_decode_total", "Passes of the model.", static_cast<double>(status.passes));
  for (const auto& [reason, count] : totals.requests)
    out.add("hunch:requests_total", "Finished requests.", count, {"finish_reason", name_of(reason)});
  out.add("hunch:cache_bytes", "Memory of all caches.", static_cast<double>(status.cache_bytes));
  out.add("hunch:prefixes", "Entries of the prefix cache.", status.prefixes);
  out.add("hunch:prefix_evictions_total", "Prefixes cut short or dropped.", static_cast<double>(status.evictions));
  out.add("hunch:request_pauses_total", "Times that a request gave up its memory.", static_cast<double>(status.pauses));
}

void add_experts(Families& out, const ExpertUse& use) {
  if (use.uses == 0) return;
  out.add("hunch:expert_uses_total", "Experts used, once in a pass.", static_cast<double>(use.uses));
  out.add("hunch:expert_misses_total", "Those that were read from the disk.", static_cast<double>(use.misses));
  out.add("hunch:expert_guesses_total", "Misses that were read ahead of need.", static_cast<double>(use.guessed));
  out.add("hunch:expert_read_bytes_total", "Read for experts.", static_cast<double>(use.bytes_read));
  out.add("hunch:expert_read_seconds_total", "Time that misses added to passes.", use.milliseconds / 1000);
  out.add("hunch:expert_cache_bytes", "Memory of the cached experts.", static_cast<double>(use.cached_bytes));
}

void add_drafts(Families& out, const Totals& totals) {
  out.add("llamacpp:spec_decode_num_drafts_total", "Draft trees verified.", totals.drafts);
  out.add("llamacpp:spec_decode_num_draft_tokens_total", "Draft tokens verified.", totals.all.drafted);
  out.add("llamacpp:spec_decode_num_accepted_tokens_total", "Draft tokens accepted.", totals.all.accepted);
  for (size_t depth = 0; depth < totals.accepted_by_depth.size(); ++depth) {
    out.add("llamacpp:spec_decode_num_accepted_tokens_per_pos_total", "Draft tokens accepted, by depth from 0.",
            totals.accepted_by_depth[depth], {"position", std::to_string(depth)});
  }
  for (const auto& [name, share] : totals.by_drafter)
    out.add("hunch:drafter_draft_tokens_total", "A drafter's tokens verified.", share.drafted, {"drafter", name});
  for (const auto& [name, share] : totals.by_drafter)
    out.add("hunch:drafter_accepted_tokens_total", "A drafter's tokens accepted.", share.accepted, {"drafter", name});
}

void add_counters(EngineStatus& sum, const EngineStatus& status) {
  sum.passes += status.passes;
  sum.evictions += status.evictions;
  sum.pauses += status.pauses;
  sum.experts.uses += status.experts.uses;
  sum.experts.misses += status.experts.misses;
  sum.experts.guessed += status.experts.guessed;
  sum.experts.bytes_read += status.experts.bytes_read;
  sum.experts.milliseconds += status.experts.milliseconds;
}

}  // namespace

void Totals::add(const Reply& reply) {
  const Timings& timings = reply.timings;
  ++requests[reply.finish_reason];
  prompt_tokens += timings.prompt_n;
  cached_tokens += timings.cache_n;
  prompt_seconds += timings.prompt_n > 0 ? timings.prompt_ms / 1000 : 0;
  predicted_tokens += timings.predicted_n;
  predicted_seconds += timings.predicted_ms / 1000;
  drafts += timings.drafts;
  all = {all.drafted + timings.draft_n, all.accepted + timings.draft_n_accepted};
  for (const DrafterShare& share : timings.drafters) {
    by_drafter[share.name].drafted += share.drafted;
    by_drafter[share.name].accepted += share.accepted;
  }
  accepted_by_depth.resize(std::max(accepted_by_depth.size(), timings.depths.size()));
  for (size_t depth = 0; depth < timings.depths.size(); ++depth)
    accepted_by_depth[depth] += timings.depths[depth].accepted;
}

void Metrics::report(const void* engine, EngineStatus status, Statistics statistics, std::span<const Reply> finished) {
  const std::lock_guard lock(mutex_);
  engines_[engine].first = std::move(status);
  if (!statistics.empty()) engines_[engine].second = std::move(statistics);
  for (const Reply& reply : finished) totals_.add(reply);
}

void Metrics::retire(const void* engine) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = engines_.extract(engine)) add_counters(retired_, entry.mapped().first);
}

std::string Metrics::text() const {
  const std::lock_guard lock(mutex_);
  EngineStatus all = retired_;
  std::map<std::string, size_t> figures;
  for (const auto& [engine, report] : engines_) {
    const auto& [status, statistics] = report;
    add_counters(all, status);
    all.requests.insert(all.requests.end(), status.requests.begin(), status.requests.end());
    all.cache_bytes += status.cache_bytes;
    all.experts.cached_bytes += status.experts.cached_bytes;
    all.prefixes += status.prefixes;
    for (const auto& [drafter, list] : statistics) {
      for (const auto& [name, value] : list) {
        size_t& sum = figures[fmt::format("hunch:{}_{}", drafter, name)];
        sum = name == "n" ? value : sum + value;
      }
    }
  }
  Families out;
  add_requests(out, totals_, all);
  add_experts(out, all.experts);
  add_drafts(out, totals_);
  out.add("hunch:models_loaded", "Models in memory.", static_cast<double>(engines_.size()));
  for (const auto& [spaced, value] : figures) {
    std::string name = spaced;
    std::ranges::replace(name, ' ', '_');
    out.add(name, "A drafter's own statistic.", static_cast<double>(value));
  }
  return out.text();
}

}  // namespace hunch::server
