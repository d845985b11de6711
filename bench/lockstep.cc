// Compares settings of speculation to within about 1%, even on a machine whose speed drifts. Each setting has a cold
// engine of its own. All answer the same requests at once, and the one that is furthest behind runs the next pass.
//
//   lockstep [--together N] [--avx2] MODEL.gguf DRAFT.gguf PROMPTS.jsonl SETTING...
//
// A setting is `default`, `plain`, `free` (no draft model), or a pinned NODES,PASSES. The first is compared with the
// others. A line of the file has `prompt` or `turns`, and may have `system`, `max_tokens` (128) and `temperature` (0).
// N lines are answered together, as a server would.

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
  // Of the present requests:
  std::vector<RequestId> ids;
  Times times;
  int passes = 0;
  int tokens = 0;
  bool is_done = false;

  auto progress() const { return std::tuple(is_done, tokens, passes); }

  void step() {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));  // until the other engines' threads stop spinning
    double& account = tokens == 0 ? times.prompt : times.decoding;
    const Stopwatch watch;
    is_done = !engine.step();
    account += watch.milliseconds();
    ++passes;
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
  std::vector<Message> messages = {{"user", line.contains("prompt") ? line["prompt"] : line.at("turns").at(0)}};
  if (line.contains("system")) messages.insert(messages.begin(), {"system", line["system"]});
  Request request{.prompt = model.tokenize_chat(messages), .seed = 1, .max_tokens = line.value("max_tokens", 128)};
  request.sampling.temperature = line.value("temperature", 0.0f);
  if (request.sampling.temperature > 1) {  // meant to be hard to guess, so no filter narrows the choice
    request.sampling.top_k = 0;
    request.sampling.top_p = 1;
    request.sampling.min_p = 0;
  }
  return request;
}

// Returns the first runner's replies.
std::vector<Reply> answer(std::vector<Runner>& runners, std::vector<Request> requests) {
  for (Runner& runner : runners) {
    runner.ids.clear();
    runner.times = {};
    runner.passes = runner.tokens = 0;
    runner.is_done = false;
    for (Request& request : requests) {
      request.on_token = [&runner](const TokenEvent&) { ++runner.tokens; };
      runner.ids.push_back(runner.engine.submit(request));
    }
  }
  while (true) {
    Runner& last = *std::ranges::min_element(runners, {}, &Runner::progress);
    if (last.is_done) break;
    last.step();
  }
  std::vector<Reply> replies;
  for (Runner& runner : runners) {
    for (size_t i = 0; i < requests.size(); ++i) {
      const Reply reply = runner.engine.take_reply(runner.ids[i]).value();
      if (i == replies.size()) replies.push_back(reply);
      if (reply.tokens != replies[i].tokens) throw std::runtime_error(runner.setting + " changed the ids");
    }
    runner.total = {runner.total.prompt + runner.times.prompt, runner.total.decoding + runner.times.decoding};
  }
  return replies;
}

// A reply's own time includes the other engines' turns, so its estimate is taken over `decoding` instead.
void print_counts(const std::vector<Reply>& replies, double decoding) {
  double estimate = 0;
  int in = 0, out = 0, passes = 0, nodes = 0;
  for (const Reply& reply : replies) {
    in += reply.timings.cache_n + reply.timings.prompt_n;
    out += reply.timings.predicted_n;
    passes += reply.timings.passes;
    nodes += reply.timings.draft_n;
    estimate +=
        reply.timings.estimated_speedup * reply.timings.predicted_ms / decoding / static_cast<double>(replies.size());
  }
  fmt::print("{:4} in, {:3} out, {:.2f} a pass, {:.1f} nodes, estimated {:.2f}x", in, out, 1.0 * out / passes,
             1.0 * nodes / passes, estimate);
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
  std::vector<std::string> arguments(argv + 1, argv + argc);
  size_t together = 1;
  if (arguments.size() > 2 && arguments[0] == "--together") {
    together = std::max(std::stoi(arguments[1]), 1);
    arguments.erase(arguments.begin(), arguments.begin() + 2);
  }
  const std::optional<Isa> isa = std::erase(arguments, "--avx2") > 0 ? std::optional(Isa::avx2) : std::nullopt;
  if (arguments.size() < 5)
    throw std::runtime_error("usage: lockstep [--together N] [--avx2] MODEL DRAFT PROMPTS SETTING SETTING...");
  const Model model(arguments[0]);
  const Model draft(arguments[1]);
  std::ifstream prompts(arguments[2]);
  if (!prompts) throw std::runtime_error("cannot read " + arguments[2]);
  std::vector<Runner> runners;
  for (const std::string& setting : std::span(arguments).subspan(3)) {
    EngineOptions options = options_for(setting, draft);
    options.isa = isa;
    runners.push_back({setting, Engine(model, options)});
  }
  // The first touch of fresh memory takes an erratic time. The drafters learn nothing from this.
  for (Runner& runner : runners)
    runner.engine.generate({.prompt = std::vector<Token>(130), .max_tokens = 1, .speculate = false});

  while (true) {
    std::vector<Request> requests;
    for (std::string line; requests.size() < together && std::getline(prompts, line);)
      requests.push_back(request_for(nlohmann::json::parse(line), model));
    if (requests.empty()) break;
    const std::vector<Reply> replies = answer(runners, std::move(requests));
    print_counts(replies, runners[0].times.decoding);
    print_ratios(runners, &Runner::times);
  }
  fmt::print("all");
  print_ratios(runners, &Runner::total);
} catch (const std::exception& error) {
  fmt::print(stderr, "lockstep: {}\n", error.what());
  return 1;
}
