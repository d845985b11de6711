// The GPU kit (docs/gpu.md): checks and times hunch on a device within a time limit, and writes one report.

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/error.h"
#include "base/os/process.h"
#include "base/system.h"
#include "hunch/ggml_choice.h"
#include "jobs.h"
#include "parts.h"

namespace hunch::kit {
namespace {

enum class Needs { nothing, device, model };

struct Part {
  const char* name;
  Outcome (*run)(Kit&, Deadline);
  Needs needs;
  double share;  // of the time, in percent. What a part leaves goes to the later ones.
};

// The suite is last, since the time that it takes to compile shaders for every tensor type is the least certain.
constexpr std::array<Part, 6> kParts = {{{"device", find_device, Needs::nothing, 8},
                                         {"model", make_model, Needs::device, 12},
                                         {"trial", try_against_cpu, Needs::model, 8},
                                         {"steps", time_beside_peer, Needs::model, 26},
                                         {"speculation", count_changed_replies, Needs::model, 14},
                                         {"conformance", run_conformance, Needs::device, 32}}};

constexpr int kIncomplete = 1, kBadUse = 2, kNoDevice = 3;

class Scratch {
 public:
  explicit Scratch(const std::filesystem::path& parent) : path_(absolute(parent / "hunch-scratch-XXXXXX")) {
    if (mkdtemp(path_.data()) == nullptr)
      fail(ErrorKind::io, "cannot write in {}: {}; see --scratch", parent.string(), std::strerror(errno));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

Outcome run_part(const Part& part, Kit& kit, Deadline deadline) {
  if (part.needs == Needs::model && kit.model.empty()) return {"Not run, since there is no model"};
  try {
    return part.run(kit, deadline);
  } catch (const std::exception& error) {
    return {"Failed: " + kit.report.anonymous(error.what())};
  }
}

int run_parts(Kit& kit, const std::vector<std::string>& chosen, Seconds limit) {
  const auto is_chosen = [&](const Part& part) { return chosen.empty() || std::ranges::count(chosen, part.name) > 0; };
  const bool needs_model =
      std::ranges::any_of(kParts, [&](const Part& part) { return is_chosen(part) && part.needs == Needs::model; });
  std::vector<Part> parts;
  double shares = 0;
  for (const Part& part : kParts) {
    if (!is_chosen(part) && part.run != find_device && (part.run != make_model || !needs_model)) continue;
    parts.push_back(part);
    shares += part.share;
  }
  const Deadline end = now() + limit;
  int status = 0;
  for (const Part& part : parts) {
    const Deadline start = now();
    kit.report.begin(part.name);
    const Outcome outcome = run_part(part, kit, start + (end - start) * part.share / shares);
    kit.report.end(outcome.result, (now() - start).count());
    if (!kit.device) return kNoDevice;
    if (!outcome.is_complete) status = kIncomplete;
    shares -= part.share;
  }
  return status;
}

int run_kit(int argc, char** argv) {
  const std::optional<std::string> prefix = os::variable("GGML_ROOT");
  if (prefix) prefer_ggml_in(*prefix);
  Options options;
  std::string report_file = "hunch-gpu-report.md", scratch_parent = ".", job;
  std::vector<std::string> chosen, names;
  names.reserve(kParts.size());
  for (const Part& part : kParts) names.emplace_back(part.name);
  double seconds = 450;  // With the waits for killed children, that stays under 8 minutes.
  CLI::App app("Checks and times hunch on a GPU, and writes one report. It uses no network.");
  app.option_defaults()->always_capture_default();
  app.add_option("--device", options.device, "Such as Vulkan1 (default: the GPU with the most free memory)");
  auto* shape = app.add_option("--shape", options.shape, "Of the random model (default: the first that fits)")
                    ->check(CLI::IsMember({"qwen3-8b", "qwen3-4b", "qwen3-0.6b", "qwen3-small"}));
  app.add_option("--model", options.model, "A GGUF file to use instead")->check(CLI::ExistingFile)->excludes(shape);
  app.add_option("--peer", options.peer, "llama-batched-bench (default: that of the ggml which hunch loads)");
  app.add_option("--rows", options.rows, "Of the timed steps")->delimiter(',')->check(CLI::Range(1, 256));
  app.add_option("--context", options.context, "Tokens before the timed steps")->check(CLI::Range(1, 8192));
  app.add_option("--replies", options.replies, "To compare with and without drafts")->check(CLI::Range(1, 1000));
  app.add_option("--tokens", options.tokens, "In each of those")->check(CLI::Range(8, 256));
  app.add_option("--only", chosen, "Parts to run (default: all)")->delimiter(',')->check(CLI::IsMember(names));
  app.add_option("--seconds", seconds, "The time limit for all parts together")->check(CLI::Range(1, 86400));
  app.add_option("--scratch", scratch_parent, "Where the model stays during the run");
  app.add_option("--report", report_file, "The file to write");
  app.add_option("--job", job)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUse;
  }
  if (!job.empty()) {
    run_job(Json::parse(job));
    return 0;
  }

  const std::filesystem::path program = os::program_path();
  catch_interrupts();
  const rlimit no_core{};  // A dump of a loaded model would take the next part's time.
  setrlimit(RLIMIT_CORE, &no_core);
  const Scratch scratch(scratch_parent);
  os::set_variable("TMPDIR", scratch.path());
  Report report(report_file, "hunch " HUNCH_MODULE_VERSION " on a GPU");
  report.hide(scratch.path(), "SCRATCH");
  report.hide(program.parent_path().parent_path(), "KIT");
  const auto hide_folder_of = [&](std::string& file, const char* stand_in) {
    if (file.empty()) return;
    file = std::filesystem::absolute(file);
    report.hide(std::filesystem::path(file).parent_path(), stand_in);
  };
  hide_folder_of(options.model, "MODELS");
  hide_folder_of(options.peer, "PEER");
  const std::filesystem::path own_ggml = prefix && !prefix->empty() ? std::filesystem::absolute(*prefix) : "";
  report.hide(own_ggml, "GGML_ROOT");
  Kit kit{options, program, scratch.path(), report};
  const int status = run_parts(kit, chosen, Seconds(seconds));
  std::printf("The report is %s\n", report_file.c_str());
  return status;
}

}  // namespace

Finished Kit::run(const Json& job, Deadline deadline) const {
  Json whole = {{"device", device ? device->name : ""}, {"model", model}, {"context", options.context}};
  whole.update(job);
  return run_child({program, "--job", whole.dump()}, deadline, scratch);
}

}  // namespace hunch::kit

int main(int argc, char** argv) {
  try {
    return hunch::kit::run_kit(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return hunch::kit::kBadUse;
  }
}
