#include <fmt/format.h>

#include <map>

#include "base/system.h"
#include "parts.h"

namespace hunch::kit {
namespace {

constexpr int kRounds = 3;
constexpr int kSteps = 8;  // Few, since each of llama.cpp's lengthens its KV cache by its rows.

using Figures = std::map<int, std::vector<double>>;  // by the number of rows, one from each round

std::vector<std::string> peer_command(const Kit& kit) {
  const Options& options = kit.options;
  const Device device = kit.device.value_or(Device{});
  std::vector<int> twice;  // It warms up only one shape, so each count's first figure includes compiling its shaders.
  for (const int rows : options.rows) twice.insert(twice.end(), 2, rows);
  const int cells = options.context + kSteps * std::ranges::max(options.rows) + 256;
  const std::map<std::string, std::string> flags = {{"-m", kit.model},
                                                    {"-dev", device.kind == Device::Kind::cpu ? "none" : device.name},
                                                    {"-ngl", "999"},
                                                    {"-fa", "on"},
                                                    {"-t", std::to_string(os::usable_processors().cores)},
                                                    {"-c", std::to_string(cells)},
                                                    {"-npp", std::to_string(options.context)},
                                                    {"-ntg", std::to_string(kSteps)},
                                                    {"-npl", fmt::format("{}", fmt::join(twice, ","))},
                                                    {"--output-format", "jsonl"}};
  std::vector<std::string> words = {options.peer, "-pps", "-kvu"};
  for (const auto& [flag, value] : flags) words.insert(words.end(), {flag, value});
  return words;
}

std::map<int, double> peer_times(const Finished& peer) {
  std::map<int, int> seen;
  std::map<int, double> times;
  for (const Json& record : peer.records()) {
    const int rows = record.value("pl", 0);
    if (++seen[rows] > 1) times[rows] = record.value("t_tg", 0.0) * 1000 / kSteps;
  }
  return times;
}

std::string median_text(std::vector<double> values, bool with_range = false) {
  if (values.empty()) return "-";
  std::ranges::sort(values);
  const double median = (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
  return with_range ? fmt::format("{:.2f}x ({:.2f} to {:.2f})", median, values.front(), values.back())
                    : fmt::format("{:.2f}", median);
}

std::string peer_version(const Kit& kit, Deadline deadline) {
  const Finished peer = run_child({kit.options.peer, "--version"}, deadline, kit.scratch);
  for (const std::string& line : lines_of(peer.output + peer.errors)) {
    if (line.starts_with("version")) return line;
  }
  return "of an unknown version";
}

}  // namespace

Outcome time_beside_peer(Kit& kit, Deadline deadline) {
  const Json job = {{"job", "steps"}, {"rows", kit.options.rows}, {"repeats", kSteps}};
  const std::string version = peer_version(kit, now() + (deadline - now()) / 10);
  Figures own_ms, peer_ms, ratios;
  std::string faults, log;
  int rounds = 0;
  // Another round starts only if one as long as the last would fit.
  for (Seconds last{0}; rounds < kRounds && faults.empty() && (rounds == 0 || now() + last < deadline); ++rounds) {
    const Deadline start = now();
    const Finished own = kit.run(job, start + (deadline - start) * 0.6);
    const Finished peer = run_child(peer_command(kit), deadline, kit.scratch);
    const std::map<int, double> times = peer_times(peer);
    for (const auto& [rows, ms] : times) peer_ms[rows].push_back(ms);
    for (const Json& step : own.records()) {
      const int rows = step.value("rows", 0);
      own_ms[rows].push_back(step.value("ms", 0.0));
      if (times.contains(rows)) ratios[rows].push_back(own_ms[rows].back() / times.at(rows));
    }
    log = own.errors;
    if (!own.trouble.empty()) faults += ". hunch " + own.trouble;
    if (!peer.trouble.empty() || times.empty()) {
      faults += ". llama.cpp " + (peer.trouble.empty() ? "gave no figures" : peer.trouble);
      kit.report.quote(peer.errors, 10);
    }
    last = now() - start;
  }

  std::string table = "| Rows | hunch, ms | llama.cpp, ms | hunch's time over llama.cpp's |\n|---|---|---|---|";
  for (const int rows : kit.options.rows) {
    table += fmt::format("\n| {} | {} | {} | {} |", rows, median_text(own_ms[rows]), median_text(peer_ms[rows]),
                         median_text(ratios[rows], true));
  }
  kit.report.add(fmt::format(
      "The two take turns, at a context of {}. hunch's rows are a chain of drafts, whose logits stay on the device but "
      "for the best. llama.cpp's are one token of each of so many sequences, and it copies all logits.\n\n{}",
      kit.options.context, table));
  kit.report.quote(fmt::format("{}{}, {}", log, kit.options.peer, version));
  const int first = kit.options.rows.front();
  const std::string headline =
      fmt::format("{} of llama.cpp's time for {} row{}, in {} of {} rounds", median_text(ratios[first], true), first,
                  first == 1 ? "" : "s", ratios[first].size(), kRounds);
  return {(ratios[first].empty() ? "No comparison" : headline) + faults, faults.empty()};
}

}  // namespace hunch::kit
