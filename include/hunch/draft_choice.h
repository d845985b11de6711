#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hunch/engine.h"
#include "hunch/hub.h"

namespace hunch {

// Every name that EngineOptions::drafters may hold.
std::vector<std::string> drafter_names();

// The drafter with weights that suits a model, if none is named.
struct DraftChoice {
  struct Candidate {
    std::string name;       // a repository of the hub
    uint64_t memory_bytes;  // at most, with its cache
  };

  std::string drafter;                // "model", "mtp", or empty for none
  std::vector<Candidate> candidates;  // for "model", best first
  std::string reason;                 // in words
};

DraftChoice choose_drafter(const Model& target);
// The name of its best candidate, for resolve_model, if a draft model would pay.
std::optional<std::string> paired_draft_model(const Model& target);

// Gives `options` the draft model of that choice, unless they name a drafter's weights or leave "model" out. It does
// not wait for the network: a model that is not ready goes into `draft_download`. It throws nothing for a model that
// cannot be had, but sets `missing_drafter`. Returns a line for the user, or an empty one. `on_notice` may be called
// later, on any thread.
std::string add_default_drafter(EngineOptions& options, const Model& target, const HubOptions& hub,
                                const std::function<void(std::string_view line)>& on_notice = {});

// Downloads and converts the first candidate that can be had, on a thread of low priority. Thread-safe.
class DraftDownload {
 public:
  DraftDownload(std::vector<DraftChoice::Candidate> candidates, HubOptions hub,
                std::function<void(std::string_view line)> on_notice = {});
  // Stops. A later download resumes from there.
  ~DraftDownload();

  uint64_t memory_bytes() const;
  std::optional<Model> model() const;
  // Why there is no model yet, or why there will be none.
  std::string trouble() const;
  bool has_ended() const;

  // Waits for the end, and reports the progress on this thread.
  void wait(const Reporter& reporter = {}) const;
  // For a program that is about to exit: waits only while the end is seconds away, and then stops.
  void wind_up(const Reporter& reporter = {});

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hunch
