#include "cli/commands/stage_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/stopwatch.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

constexpr double kSlowLinkMs = 10;
constexpr double kQuietMs = 1000;

// Keeps quiet about a task until it has lasted a while.
Reporter for_slow_tasks(Reporter reporter) {
  struct Task {
    std::string name;
    uint64_t done = 0;
    Stopwatch since_start;
  };
  reporter.on_progress = [show = reporter.on_progress, task = std::make_shared<Task>()](std::string_view name,
                                                                                        uint64_t done, uint64_t total) {
    if (task->name != name || done < task->done) *task = {.name = std::string(name)};
    task->done = done;
    if (task->since_start.milliseconds() >= kQuietMs) show(name, done, total);
    if (done == total) *task = {};
  };
  return reporter;
}

void print_plan(const StagePlan& plan) {
  const bool is_ring = plan.machines.size() > 1;
  print_notice(fmt::format("Running on {} machine{}, with room for a context of {}:", plan.machines.size(),
                           is_ring ? "s" : "", plan.context));
  for (const StagePlan::Machine& machine : plan.machines) {
    const std::string link =
        fmt::format("; link onward {:.1f} ms, {:.0f} Mbit/s", machine.delay_ms, machine.bytes_a_second * 8e-6);
    print_notice(fmt::format("  {}: layers {} to {}, {} MB, {:.1f} ms a token{}",
                             machine.address.empty() ? "this machine" : machine.address, machine.first_layer,
                             machine.end_layer - 1, machine.weight_bytes / 1'000'000, machine.token_ms,
                             is_ring ? link : ""));
  }
  print_notice(fmt::format("Predicted: {:.1f} tok/s without speculation", plan.plain_rate));
  if (is_ring && plan.alone_rate && *plan.alone_rate > plan.plain_rate) {
    print_notice(fmt::format("Warning: the model fits on this machine alone, which would be faster: {:.1f} tok/s",
                             *plan.alone_rate));
  }
  if (std::ranges::any_of(plan.machines, [](const auto& machine) { return machine.delay_ms >= kSlowLinkMs; }))
    print_notice("On slow links, the sysctl net.ipv4.tcp_slow_start_after_idle=0 on each machine can save round trips");
}

}  // namespace

void report_on_terminal(StageOptions& options) {
  options.reporter = for_slow_tasks(terminal_reporter());
  options.on_plan = print_plan;
}

}  // namespace hunch::cli
