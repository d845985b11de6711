#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <list>
#include <map>
#include <numeric>

#include "base/expect.h"
#include "bench/report/results.h"
#include "cli/commands/bench/prompts.h"
#include "cli/commands/bench/slow_link.h"
#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/speculation.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

using bench::Tally;

using Json = nlohmann::ordered_json;

constexpr int kMaxMachines = 16;
// Plain decoding has nearly the same rate on any text, and would take most of the time.
constexpr size_t kPlainPrompts = 3;
constexpr int kPlainTokens = 17;
constexpr uint64_t kSeed = 1;

using Decoder = std::function<Reply(Request)>;

struct ModeResult {
  std::string name;
  std::map<size_t, std::vector<Token>> replies;  // by prompt
  Tally tally;                                   // of the tokens after each reply's first, which comes with the prompt
  double prompt_milliseconds = 0;
  int64_t windows = 0;
};

// What the results were taken on.
struct RingFacts {
  int machines;
  int threads;
  double delay;  // one way
};

bool speculates(std::string_view mode) { return mode == "serial" || mode == "pipelined"; }

EngineOptions options_for(std::string_view mode, EngineOptions options) {
  if (mode == "serial") options.pipeline_depth = 1;
  if (!speculates(mode)) options.drafters = std::vector<std::string>();
  if (mode == "local") options.stages = {};
  return options;
}

// Stages in this process, each behind a slow link.
class LocalRing {
 public:
  LocalRing(const Model& model, const BenchStagesCommand& command, const EngineOptions& engine) {
    const StageServerOptions options{.listen = "127.0.0.1:0"};
    const bool is_direct = command.delay == 0 && command.jitter == 0 && !command.megabits;
    for (int stage = 1; stage < command.machines; ++stage) {
      const std::string& address = servers_.emplace_back(model, engine, options).address();
      const LinkShape shape{command.delay, command.jitter, command.megabits};
      joins_.push_back(is_direct ? address : links_.emplace_back(address, shape).address());
    }
  }

  const std::vector<std::string>& joins() const { return joins_; }

 private:
  std::list<StageServer> servers_;
  std::list<SlowLink> links_;
  std::vector<std::string> joins_;
};

RingCosts ring_costs(const Model& model, const BenchStagesCommand& command, const EngineOptions& options) {
  const auto given = [](const std::vector<double>& costs) {
    return costs.empty() ? std::nullopt : std::optional(RingCosts::Pass{costs[0], costs[1]});
  };
  const int width = command.row_width.value_or(describe(model, options).width);
  return {.machines = command.machines,
          .target = given(command.target_costs),
          .draft = given(command.draft_costs),
          .delay = command.delay,
          .jitter = command.jitter,
          .row_transmission = command.megabits ? 32.0 * width / (*command.megabits * 1e3) : 0,
          .loss = command.loss / 100,
          .row_width = width,
          .layers = command.engine.stages.layers,
          .shared_cores = command.shared_cores.value_or(0)};
}

Decoder decoder_for(std::string_view mode, const Model& model, const EngineOptions& options,
                    std::optional<RingCosts> costs) {
  if (!costs) {
    return [engine = std::make_shared<Engine>(model, options)](Request request) {
      return engine->generate(std::move(request));
    };
  }
  if (mode == "local") costs = RingCosts{.machines = 1, .target = costs->target, .draft = costs->draft};
  return [ring = std::make_shared<RingSimulator>(model, options, *costs)](Request request) {
    return ring->generate(std::move(request));
  };
}

