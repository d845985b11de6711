#include "server/protocols/timings.h"

#include <algorithm>
#include <cmath>

#include "server/refusal.h"

namespace hunch::server {
namespace {

void add_phase(Json& json, const std::string& name, int tokens, double milliseconds) {
  json[name + "_n"] = tokens;
  json[name + "_ms"] = milliseconds;
  json[name + "_per_token_ms"] = tokens > 0 ? milliseconds / tokens : 0;
  json[name + "_per_second"] = milliseconds > 0 ? tokens / milliseconds * 1000 : 0;
}

Json draft_counts(int drafted, int accepted) { return {{"draft_n", drafted}, {"draft_n_accepted", accepted}}; }

}  // namespace

Json timings_json(const Timings& timings, const Answer& answer) {
  Json json = {{"cache_n", timings.cache_n}};
  add_phase(json, "prompt", timings.prompt_n, timings.prompt_ms);
  if (timings.encoded_n > 0) json["encoded_n"] = timings.encoded_n;
  add_phase(json, "predicted", timings.predicted_n, timings.predicted_ms);
  if (answer.context > 0) json["n_ctx"] = answer.context;
  json["n_past"] = timings.cache_n + timings.prompt_n + timings.predicted_n;
  json["passes"] = timings.passes;
  json["tokens_per_pass"] = static_cast<double>(timings.predicted_n) / std::max(timings.passes, 1);
  json["drafters"] = Json::object();
  for (const auto& [name, drafted, accepted] : timings.drafters)
    json["drafters"][name] = draft_counts(drafted, accepted);
  if (!timings.missing_drafter.empty()) json["missing_drafter"] = without_paths(timings.missing_drafter);
  if (timings.draft_n == 0) {
    if (!timings.speculation_off.empty()) json["speculation_off"] = timings.speculation_off;
    return json;
  }

  json.update(draft_counts(timings.draft_n, timings.draft_n_accepted));
  if (timings.estimated_speedup > 0 && std::isfinite(timings.estimated_speedup))
    json["estimated_speedup"] = timings.estimated_speedup;
  int depth = 0;
  for (const auto& [drafted, accepted] : timings.depths)
    json["draft_by_depth"].push_back({{"depth", ++depth}, {"draft_n", drafted}, {"draft_n_accepted", accepted}});
  return json;
}

}  // namespace hunch::server
