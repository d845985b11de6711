// The model, its trial and its replies.

#include <fmt/format.h>

#include "base/size_text.h"
#include "base/system.h"
#include "jobs.h"
#include "parts.h"

namespace hunch::kit {
namespace {

std::filesystem::path outline_of(const Kit& kit, const std::string& shape) {
  return kit.program.parent_path() / "outlines" / shape;
}

Finished write_model(const Kit& kit, const std::string& shape, Deadline deadline) {
  return kit.run({{"job", "model"}, {"outline", outline_of(kit, shape)}, {"model", kit.scratch / shape}}, deadline);
}

// Empty if there is room for a model of this size, of which `unwritten` bytes are not yet on the disk.
std::string shortage(const Kit& kit, uint64_t size, uint64_t unwritten) {
  constexpr uint64_t kFixedBytes = 1'000'000'000;  // the plan's reserve, and the work that any model needs
  constexpr uint64_t kProbeBytes = 1'500'000'000;  // bench_steps measures the RAM's speed on 1 GiB
  const Device device = kit.device.value_or(Device{});
  const uint64_t loaded = size + size / 3;  // with the KV cache and the work of 256 rows
  const uint64_t in_ram = kProbeBytes + (device.kind == Device::Kind::gpu ? size / 8 : loaded);
  for (const auto& [where, needed, free] :
       {std::tuple("the disk (see --scratch)", unwritten + unwritten / 10, uint64_t{space(kit.scratch).available}),
        std::tuple("the device", loaded + kFixedBytes, device.free_bytes),
        std::tuple("RAM", in_ram, os::available_ram().value_or(UINT64_MAX))}) {
    if (needed > free) return fmt::format("it needs {} of {}, which has {}", size_text(needed), where, size_text(free));
  }
  return "";
}

struct Replies {
  int count = 0, changed = 0, same = 0, drafted = 0, accepted = 0;
  double drift = 0;
};

// Adds a row to the table.
Replies tally(const Finished& job, const std::string& title, std::string& table) {
  Replies sum;
  for (const Json& reply : job.records()) {
    ++sum.count;
    sum.changed += reply.value("changed", false) ? 1 : 0;
    sum.same += reply.value("same", 0);
    sum.drafted += reply.value("drafted", 0);
    sum.accepted += reply.value("accepted", 0);
    sum.drift = std::max(sum.drift, reply.value("drift", 0.0));
  }
  table += fmt::format("\n| {} | {} | {} | {} | {} | {} | {:.2g} |", title, sum.count, sum.changed, sum.drafted,
                       sum.accepted, sum.same, sum.drift);
  return sum;
}

}  // namespace

Outcome make_model(Kit& kit, Deadline deadline) {
  if (!kit.options.model.empty()) {
    kit.model = kit.options.model;
    const std::filesystem::path file = kit.model;
    const std::string trouble = shortage(kit, file_size(file), 0);
    return {fmt::format("{}, {}{}", kit.report.anonymous(file.filename()), size_text(file_size(file)),
                        trouble.empty() ? "" : ". It may not fit, since " + trouble),
            true};
  }
  std::vector<std::string> shapes = {"qwen3-8b", "qwen3-4b", "qwen3-0.6b"};
  if (kit.device && kit.device->kind == Device::Kind::integrated_gpu) shapes.erase(shapes.begin());  // too slow there
  if (!kit.options.shape.empty()) shapes = {kit.options.shape};
  std::string missed;
  bool is_disk_slow = false;
  for (const std::string& shape : shapes) {
    if (is_disk_slow && shape != shapes.back()) continue;
    const uint64_t size = size_of_outlined(outline_of(kit, shape));
    std::string trouble = shortage(kit, size, size);
    if (trouble.empty()) {
      // A slow disk leaves time for the smallest shape.
      const Finished job =
          write_model(kit, shape, shape == shapes.back() ? deadline : deadline - (deadline - now()) / 4);
      kit.report.quote(job.errors);
      if (job.trouble.empty()) {
        kit.model = kit.scratch / shape;
        kit.report.add("Its matrices have the types of Q4_K_M, and random weights.");
        return {fmt::format("{}The shape of {}, {}", missed, shape, size_text(size)), true};
      }
      is_disk_slow = job.was_cut;
      trouble = "writing it " + job.trouble;
      remove(kit.scratch / shape);
    }
    missed += fmt::format("Not {}, since {}. ", shape, trouble);
  }
  return {missed + "There is no model"};
}

Outcome try_against_cpu(Kit& kit, Deadline deadline) {
  const Finished job = kit.run({{"job", "trial"}}, deadline);
  const std::vector<Json> verdicts = job.records();
  if (verdicts.empty()) {
    kit.report.quote(job.errors);
    return {job.trouble.empty() ? "There was no room for a trial" : "It " + job.trouble};
  }
  kit.report.add("`--device auto` takes a GPU only after this trial. The device " +
                 kit.report.anonymous(verdicts[0].value("finding", "")) + ".");
  const bool has_passed = verdicts[0].value("passed", false);
  return {has_passed ? "Passed" : "Not passed, so `auto` would leave it out", has_passed};
}

Outcome count_changed_replies(Kit& kit, Deadline deadline) {
  const std::string small = "qwen3-small";
  Json job = {{"job", "replies"}, {"replies", kit.options.replies}, {"tokens", kit.options.tokens}};
  const Finished own = kit.run(job, deadline - (deadline - now()) / 8);
  job.update({{"device", "cpu"}, {"model", kit.scratch / small}, {"replies", std::min(kit.options.replies, 4)}});
  Finished control = write_model(kit, small, deadline);
  if (control.trouble.empty()) control = kit.run(job, deadline);

  std::string table =
      "| | Replies | Changed | Draft tokens verified | Accepted | Equal tokens before a change | Largest difference in "
      "their log-probabilities |\n|---|---|---|---|---|---|---|";
  const Replies device = tally(own, "The device", table), cpu = tally(control, "The CPU, with " + small, table);
  kit.report.add(fmt::format(
      "Each seeded reply of {} tokens is sampled plainly, and then with drafts that know the plain reply. The CPU must "
      "change none. Random weights give flatter distributions than trained ones.\n\n{}",
      kit.options.tokens, table));
  kit.report.quote(own.errors + control.errors);
  std::string faults;
  if (!own.trouble.empty()) faults += ". The run " + own.trouble;
  if (!control.trouble.empty()) faults += ". The CPU's run " + control.trouble;
  if (device.count > 0 && device.accepted == 0) faults += ". No draft was accepted, so this shows little";
  if (cpu.changed > 0 || cpu.drift > 0) faults += ". The CPU's replies changed, which is a bug";
  return {fmt::format("{} of {} replies changed, with {} draft tokens verified{}", device.changed, device.count,
                      device.drafted, faults),
          faults.empty()};
}

}  // namespace hunch::kit