// Plain decoding gets the shortest prompts. They are its quickest, so no speed-up is overstated.
std::vector<size_t> prompts_for(std::string_view mode, const std::vector<Request>& requests) {
  std::vector<size_t> chosen(requests.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  if (speculates(mode)) return chosen;
  std::ranges::stable_sort(chosen, {}, [&](size_t index) { return requests[index].prompt.size(); });
  chosen.resize(std::min(chosen.size(), kPlainPrompts));
  return chosen;
}

ModeResult measure_mode(const std::string& mode, const Decoder& decode, const std::vector<Request>& requests) {
  ModeResult result{mode};
  const std::vector<size_t> chosen = prompts_for(mode, requests);
  for (const size_t index : chosen) {
    Request request = requests[index];
    if (!speculates(mode)) request.max_tokens = std::min(request.max_tokens.value_or(kPlainTokens), kPlainTokens);
    const Reply reply = decode(std::move(request));
    result.replies[index] = reply.tokens;
    Tally tally = Tally::of(reply.timings);
    --tally.tokens;
    const bool loops = is_loop(reply.tokens);
    print_notice(fmt::format("[{} {}/{}] {} tokens, {:.1f} tok/s{}", mode, result.replies.size(), chosen.size(),
                             reply.tokens.size(), tally.rate(), loops ? "; loops, so it is left out" : ""));
    result.prompt_milliseconds += reply.timings.prompt_ms;
    if (loops) continue;
    result.tally.add(tally);
    result.windows += reply.timings.drafts;
  }
  return result;
}

// Modes without speculation stop early, and leave prompts out.
bool have_same_ids(const std::vector<ModeResult>& results) {
  const auto agree = [](const ModeResult& one, const ModeResult& other) {
    const size_t most = speculates(one.name) && speculates(other.name) ? SIZE_MAX : kPlainTokens;
    const auto start = [&](std::span<const Token> reply) { return reply.first(std::min(most, reply.size())); };
    return std::ranges::all_of(one.replies, [&](const auto& reply) {
      const auto same = other.replies.find(reply.first);
      return same == other.replies.end() || std::ranges::equal(start(reply.second), start(same->second));
    });
  };
  return std::ranges::all_of(results, [&](const ModeResult& one) {
    return std::ranges::all_of(results, [&](const ModeResult& other) { return agree(one, other); });
  });
}

std::string describe_links(const BenchStagesCommand& command, double delay) {
  if (!command.engine.stages.joins.empty()) return fmt::format("{:.1f} ms one way on average", delay);
  return fmt::format("{} ms one way, {} ms of jitter, {}{}", delay, command.jitter,
                     command.megabits ? fmt::format("{} Mbit/s", *command.megabits) : "no cap on bandwidth",
                     command.loss > 0 ? fmt::format(", {}% of packets lost", command.loss) : "");
}

std::string modes_as_text(const BenchStagesCommand& command, const RingFacts& ring,
                          const std::vector<ModeResult>& results) {
  std::string text =
      fmt::format("{} {} machines of {} threads, {}\n\n", command.simulates ? "Simulated:" : "Measured:", ring.machines,
                  ring.threads, describe_links(command, ring.delay));
  const ModeResult& last = results.back();
  text += fmt::format("{:<10} {:>7} {:>8} {:>9} {:>12} {:>10} {:>16}\n", "mode", "tokens", "tok/s", "accepted",
                      "guesses/tok", "prompts s", last.name + " is");
  for (const auto& [name, replies, tally, prompt_milliseconds, windows] : results) {
    const auto tokens = static_cast<double>(std::max<int64_t>(tally.tokens, 1));
    text += fmt::format("{:<10} {:>7} {:>8.2f} {:>8.0f}% {:>12.1f} {:>10.1f} {:>15.2f}x\n", name, tally.tokens,
                        tally.rate(), 100 * static_cast<double>(tally.accepted) / tokens,
                        static_cast<double>(tally.drafted) / tokens, prompt_milliseconds / 1000,
                        last.tally.speedup_over(tally));
  }
  return text;
}

std::string modes_as_json(const BenchStagesCommand& command, const RingFacts& ring,
                          const std::vector<ModeResult>& results) {
  Json report = {
      {"simulated", command.simulates},    {"machines", ring.machines},
      {"threads", ring.threads},           {"delay_ms", ring.delay},
      {"jitter_ms", command.jitter},       {"megabits_per_second", command.megabits ? Json(*command.megabits) : Json()},
      {"same_ids", have_same_ids(results)}};
  for (const auto& [name, replies, tally, prompt_milliseconds, windows] : results) {
    report["modes"][name] = {{"predicted_n", tally.tokens},
                             {"predicted_ms", tally.milliseconds},
                             {"predicted_per_second", tally.rate()},
                             {"prompt_ms", prompt_milliseconds},
                             {"passes", tally.passes},
                             {"windows", windows},
                             {"draft_n", tally.drafted},
                             {"draft_n_accepted", tally.accepted},
                             {"accepted_by_drafter", tally.accepted_by_drafter}};
  }
  return report.dump() + '\n';
}

double mean_delay(const StagePlan& plan) {
  double sum = 0;
  for (const StagePlan::Machine& machine : plan.machines) sum += machine.delay_ms;
  return sum / static_cast<double>(plan.machines.size());
}

void print_layers(const StagePlan& plan) {
  std::vector<int> layers;
  layers.reserve(plan.machines.size());
  for (const StagePlan::Machine& machine : plan.machines) layers.push_back(machine.end_layer - machine.first_layer);
  print_notice(fmt::format("Running with --layers {}", fmt::join(layers, ",")));
}

void check(const BenchStagesCommand& command) {
  if (!command.engine.stages.joins.empty() && command.modes == std::vector<std::string>{"local"})
    fail(ErrorKind::invalid_argument, "--stage needs a mode other than local");
  expect_within("-n", command.max_tokens, 2, 1 << 20);
  expect_within("--machines", command.machines, 2, kMaxMachines);
  expect_within("--delay", command.delay, 0.0, 1000.0);
  expect_within("--jitter", command.jitter, 0.0, 500.0);
  expect_within("--bandwidth", command.megabits.value_or(1), 1.0, 1e6);
  expect_within("--row-width", command.row_width.value_or(1), 1, 1 << 20);
  expect_within("--loss", command.loss, 0.0, 10.0);
  expect_within("--shared-cores", command.shared_cores.value_or(1), 1, kMaxMachines);
}

}  // namespace

