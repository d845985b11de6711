#include <fmt/format.h>

#include "base/os/process.h"
#include "parts.h"

namespace hunch::kit {
namespace {

struct Progress {
  std::vector<std::string> begun;
  int passed = 0, skipped = 0, failed = 0;
  std::string running;  // a test that has begun and not ended
  std::string said;     // by the latest test
};

void note_failure(Report& report, Progress& progress, const std::string& how, const std::string& errors = "") {
  constexpr int kQuoted = 12;
  report.add(fmt::format("`{}` {}.", progress.running, how));
  if (++progress.failed <= kQuoted) report.quote(progress.said + errors, 12);
}

// Reads GoogleTest's output.
void follow(const std::string& output, Report& report, Progress& progress) {
  progress.running.clear();
  for (const std::string& line : lines_of(output)) {
    if (constexpr std::string_view kRun = "[ RUN      ] "; line.starts_with(kRun)) {
      progress.running = progress.begun.emplace_back(line.substr(kRun.size()));
      progress.said.clear();
    } else if (progress.running.empty()) {
      continue;
    } else if (line.starts_with("[       OK ]")) {
      ++progress.passed;
      progress.running.clear();
    } else if (line.starts_with("[  SKIPPED ]")) {
      ++progress.skipped;
      progress.running.clear();
    } else if (line.starts_with("[  FAILED  ]")) {
      note_failure(report, progress, "failed");
      progress.running.clear();
    } else {
      progress.said += line + "\n";
    }
  }
}

}  // namespace

Outcome run_conformance(Kit& kit, Deadline deadline) {
  const std::string suite = kit.program.parent_path() / "conformance_tests";
  os::set_variable("HUNCH_TEST_BACKENDS", kit.device.value_or(Device{}).name);
  const Finished listing = run_child({suite, "--gtest_list_tests"}, deadline, kit.scratch);
  const auto is_test = [](const std::string& line) { return line.starts_with("  "); };
  const int64_t total = std::ranges::count_if(lines_of(listing.output), is_test);
  if (total == 0 || !listing.trouble.empty()) {
    kit.report.quote(listing.errors);
    return {"The suite " + (listing.trouble.empty() ? "has no tests" : listing.trouble)};
  }
  kit.report.add("Every op, architecture and neural drafter on the device, against the reference back end.");

  // After a crash, the suite starts again with the tests that have not begun.
  Progress progress;
  std::string ending;
  while (progress.begun.size() < total && ending.empty()) {
    const std::string filter = fmt::format("--gtest_filter=-{}", fmt::join(progress.begun, ":"));
    const size_t before = progress.begun.size();
    const Finished run = run_child({suite, "--gtest_color=no", filter}, deadline, kit.scratch);
    follow(run.output, kit.report, progress);
    if (run.was_cut) {
      ending = fmt::format(". It {}{}", run.trouble, progress.running.empty() ? "" : ", in " + progress.running);
    } else if (!progress.running.empty()) {
      note_failure(kit.report, progress, run.trouble.empty() ? "ended the suite" : run.trouble, run.errors);
    } else if (progress.begun.size() == before || (!run.trouble.empty() && progress.failed == 0)) {
      ending = ". Outside a test, it " + (run.trouble.empty() ? "ended" : run.trouble);
      kit.report.quote(run.errors);
    }
  }
  return {fmt::format("{} of {} tests passed, {} failed, {} skipped, {} not finished{}", progress.passed, total,
                      progress.failed, progress.skipped, total - progress.passed - progress.failed - progress.skipped,
                      ending),
          progress.failed == 0 && ending.empty()};
}

}  // namespace hunch::kit
