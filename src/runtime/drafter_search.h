#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "runtime/drafter_opener.h"
#include "runtime/drafter_record.h"

namespace hunch {

// One model's candidates, and what has become of each. A thread opens or fetches the best one that has neither failed
// nor proved poor, whenever that is not ready. Engines ask for the best that is ready, and report how it does.
// Thread-safe. Candidates are known by their names.
class DrafterSearch::Parts {
 public:
  struct Offer {
    std::string name;
    ReadyDrafter drafter;
    std::optional<AcceptanceWatch> watch;  // none for the last resort, which has nothing to give way to
  };

  struct Progress {
    std::string task;
    uint64_t done = 0;
    uint64_t total = 0;
  };

  // Opens the best candidate that needs no slow work. A drafter in `options` is the only candidate.
  Parts(const Model& target, const EngineOptions& options, const HubOptions& hub,
        std::function<void(std::string_view line)> on_notice);
  ~Parts() { stop(); }

  // Asks the hub for the drafters in the model's repository, if those are not known. Only while no thread has started.
  void look_up();
  std::vector<DraftChoice> choices() const;

  // Gives `options` the best that is ready and a reserve for the others, and starts fetching. Returns a line for the
  // user.
  std::string start(EngineOptions& options);
  bool is_named() const { return is_named_; }
  // Whether that is the same file as the model that it was made for, opened again or not.
  bool is_for(const Model& target) const;
  // Whether a drafter's file has been written or replaced since the search opened it.
  bool is_stale() const;
  // Whether `file` is the search's own find, even one that has failed since.
  bool has_opened(const OpenedFile& file) const;

  // The candidate that `file` was opened from, if any.
  std::optional<Offer> find(const OpenedFile& file) const;
  // What should take the place of the drafter `in_use`, if anything.
  std::optional<Offer> offer(const std::optional<std::string>& in_use) const;
  void announce_use(const std::string& name);
  // An engine could not load it.
  void refuse(const std::string& name, const std::string& why);
  void report(const std::string& name, Doubt doubt);
  // Writes the records that have changed much, or `at_all`.
  void save(bool at_all);
  // Why nothing is ready, if something should be.
  std::string trouble() const;

  // The progress after so long, or nothing once there is nothing to fetch.
  std::optional<Progress> progress_after(std::chrono::milliseconds pause);
  Progress progress() const;
  std::vector<std::string> take_notices();
  void stop();

 private:
  struct Entry : DrafterCandidate {
    std::optional<ReadyDrafter> ready;
    OpenedFile failed;            // what was ready before an engine refused it
    bool was_looked_for = false;  // on disk
    uint64_t announced_bytes = 0;
    std::filesystem::path record_file;
    DrafterRecord record;
    Doubt saved_doubt;

    bool is_in_the_running() const { return trouble.empty() && !record.doubt.is_poor; }
  };
  using Lock = std::unique_lock<std::mutex>;

  // The caller of these holds the lock, which the last three release while they work.
  void add_entries(const std::vector<DrafterCandidate>& candidates);
  Entry& entry_of(const std::string& name);
  const Entry* best_ready(const std::optional<std::string>& in_use) const;
  Entry* next_to_fetch();
  Offer offer_of(const Entry& entry) const;
  DrafterReserve reserve() const;
  std::string first_trouble() const;
  void pass_over(Entry& entry, const std::string& why);
  void resume();
  void look_on_disk(Lock& lock);
  void look_for(Entry& entry, Lock& lock);
  void fetch(Entry& entry, Lock& lock);

  void run();
  // Hands the waiting lines to `on_notice_`, if there is one. The caller does not hold the lock.
  void tell();

  const Model target_;
  const hub::Origin origin_;
  const DrafterOpener opener_;
  const std::function<void(std::string_view line)> on_notice_;
  const std::filesystem::path tuning_folder_;
  const std::string record_key_;
  const bool is_named_;
  const bool is_offline_;
  uint64_t room_ = UINT64_MAX;
  std::atomic<bool> is_stopping_ = false;

  mutable std::mutex mutex_;  // guards all below
  std::list<Entry> entries_;
  bool lacks_listing_ = false;
  bool is_fetching_ = false;
  Progress progress_;
  std::vector<std::string> notices_;
  std::condition_variable ended_;
  std::thread thread_;
};

}  // namespace hunch