int execute(const BenchStagesCommand& command) {
  check(command);
  const std::vector<Prompt> prompts = command.file ? read_prompt_lines(*command.file) : built_in_prompts();
  const Model model = for_generation(open_model(command.model));
  std::vector<Request> requests;
  requests.reserve(prompts.size());
  for (const Prompt& prompt : prompts)
    requests.push_back(
        first_turn(model, prompt, command.temperature, derive_seed(kSeed, requests.size()), command.max_tokens));

  EngineOptions options = command.engine;
  if (command.simulates) options.stages.layers.clear();  // they are the simulated machines'
  options = with_whole_speculation(std::move(options), command.speculation, model);
  const bool has_joins = !options.stages.joins.empty();
  if (options.threads == 0)
    options.threads = std::max(describe(model, options).threads / (has_joins ? 1 : command.machines), 1);
  RingFacts facts{command.machines, options.threads, command.delay};
  options.stages.on_plan = [&](const StagePlan& plan) {
    print_layers(plan);
    if (has_joins) facts = {static_cast<int>(plan.machines.size()), facts.threads, mean_delay(plan)};
  };
  std::optional<RingCosts> costs;
  std::optional<LocalRing> ring;
  if (command.simulates) {
    costs = ring_costs(model, command, options);
  } else if (!has_joins) {
    options.stages.joins = ring.emplace(model, command, options).joins();
  }

  // Each mode has an engine of its own, which starts cold and has seen none of the replies.
  std::vector<ModeResult> results;
  results.reserve(command.modes.size());
  for (const std::string& mode : command.modes)
    results.push_back(measure_mode(mode, decoder_for(mode, model, options_for(mode, options), costs), requests));
  print_text((command.json ? modes_as_json : modes_as_text)(command, facts, results));
  if (have_same_ids(results)) return 0;
  print_error("the modes gave different ids, which is a bug in hunch");
  return kFailureExit;
}

}  // namespace hunch::cli
