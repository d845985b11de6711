// Compares settings of speculation to within about 1%, even on a machine whose speed drifts. Each setting has a cold
// engine of its own. All answer the same request at once, and the one that is furthest behind runs the next pass.
//
//   lockstep MODEL.gguf DRAFT.gguf PROMPTS.jsonl SETTING...
//
// A setting is `default`, `plain`, `free` (no draft model), or a pinned NODES,PASSES. The first is compared with the
// others. A line of the file has `prompt` or `turns`, and may have `max_tokens` (128) and `temperature` (0).

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <thread>

#include "base/stopwatch.h"
#include "hunch/hunch.h"

namespace {

using namespace hunch;

struct Times {
  double prompt = 0;
  double decoding = 0;
};

struct Runner {
  std::string setting;
  Engine engine;
  Times total;
  // Of the present request:
  RequestId id = 0;
  Times times;
  int passes = 0;
  int tokens = 0;
  std::optional<Reply> reply;

  auto progress() const { return std::tuple(reply.has_value(), tokens, passes); }

  void step() {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));  // until the other engines' threads stop spinning
    double& account = tokens == 0 ? times.prompt : times.decoding;
    const Stopwatch watch;
    engine.step();
    account += watch.milliseconds();
    ++passes;
    reply = engine.take_reply(id);
  }
};

EngineOptions options_for(const std::string& setting, const Model& draft) {
  if (setting == "default") return {.draft_model = draft};
  if (setting == "plain") return {.drafters = std::vector<std::string>()};
  if (setting == "free") return {};
  return {.draft_model = draft,
          .tree_size = std::stoi(setting),
          .draft_passes = std::stoi(setting.substr(setting.find(',') + 1))};
}

Request request_for(const nlohmann::json& line, const Model& model) {
  const Message message{"user", line.contains("prompt") ? line["prompt"] : line.at("turns").at(0)};
  Request request{.prompt = model.tokenize_chat({&message, 1}), .seed = 1, .max_tokens = line.value("max_tokens", 128)};
  request.sampling.temperature = line.value("temperature", 0.0f);
  if (request.sampling.temperature > 1) {  // meant to be hard to guess, so no filter narrows the choice
    request.sampling.top_k = 0;
    request.sampling.top_p = 1;
    request.sampling.min_p = 0;
  }
  return request;
}

void answer(std::vector<Runner>& runners, Request request) {
  for (Runner& runner : runners) {
    runner.times = {};
    runner.passes = runner.tokens = 0;
    runner.reply.reset();
    request.on_token_text = [&runner](std::string_view, std::string_view) { ++runner.tokens; };
    runner.id = runner.engine.submit(request);
  }
  while (true) {
    Runner& last = *std::ranges::min_element(runners, {}, &Runner::progress);
    if (last.reply) break;
    last.step();
  }
  for (Runner& runner : runners) {
    if (runner.reply->tokens != runners[0].reply->tokens) throw std::runtime_error(runner.setting + " changed the ids");
    runner.total = {runner.total.prompt + runner.times.prompt, runner.total.decoding + runner.times.decoding};
  }
}

void print_ratios(const std::vector<Runner>& runners, Times Runner::*member) {
  const Times ours = runners[0].*member;
  for (size_t i = 1; i < runners.size(); ++i) {
    const Times theirs = runners[i].*member;
    fmt::print("  over {}: {:.3f}x (whole {:.3f}x)", runners[i].setting, theirs.decoding / ours.decoding,
               (theirs.prompt + theirs.decoding) / (ours.prompt + ours.decoding));
  }
  fmt::print("\n");
  static_cast<void>(std::fflush(stdout));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 5) throw std::runtime_error("usage: lockstep MODEL DRAFT PROMPTS SETTING SETTING...");
  const Model model(arguments[0]);
  const Model draft(arguments[1]);
  std::ifstream prompts(arguments[2]);
  if (!prompts) throw std::runtime_error("cannot read " + arguments[2]);
  std::vector<Runner> runners;
  for (const std::string& setting : std::span(arguments).subspan(3))
    runners.push_back({setting, Engine(model, options_for(setting, draft))});
  // The first touch of fresh memory takes an erratic time. The drafters learn nothing from this.
  for (Runner& runner : runners)
    runner.engine.generate({.prompt = std::vector<Token>(130), .max_tokens = 1, .speculate = false});

  for (std::string line; std::getline(prompts, line);) {
    answer(runners, request_for(nlohmann::json::parse(line), model));
    const Timings& timings = runners[0].reply.value().timings;
    fmt::print("{:4} in, {:3} out, {:.2f} a pass, {:.1f} nodes", timings.cache_n + timings.prompt_n,
               timings.predicted_n, 1.0 * timings.predicted_n / timings.passes, 1.0 * timings.draft_n / timings.passes);
    print_ratios(runners, &Runner::times);
  }
  fmt::print("all");
  print_ratios(runners, &Runner::total);
} catch (const std::exception& error) {
  fmt::print(stderr, "lockstep: {}\n", error.what());
  return 1;
}
