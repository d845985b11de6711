#include "runtime/verdict_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/hash.h"
#include "base/record_file.h"
#include "base/stopwatch.h"
#include "hub/files.h"

namespace hunch {
namespace {

constexpr RecordFormat kVerdictFormat{"device-verdict", 1};
constexpr size_t kMaxFindingBytes = 1000;
constexpr std::string_view kUnfinished = "did not finish its trial (the process crashed, or was stopped)";
// By the number of failures in a row. A pass expires too, since drivers change.
constexpr std::array<std::chrono::minutes, 4> kVerdictLives = {std::chrono::days(30), std::chrono::minutes(10),
                                                               std::chrono::days(1), std::chrono::days(7)};
constexpr int kMostCountedFailures = kVerdictLives.size() - 1;

using FileClock = std::filesystem::file_time_type::clock;

struct KeptVerdict {
  int failures = 0;  // in a row; none if it has passed
  std::string finding;
  FileClock::time_point given = FileClock::now();
  FileClock::time_point held_until = FileClock::time_point::min();  // for `find`, even if it expires

  // One from the future was given under a wrong clock.
  bool has_expired() const {
    const auto now = FileClock::now();
    return given < now - kVerdictLives[failures] || given > now + std::chrono::hours(1);
  }
  Verdict verdict() const {
    const auto left = std::chrono::ceil<std::chrono::minutes>(given + kVerdictLives[failures] - FileClock::now());
    return {failures == 0, finding, std::max(left, std::chrono::minutes(1))};
  }
};

std::optional<KeptVerdict> read_verdict(const std::filesystem::path& file) try {
  std::error_code absent;
  const FileClock::time_point written = last_write_time(file, absent);
  if (absent) return std::nullopt;
  Records records = kVerdictFormat.read(file);
  const std::vector<int32_t>& failures = records["failures"];
  const std::vector<int32_t>& text = records["finding"];
  if (failures.size() != 1 || failures[0] < 0 || text.size() > kMaxFindingBytes) return std::nullopt;
  return KeptVerdict{std::min(failures[0], kMostCountedFailures), std::string(text.begin(), text.end()), written};
} catch (const Error&) {
  return std::nullopt;
}

void write_verdict(const std::filesystem::path& file, const KeptVerdict& kept) try {
  if (file.empty()) return;
  const std::string text = kept.finding.substr(0, kMaxFindingBytes);
  kVerdictFormat.write(file,
                       {{"failures", {kept.failures}}, {"finding", std::vector<int32_t>(text.begin(), text.end())}});
} catch (const Error&) {  // the next process has its own trial
}

// Without the lock, a trial that is running would look like one that has crashed. If it takes this long, it has hung.
std::optional<hub::FileLock> lock_verdicts(const std::filesystem::path& file,
                                           const std::function<void(std::string_view line)>& log) try {
  constexpr double kPatienceMs = 60'000;
  if (file.empty()) return std::nullopt;
  const Stopwatch waiting;
  return hub::FileLock(file.parent_path() / "lock", "try a device",
                       {.on_notice = log, .is_cancelled = [&] { return waiting.milliseconds() > kPatienceMs; }});
} catch (const Error&) {
  return std::nullopt;
}

// The mark of an unfinished trial means a crash only if no trial holds the lock.
std::optional<KeptVerdict> read_settled_verdict(const std::filesystem::path& file) {
  std::optional<KeptVerdict> kept = read_verdict(file);
  if (!kept || kept->finding != kUnfinished) return kept;
  bool is_held = false;
  try {
    const hub::FileLock lock(file.parent_path() / "lock", "", {.is_cancelled = [&] { return is_held = true; }});
    return read_verdict(file);  // the trial may have ended just now
  } catch (const Error&) {
    return is_held ? std::nullopt : kept;
  }
}

class ProcessVerdicts {
 public:
  std::optional<KeptVerdict> get(uint64_t hash) const {
    const std::lock_guard lock(mutex_);
    const auto found = verdicts_.find(hash);
    return found == verdicts_.end() ? std::nullopt : std::optional(found->second);
  }

  Verdict hold(uint64_t hash, KeptVerdict kept) {
    kept.held_until = FileClock::now() + std::chrono::minutes(1);
    const std::lock_guard lock(mutex_);
    return (verdicts_[hash] = std::move(kept)).verdict();
  }

  std::mutex trial_mutex;

 private:
  mutable std::mutex mutex_;
  std::map<uint64_t, KeptVerdict> verdicts_;
};

ProcessVerdicts& process_verdicts() {
  static ProcessVerdicts verdicts;
  return verdicts;
}

}  // namespace

VerdictStore::VerdictStore(const std::filesystem::path& tuning_folder, std::string_view key) : hash_(hash_bytes(key)) {
  if (!tuning_folder.empty())
    file_ = tuning_folder / "devices" / fmt::format("{:016x}.v{}", hash_, kVerdictFormat.version);
}

std::optional<Verdict> VerdictStore::find() const {
  std::optional<KeptVerdict> kept = process_verdicts().get(hash_);
  if (kept && (!kept->has_expired() || FileClock::now() < kept->held_until)) return kept->verdict();
  kept = read_settled_verdict(file_);
  return kept && !kept->has_expired() ? std::optional(kept->verdict()) : std::nullopt;
}

std::optional<Verdict> VerdictStore::obtain(const Trial& trial,
                                            const std::function<void(std::string_view line)>& log) const {
  ProcessVerdicts& process = process_verdicts();
  const std::lock_guard turn(process.trial_mutex);
  const std::optional<KeptVerdict> own = process.get(hash_);
  if (own && !own->has_expired()) return process.hold(hash_, *own);
  const std::optional<hub::FileLock> lock = lock_verdicts(file_, log);
  const std::optional<KeptVerdict> stored = read_verdict(file_);
  if (stored && !stored->has_expired()) return process.hold(hash_, *stored);

  const int failures = std::min(1 + (stored ? stored->failures : own ? own->failures : 0), kMostCountedFailures);
  const std::optional<Verdict> verdict = trial([&] { write_verdict(file_, {failures, std::string(kUnfinished)}); });
  if (!verdict) return std::nullopt;
  const KeptVerdict kept{verdict->has_passed ? 0 : failures, verdict->finding};
  write_verdict(file_, kept);
  return process.hold(hash_, kept);
}

}  // namespace hunch
