#include <fmt/format.h>

#include <map>

#include "base/os/process.h"
#include "base/system.h"
#include "parts.h"

namespace hunch::kit {
namespace {

constexpr int kRounds = 3;
constexpr int kContextGrain = 128;

using Figures = std::map<int, std::vector<double>>;  // by the number of rows, one from each round

// Each of llama.cpp's steps lengthens its KV cache by its rows. So only few rows get enough steps to thin out the
// first, in which it builds its graph.
int steps_for(int rows) { return rows <= 8 ? 32 : 8; }

// hunch's cache does not grow, so it starts at llama.cpp's mean. Rounding lets row counts share a load of the model.
int own_context(const Options& options, int rows) {
  return options.context + rows * (steps_for(rows) - 1) / 2 / kContextGrain * kContextGrain;
}

// Each run gives its figures at its end. The few rows go first, so that a slow device still has theirs.
Json own_job(const Options& options) {
  std::map<std::pair<int, int>, std::vector<int>> groups;
  for (const int rows : options.rows) groups[{own_context(options, rows), -steps_for(rows)}].push_back(rows);
  Json runs = Json::array();
  for (const auto& [key, rows] : groups)
    runs.push_back({{"context", key.first}, {"repeats", steps_for(rows.front())}, {"rows", rows}});
  return {{"job", "steps"}, {"runs", runs}};
}

struct Peer {
  std::filesystem::path program, libraries;
};

// Unless one is named, the llama.cpp that was installed with the ggml which hunch has loaded.
Peer find_peer(const Kit& kit) {
  if (!kit.options.peer.empty()) return {kit.options.peer};
  if (kit.ggml_folder.empty()) return {kit.program.parent_path() / "llama-batched-bench"};
  std::filesystem::path prefix = kit.ggml_folder.parent_path();
  if (prefix.filename() == "lib") prefix = prefix.parent_path();  // as in lib/x86_64-linux-gnu
  if (prefix != "/usr" && prefix != "/usr/local") kit.report.hide(prefix, "GGML_ROOT");
  return {prefix / "bin/llama-batched-bench", kit.ggml_folder};
}

// `cmake --install` leaves a program without a path to its libraries.
Finished run_peer(const Kit& kit, const Peer& peer, std::vector<std::string> words, Deadline deadline) {
  const std::optional<std::string> before = os::variable("LD_LIBRARY_PATH");
  if (!peer.libraries.empty())
    os::set_variable("LD_LIBRARY_PATH", peer.libraries.string() + (before && !before->empty() ? ":" + *before : ""));
  words.insert(words.begin(), peer.program);
  Finished finished = run_child(std::move(words), deadline, kit.scratch);
  os::set_variable("LD_LIBRARY_PATH", before);
  return finished;
}

std::vector<std::string> peer_arguments(const Kit& kit, const std::vector<int>& counts, int steps) {
  const Options& options = kit.options;
  const Device device = kit.device.value_or(Device{});
  std::vector<int> twice;  // It warms up only one shape, so each count's first figure includes compiling its shaders.
  for (const int rows : counts) twice.insert(twice.end(), 2, rows);
  const int cells = options.context + steps * std::ranges::max(counts) + 256;
  const std::map<std::string, std::string> flags = {{"-m", kit.model},
                                                    {"-dev", device.kind == Device::Kind::cpu ? "none" : device.name},
                                                    {"-ngl", "999"},
                                                    {"-fa", "on"},
                                                    {"-t", std::to_string(os::usable_processors().cores)},
                                                    {"-c", std::to_string(cells)},
                                                    {"-npp", std::to_string(options.context)},
                                                    {"-ntg", std::to_string(steps)},
                                                    {"-npl", fmt::format("{}", fmt::join(twice, ","))},
                                                    {"--output-format", "jsonl"}};
  std::vector<std::string> words = {"-pps", "-kvu"};
  for (const auto& [flag, value] : flags) words.insert(words.end(), {flag, value});
  return words;
}

// Fills in the milliseconds by the number of rows, and stops at the first run that has trouble.
Finished time_peer(const Kit& kit, const Peer& peer, Deadline deadline, std::map<int, double>& times) {
  std::map<int, std::vector<int>, std::greater<>> groups;
  for (const int rows : kit.options.rows) groups[steps_for(rows)].push_back(rows);
  Finished run;
  for (const auto& [steps, counts] : groups) {
    run = run_peer(kit, peer, peer_arguments(kit, counts, steps), deadline);
    std::map<int, int> seen;
    for (const Json& record : run.records()) {
      const int rows = record.value("pl", 0);
      if (++seen[rows] > 1) times[rows] = record.value("t_tg", 0.0) * 1000 / steps;
    }
    if (!run.trouble.empty()) break;
  }
  return run;
}

std::string median_text(std::vector<double> values, bool with_range = false) {
  if (values.empty()) return "-";
  std::ranges::sort(values);
  const double median = (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
  return with_range ? fmt::format("{:.2f}x ({:.2f} to {:.2f})", median, values.front(), values.back())
                    : fmt::format("{:.2f}", median);
}

std::string peer_version(const Kit& kit, const Peer& peer, Deadline deadline) {
  const Finished run = run_peer(kit, peer, {"--version"}, deadline);
  for (const std::string& line : lines_of(run.output + run.errors)) {
    if (line.starts_with("version")) return line;
  }
  return "of an unknown version";
}

}  // namespace

Outcome time_beside_peer(Kit& kit, Deadline deadline) {
  const Json job = own_job(kit.options);
  const Peer llama = find_peer(kit);
  const std::string version = peer_version(kit, llama, now() + (deadline - now()) / 10);
  Figures own_ms, peer_ms, ratios;
  std::string faults, log;
  int rounds = 0;
  double own_share = 0.6;  // of a round, until one is measured
  // Another round starts only if one as long as the last would fit.
  for (Seconds last{0}; rounds < kRounds && faults.empty() && (rounds == 0 || now() + last < deadline); ++rounds) {
    const Deadline start = now();
    const Finished own = kit.run(job, start + (deadline - start) * own_share);
    const Seconds own_time = now() - start;
    for (const Json& record : own.records()) {
      if (!record.contains("partial")) continue;
      kit.report.quote(record.value("partial", ""));
      return {"No comparison, since only a part of the model fits on the device"};
    }
    std::map<int, double> times;
    const Finished peer = exists(llama.program)
                              ? time_peer(kit, llama, deadline, times)
                              : Finished{kit.report.anonymous(
                                    fmt::format("is missing: there is no {}; see --peer", llama.program.string()))};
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
    own_share = own_time / last;
  }

  std::string table =
      "| Rows | hunch, ms | llama.cpp, ms | hunch's time over llama.cpp's | Steps | Mean cells, hunch | Mean cells, "
      "llama.cpp |\n|---|---|---|---|---|---|---|";
  for (const int rows : kit.options.rows) {
    table += fmt::format("\n| {} | {} | {} | {} | {} | {} | {} |", rows, median_text(own_ms[rows]),
                         median_text(peer_ms[rows]), median_text(ratios[rows], true), steps_for(rows),
                         own_context(kit.options, rows) + rows, kit.options.context + rows * (steps_for(rows) + 1) / 2);
  }
  kit.report.add(fmt::format(
      "The two take turns, at a context of {}. hunch's rows are a chain of drafts, whose logits stay on the device but "
      "for the best. llama.cpp's are one token of each of so many sequences, and it copies all logits. Its KV cache "
      "grows with each step, so hunch gets a longer context for many rows. What remains favours hunch: "
      "its figure is the median of warm steps, while llama.cpp's is a mean that includes building its graph, at the "
      "first step and as its cache grows.\n\n{}",
      kit.options.context, table));
  kit.report.quote(fmt::format("{}{}, {}", log, llama.program.string(), version));
  const int first = kit.options.rows.front();
  const std::string headline =
      fmt::format("{} of llama.cpp's time for {} row{}, in {} of {} rounds", median_text(ratios[first], true), first,
                  first == 1 ? "" : "s", ratios[first].size(), kRounds);
  return {(ratios[first].empty() ? "No comparison" : headline) + faults, faults.empty()};
}

}  // namespace hunch::kit
