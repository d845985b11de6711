#include "bench/report/results.h"

#include <fmt/core.h>

#include <algorithm>

namespace hunch::bench {
namespace {

double ratio(double dividend, double divisor) { return divisor > 0 ? dividend / divisor : 0; }

void add_prompt(PromptGroup& group, const PromptResult& prompt) {
  ++group.prompts;
  for (size_t engine = 0; engine < group.engines.size(); ++engine) group.engines[engine].add(prompt.engines[engine]);
}

}  // namespace

Tally Tally::of(const Timings& timings) {
  Tally tally{timings.predicted_n, timings.predicted_ms, timings.passes, timings.draft_n, timings.draft_n_accepted};
  for (const DrafterShare& share : timings.drafters) tally.accepted_by_drafter[share.name] += share.accepted;
  return tally;
}

void Tally::add(const Tally& other) {
  tokens += other.tokens;
  milliseconds += other.milliseconds;
  passes += other.passes;
  drafted += other.drafted;
  accepted += other.accepted;
  for (const auto& [name, count] : other.accepted_by_drafter) accepted_by_drafter[name] += count;
}

double Tally::rate() const { return ratio(tokens, milliseconds) * 1000; }
double Tally::per_pass(int64_t count) const { return ratio(count, passes); }
double Tally::speedup_over(const Tally& other) const { return ratio(rate(), other.rate()); }

PromptGroup DecodeResults::overall() const {
  PromptGroup all{.engines = std::vector<Tally>(engines.size())};
  for (const PromptResult& prompt : prompts) {
    if (!prompt.loops) add_prompt(all, prompt);
  }
  return all;
}

std::vector<PromptGroup> DecodeResults::categories() const {
  std::vector<PromptGroup> groups;
  for (const PromptResult& prompt : prompts) {
    if (prompt.loops) continue;
    auto group = std::ranges::find(groups, prompt.category, &PromptGroup::name);
    if (group == groups.end()) group = groups.insert(group, {prompt.category, 0, std::vector<Tally>(engines.size())});
    add_prompt(*group, prompt);
  }
  return groups;
}

size_t DecodeResults::looping_prompts() const { return std::ranges::count(prompts, true, &PromptResult::loops); }

size_t DecodeResults::differing_prompts() const {
  return std::ranges::count_if(prompts, [](const PromptResult& prompt) { return prompt.first_difference.has_value(); });
}

std::string DecodeResults::conditions() const {
  const auto shown = [](CacheType type) {
    return type == CacheType::f16 ? "F16" : type == CacheType::q8_0 ? "Q8_0" : "Q4_0";
  };
  const std::string cache = key_cache != value_cache
                                ? fmt::format("; {} keys, {} values", shown(key_cache), shown(value_cache))
                            : key_cache != CacheType::f16 ? fmt::format("; {} cache", shown(key_cache))
                                                          : "";
  return fmt::format("{}, {}, {}; {}, up to {} tokens{}", cpu, device == "cpu" ? isa_name(isa) : device,
                     threads == 0 ? "all cores" : fmt::format("{} thread{}", threads, threads == 1 ? "" : "s"),
                     temperature == 0 ? "greedy" : fmt::format("temperature {}, seed {}", temperature, seed),
                     max_tokens, cache);
}

}  // namespace hunch::bench
