#include <nlohmann/json.hpp>

#include "bench/report/report.h"

namespace hunch::bench {
namespace {

using Json = nlohmann::ordered_json;

Json engines_json(const std::vector<std::string>& names, const std::vector<Tally>& tallies) {
  Json engines = Json::object();
  for (size_t engine = 0; engine < tallies.size(); ++engine) {
    const Tally& tally = tallies[engine];
    Json json = {{"predicted_n", tally.tokens},
                 {"predicted_ms", tally.milliseconds},
                 {"predicted_per_second", tally.rate()},
                 {"passes", tally.passes},
                 {"tokens_per_pass", tally.per_pass(tally.tokens)},
                 {"draft_n", tally.drafted},
                 {"draft_n_accepted", tally.accepted}};
    for (const auto& [drafter, count] : tally.accepted_by_drafter)
      json["accepted_per_pass"][drafter] = tally.per_pass(count);
    if (engine != kSpeculative) json["hunch_speedup"] = tallies[kSpeculative].speedup_over(tally);
    engines[names[engine]] = std::move(json);
  }
  return engines;
}

Json group_json(const std::vector<std::string>& names, const PromptGroup& group) {
  return {{"prompts", group.prompts}, {"engines", engines_json(names, group.engines)}};
}

Json prompt_json(const std::vector<std::string>& names, const PromptResult& prompt) {
  return {{"category", prompt.category},
          {"prompt_n", prompt.prompt_tokens},
          {"seed", prompt.seed},
          {"loops", prompt.loops},
          {"first_difference", prompt.first_difference ? Json(*prompt.first_difference) : Json()},
          {"engines", engines_json(names, prompt.engines)}};
}

}  // namespace

std::string json_report(const DecodeResults& results) {
  Json categories = Json::object();
  for (const PromptGroup& group : results.categories()) categories[group.name] = group_json(results.engines, group);
  Json prompts = Json::array();
  for (const PromptResult& prompt : results.prompts) prompts.push_back(prompt_json(results.engines, prompt));
  const Json json = {{"model", results.model},
                     {"cpu", results.cpu},
                     {"isa", isa_name(results.isa)},
                     {"threads", results.threads},
                     {"n_predict", results.max_tokens},
                     {"temperature", results.temperature},
                     {"seed", results.seed},
                     {"interrupted", results.was_interrupted()},
                     {"ids_equal", results.differing_prompts() == 0},
                     {"looping_prompts", results.looping_prompts()},
                     {"overall", group_json(results.engines, results.overall())},
                     {"categories", categories},
                     {"prompts", prompts}};
  // ASCII alone, so that no name can act on a terminal. A name from the command line need not be UTF-8.
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace hunch::bench
