#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

#include "runtime/trial.h"

namespace hunch {

// Remembers one device's verdict for one model: in this process, and in a file unless the tuning folder is empty.
// Every verdict expires. A failure does so soon at first, since its cause may have been a Ctrl-C or another program.
// Thread-safe. Trouble with the file is ignored.
class VerdictStore {
 public:
  // Calls `on_start` before it touches the device. Gives nothing if there can be no trial now.
  using Trial = std::function<std::optional<Verdict>(const std::function<void()>& on_start)>;

  // `key` has all that the verdict depends on.
  VerdictStore(const std::filesystem::path& tuning_folder, std::string_view key);

  // Never waits for a trial. One that is still running has no verdict.
  std::optional<Verdict> find() const;
  // Runs the trial unless there is a verdict. One that has started and never returns counts as a failure. Trials take
  // turns, also among processes. For the next minute, `find` gives the same, so that all plans for one load agree.
  std::optional<Verdict> obtain(const Trial& trial, const std::function<void(std::string_view line)>& log = {}) const;

 private:
  uint64_t hash_;
  std::filesystem::path file_;
};

}  // namespace hunch
