#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "base/os/conventions.h"
#include "base/system.h"
#include "bench/report/report.h"
#include "cli/commands/bench/peer.h"
#include "cli/commands/bench/prompts.h"
#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/speculation.h"

namespace hunch::cli {
namespace {

using bench::DecodeResults;
using bench::PromptResult;
using bench::Tally;

// Opened before the run, so that a path that cannot be written costs no time.
class ReportFiles {
 public:
  explicit ReportFiles(const std::string& prefix)
      : markdown_(prefix + ".md"), json_(prefix + ".json"), chart_(prefix + ".svg") {}

  void write(const DecodeResults& results) {
    markdown_.write(markdown_report(results));
    json_.write(json_report(results));
    chart_.write(svg_chart(results));
    for (OutputFile* file : {&markdown_, &json_, &chart_}) file->commit();
  }

 private:
  OutputFile markdown_;
  OutputFile json_;
  OutputFile chart_;
};

DecodeResults empty_results(const BenchDecodeCommand& command, const std::vector<Peer>& peers, size_t prompts) {
  const std::filesystem::path model =
      command.model.name.substr(0, command.model.name.find_last_not_of(os::kSeparators) + 1);
  DecodeResults results{.model = model.filename().string(),
                        .cpu = os::cpu_name(),
                        .isa = command.engine.isa.value_or(best_isa()),
                        .threads = command.engine.threads,
                        .key_cache = command.engine.key_cache,
                        .value_cache = command.engine.value_cache,
                        .max_tokens = command.max_tokens,
                        .temperature = command.temperature,
                        .seed = command.seed ? *command.seed : std::random_device()(),
                        .engines = {"hunch", "plain"},
                        .planned_prompts = prompts};
  for (const Peer& peer : peers) {
    if (std::ranges::count(results.engines, peer.name()) > 0)
      fail(ErrorKind::invalid_argument, "the name '{}' is taken; give each peer its own", peer.name());
    results.engines.push_back(peer.name());
  }
  return results;
}

// Nothing after Ctrl-C.
std::optional<Reply> generate(Engine& engine, Request request, bool speculate, const InterruptScope& interrupt) {
  request.speculate = speculate;
  const RequestId id = engine.submit(std::move(request));
  while (engine.step()) {
    if (interrupt.was_interrupted()) engine.cancel(id);
  }
  return interrupt.was_interrupted() ? std::nullopt : engine.take_reply(id);
}

std::optional<size_t> first_difference(const std::vector<Token>& a, const std::vector<Token>& b) {
  if (a == b) return std::nullopt;
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

// Nothing after Ctrl-C, since a prompt counts for all engines or for none.
std::optional<PromptResult> measure(Engine& engine, const std::vector<Peer>& peers, const Request& request,
                                    const InterruptScope& interrupt) {
  // Speculation goes first, while no drafter can have seen the reply.
  const std::optional<Reply> speculative = generate(engine, request, /*speculate=*/true, interrupt);
  if (!speculative) return std::nullopt;
  const std::optional<Reply> plain = generate(engine, request, /*speculate=*/false, interrupt);
  if (!plain) return std::nullopt;
  PromptResult result{.prompt_tokens = request.prompt.size(),
                      .seed = speculative->seed,
                      .loops = is_loop(speculative->tokens),
                      .first_difference = first_difference(speculative->tokens, plain->tokens),
                      .engines = {Tally::of(speculative->timings), Tally::of(plain->timings)}};
  if (result.loops) return result;
  for (const Peer& peer : peers) {
    const std::optional<Timings> timings = peer.complete(request, interrupt);
    if (!timings) return std::nullopt;
    result.engines.push_back(Tally::of(*timings));
  }
  return result;
}

std::string progress_line(const DecodeResults& results) {
  const PromptResult& latest = results.prompts.back();
  std::string line = fmt::format("[{}/{}] {}: {} tokens", results.prompts.size(), results.planned_prompts,
                                 latest.category, latest.engines[bench::kSpeculative].tokens);
  for (size_t engine = 0; engine < latest.engines.size(); ++engine)
    line += fmt::format(", {} {:.1f} tok/s", results.engines[engine], latest.engines[engine].rate());
  if (latest.loops) line += "; loops, so it is left out";
  if (latest.first_difference) line += fmt::format("; the ids differ from token {} on", *latest.first_difference + 1);
  return line;
}

void measure_all(const BenchDecodeCommand& command, const std::vector<Prompt>& prompts, const std::vector<Peer>& peers,
                 DecodeResults& results) {
  const Model model = for_generation(open_model(command.model));
  // One for the set: it starts cold, and learns only from earlier prompts.
  Engine engine(model, with_whole_speculation(command.engine, command.speculation, model));
  results.device = engine.status().device;
  const InterruptScope interrupt;
  for (size_t index = 0; index < prompts.size(); ++index) {
    const Prompt& prompt = prompts[index];
    try {
      const Request request =
          first_turn(model, prompt, results.temperature, derive_seed(results.seed, index), results.max_tokens);
      std::optional<PromptResult> result = measure(engine, peers, request, interrupt);
      if (!result) return;
      result->category = prompt.category.empty() ? "other" : prompt.category;
      results.prompts.push_back(std::move(*result));
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", prompt.origin, error.what());
    }
    print_notice(progress_line(results));
  }
}

}  // namespace

int execute(const BenchDecodeCommand& command) {
  if (command.max_tokens < 2)
    fail(ErrorKind::invalid_argument, "-n must be at least 2, since the first token comes with the prompt");
  const std::vector<Prompt> prompts = command.file ? read_prompt_lines(*command.file) : built_in_prompts();
  const std::vector<Peer> peers(command.peers.begin(), command.peers.end());
  DecodeResults results = empty_results(command, peers, prompts.size());
  std::optional<ReportFiles> files;
  if (command.output) files.emplace(*command.output);
  for (const Peer& peer : peers) peer.check_ready();

  measure_all(command, prompts, peers, results);
  if (results.prompts.empty()) return kInterruptedExit;  // and earlier reports stay in place
  print_text(command.json ? json_report(results) : markdown_report(results));
  if (files) files->write(results);
  if (results.differing_prompts() > 0 && results.device == "cpu") {
    print_error(fmt::format("speculation changed the ids of {} of {} replies, which is a bug in hunch",
                            results.differing_prompts(), results.prompts.size()));
    return kFailureExit;
  }
  return results.was_interrupted() ? kInterruptedExit : 0;
}

}  // namespace hunch::cli
