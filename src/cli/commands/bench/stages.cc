#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <list>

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
// Plain decoding has the same rate on any text, and would take most of the time.
constexpr int kPlainTokens = 17;
constexpr uint64_t kSeed = 1;

using Decoder = std::function<Reply(Request)>;

struct ModeResult {
  std::string name;
  std::vector<Reply> replies;
  Tally tally;  // of the tokens after each reply's first, which comes with the prompt
  double prompt_milliseconds = 0;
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

RingCosts::Pass costs_of(const Model& model, const EngineOptions& options, const std::vector<double>& given) {
  if (!given.empty()) return {given[0], given[1]};
  constexpr int kLarge = 32;
  const int context = std::min(256, model.context_length() / 2);
  const std::vector<StepTime> steps = bench_steps(model, options, {context, {1, kLarge}, 5}).steps;
  return {steps[0].milliseconds, steps[1].milliseconds / kLarge};
}

RingCosts ring_costs(const Model& model, const BenchStagesCommand& command, const EngineOptions& options) {
  RingCosts costs{.machines = command.machines,
                  .target = costs_of(model, options, command.target_costs),
                  .delay = command.delay,
                  .jitter = command.jitter};
  if (options.draft_model) costs.draft = costs_of(*options.draft_model, options, command.draft_costs);
  const double row_bits = 32.0 * command.row_width.value_or(describe(model, options).width);
  if (command.megabits) costs.row_transmission = row_bits / (*command.megabits * 1e3);
  print_notice(fmt::format("Simulating with --costs {:.1f},{:.2f} --draft-costs {:.1f},{:.2f}", costs.target.step,
                           costs.target.row, costs.draft.step, costs.draft.row));
  return costs;
}

Decoder decoder_for(std::string_view mode, const Model& model, const EngineOptions& options,
                    std::optional<RingCosts> costs) {
  if (!costs) {
    return [engine = std::make_shared<Engine>(model, options)](Request request) {
      return engine->generate(std::move(request));
    };
  }
  if (mode == "local") costs->machines = 1;
  return [ring = std::make_shared<RingSimulator>(model, options, *costs)](Request request) {
    return ring->generate(std::move(request));
  };
}

ModeResult measure_mode(const std::string& mode, const Decoder& decode, const std::vector<Request>& requests) {
  ModeResult result{mode};
  for (Request request : requests) {
    if (!speculates(mode)) request.max_tokens = std::min(request.max_tokens.value_or(kPlainTokens), kPlainTokens);
    const Reply& reply = result.replies.emplace_back(decode(std::move(request)));
    Tally tally = Tally::of(reply.timings);
    --tally.tokens;
    const bool loops = is_loop(reply.tokens);
    print_notice(fmt::format("[{} {}/{}] {} tokens, {:.1f} tok/s{}", mode, result.replies.size(), requests.size(),
                             reply.tokens.size(), tally.rate(), loops ? "; loops, so it is left out" : ""));
    result.prompt_milliseconds += reply.timings.prompt_ms;
    if (!loops) result.tally.add(tally);
  }
  return result;
}

// Modes without speculation stop early.
bool have_same_ids(const std::vector<ModeResult>& results) {
  const auto agree = [](const ModeResult& one, const ModeResult& other) {
    const size_t most = speculates(one.name) && speculates(other.name) ? SIZE_MAX : kPlainTokens;
    const auto start = [&](const Reply& reply) {
      return std::span(reply.tokens).first(std::min(most, reply.tokens.size()));
    };
    return std::ranges::equal(one.replies, other.replies, std::ranges::equal, start, start);
  };
  return std::ranges::all_of(results, [&](const ModeResult& one) {
    return std::ranges::all_of(results, [&](const ModeResult& other) { return agree(one, other); });
  });
}

std::string modes_as_text(const BenchStagesCommand& command, int threads, const std::vector<ModeResult>& results) {
  std::string text = fmt::format(
      "{} {} machines of {} threads, {} ms one way, {} ms of jitter, {}\n\n",
      command.simulates ? "Simulated:" : "Measured:", command.machines, threads, command.delay, command.jitter,
      command.megabits ? fmt::format("{} Mbit/s", *command.megabits) : "no cap on bandwidth");
  const ModeResult& last = results.back();
  text += fmt::format("{:<10} {:>7} {:>8} {:>9} {:>12} {:>10} {:>16}\n", "mode", "tokens", "tok/s", "accepted",
                      "guesses/tok", "prompts s", last.name + " is");
  for (const auto& [name, replies, tally, prompt_milliseconds] : results) {
    const auto tokens = static_cast<double>(std::max<int64_t>(tally.tokens, 1));
    text += fmt::format("{:<10} {:>7} {:>8.2f} {:>8.0f}% {:>12.1f} {:>10.1f} {:>15.2f}x\n", name, tally.tokens,
                        tally.rate(), 100 * static_cast<double>(tally.accepted) / tokens,
                        static_cast<double>(tally.drafted) / tokens, prompt_milliseconds / 1000,
                        last.tally.speedup_over(tally));
  }
  return text;
}

std::string modes_as_json(const BenchStagesCommand& command, int threads, const std::vector<ModeResult>& results) {
  Json report = {{"simulated", command.simulates},
                 {"machines", command.machines},
                 {"threads", threads},
                 {"delay_ms", command.delay},
                 {"jitter_ms", command.jitter},
                 {"megabits_per_second", command.megabits ? Json(*command.megabits) : Json()},
                 {"same_ids", have_same_ids(results)}};
  for (const auto& [name, replies, tally, prompt_milliseconds] : results) {
    report["modes"][name] = {{"predicted_n", tally.tokens},
                             {"predicted_ms", tally.milliseconds},
                             {"predicted_per_second", tally.rate()},
                             {"prompt_ms", prompt_milliseconds},
                             {"passes", tally.passes},
                             {"draft_n", tally.drafted},
                             {"draft_n_accepted", tally.accepted}};
  }
  return report.dump() + '\n';
}

void print_layers(const StagePlan& plan) {
  std::vector<int> layers;
  layers.reserve(plan.machines.size());
  for (const StagePlan::Machine& machine : plan.machines) layers.push_back(machine.end_layer - machine.first_layer);
  print_notice(fmt::format("Running with --layers {}", fmt::join(layers, ",")));
}

void check(const BenchStagesCommand& command) {
  expect_within("-n", command.max_tokens, 2, 1 << 20);
  expect_within("--machines", command.machines, 2, kMaxMachines);
  expect_within("--delay", command.delay, 0.0, 1000.0);
  expect_within("--jitter", command.jitter, 0.0, 500.0);
  expect_within("--bandwidth", command.megabits.value_or(1), 1.0, 1e6);
  expect_within("--row-width", command.row_width.value_or(1), 1, 1 << 20);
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

  EngineOptions options = with_whole_speculation(command.engine, command.speculation, model);
  options.stages.on_plan = print_layers;
  if (options.threads == 0) options.threads = std::max(describe(model, options).threads / command.machines, 1);
  std::optional<RingCosts> costs;
  std::optional<LocalRing> ring;
  if (command.simulates) {
    costs = ring_costs(model, command, options);
  } else {
    options.stages.joins = ring.emplace(model, command, options).joins();
  }

  // Each mode has an engine of its own, which starts cold and has seen none of the replies.
  std::vector<ModeResult> results;
  results.reserve(command.modes.size());
  for (const std::string& mode : command.modes)
    results.push_back(measure_mode(mode, decoder_for(mode, model, options_for(mode, options), costs), requests));
  print_text((command.json ? modes_as_json : modes_as_text)(command, options.threads, results));
  if (have_same_ids(results)) return 0;
  print_error("the modes gave different ids, which is a bug in hunch");
  return kFailureExit;
}

}  // namespace hunch::cli
