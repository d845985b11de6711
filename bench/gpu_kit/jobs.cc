#include "jobs.h"

#include <fmt/format.h>

#include <cmath>
#include <iostream>

#include "base/hash.h"
#include "hunch/bench.h"
#include "hunch/ggml_choice.h"
#include "runtime/auto_device.h"
#include "runtime/device_plan.h"
#include "runtime/model_parts.h"

namespace hunch::kit {
namespace {

constexpr int kContextMargin = 512;  // and no more, so that no layer leaves the device for a long context's sake

void emit(const Json& record) { std::cout << record.dump(-1, ' ', false, Json::error_handler_t::replace) << std::endl; }

// Empty for the bundled ggml. Another may be mapped even then, if it was passed over.
std::string folder_of_loaded_ggml() {
  const std::vector<std::string> choice = describe_ggml_choice();
  if (choice.empty() || choice.back().ends_with(", which comes with hunch")) return "";
  for (const std::string& line : lines_of(text_of("/proc/self/maps"))) {
    const size_t start = line.find('/'), end = line.rfind("/libggml-base.so");
    if (end != std::string::npos) return line.substr(start, end - start);
  }
  return "";
}

void list_all_devices() {
  const DeviceList list = list_devices();
  Json devices = Json::array();
  for (const Device& each : list.devices)
    devices.push_back({each.name, each.description, each.kind, each.free_bytes, each.total_bytes});
  std::string ggml;
  for (const std::string& line : describe_ggml_choice()) ggml += line + "\n";
  emit({{"devices", devices}, {"ggml", ggml + list.trouble}, {"ggml_folder", folder_of_loaded_ggml()}});
  if (list.trouble.empty()) emit({{"drivers", describe_vulkan_drivers()}});
}

// The trial that "auto" would hold, also for a device that it would not consider.
void hold_trial(const Model& model, const EngineOptions& options) {
  const Architecture& architecture = *model.parts().architecture;
  const std::optional<BackendChoice> device = choose_device(architecture, options);
  const auto verdict = device ? obtain_verdict(*device, architecture, options) : std::nullopt;
  if (verdict) emit({{"passed", verdict->has_passed}, {"finding", verdict->finding}});
}

void time_steps(const Model& model, EngineOptions options, const Json& job) {
  for (const Json& run : job["runs"]) {
    const StepBenchOptions steps{.context = run["context"], .rows = run["rows"], .repeats = run["repeats"]};
    options.context = steps.context + kContextMargin;
    const std::optional<DevicePlan> plan = plan_device(model, {}, without_log(options));
    if (plan && !plan->holds_all()) return emit({{"partial", plan->describe()}});
    const StepBenchResult result = bench_steps(model, options, steps);
    if (result.device != options.device.name) throw std::runtime_error("the model did not run on the device");
    for (const StepTime& step : result.steps) emit({{"rows", step.rows}, {"ms", step.milliseconds}});
  }
}

// Each seeded reply is made twice, plainly and with drafts. Nothing can guess a random model's tokens, so in between
// the n-gram drafter reads the plain reply in a prompt.
void compare_replies(const Model& model, EngineOptions options, const Json& job) {
  constexpr int kPromptTokens = 16, kTreeSize = 15;
  options.drafters = {"ngram", "recycle"};
  options.tree_size = kTreeSize;
  Engine engine(model, options);
  for (uint64_t seed = 1; seed <= job["replies"]; ++seed) {
    Request request{.seed = seed, .max_tokens = job["tokens"], .log_probs = true, .reuse_prefix = false};
    for (int index = 0; index < kPromptTokens; ++index)
      request.prompt.push_back(static_cast<Token>(mix_bits(seed * kPromptTokens + index) % model.vocabulary_size()));
    request.speculate = false;
    const Reply plain = engine.generate(request);
    Request lesson{.prompt = request.prompt, .max_tokens = 1, .reuse_prefix = false};
    lesson.prompt.insert(lesson.prompt.end(), plain.tokens.begin(), plain.tokens.end());
    engine.generate(lesson);
    request.speculate = true;
    const Reply drafted = engine.generate(request);

    const size_t same = std::ranges::mismatch(plain.tokens, drafted.tokens).in1 - plain.tokens.begin();
    float drift = 0;
    for (size_t index = 0; index < same; ++index)
      drift = std::max(drift, std::abs(plain.log_probs[index] - drafted.log_probs[index]));
    emit({{"changed", plain.tokens != drafted.tokens},
          {"same", same},
          {"drift", drift},
          {"drafted", drafted.timings.draft_n},
          {"accepted", drafted.timings.draft_n_accepted}});
  }
}

}  // namespace

void run_job(const Json& job) {
  const std::string name = job["job"];
  if (name == "devices") return list_all_devices();
  const std::string file = job["model"];
  if (name == "model") return write_outlined(job["outline"].get<std::string>(), file);
  const Model model(file);
  EngineOptions options;
  options.device.name = job["device"];
  options.device.log = [](std::string_view line) { std::cerr << line << '\n'; };
  options.context = job["context"].get<int>() + kContextMargin;
  if (name == "trial") return hold_trial(model, options);
  if (name == "steps") return time_steps(model, options, job);
  compare_replies(model, options, job);
}

}  // namespace hunch::kit
