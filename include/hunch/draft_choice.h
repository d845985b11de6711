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

// A drafter with weights that suits a model.
struct DraftChoice {
  std::string drafter;          // as in EngineOptions::drafters
  std::string name;             // for resolve_model; empty for the model's own prediction head
  std::string reason;           // in words
  uint64_t download_bytes = 0;  // roughly; 0 if it is on disk
  uint64_t memory_bytes = 0;    // roughly, without a KV cache that grows with the text
  std::string trouble;          // why it is passed over, if it is
};

// Best first: the model's own head, files beside it, published drafters, a small relative, and the general draft model.
// It downloads nothing, but may ask the hub once what else the model's repository holds.
std::vector<DraftChoice> drafter_choices(const Model& target, const EngineOptions& options = {},
                                         const HubOptions& hub = {.offline = true});
// The name of the best one that is a whole model, for resolve_model and `draft_model`, if such a model would pay.
std::optional<std::string> paired_draft_model(const Model& target);

// Gives `options` the best of those drafters that is ready, unless they name one already, and a `drafter_search`,
// through which an engine gets a better one when that has been fetched, or the next if too few drafts are accepted. It
// waits for no download, and throws nothing for a drafter that cannot be had. A search that `options` have already goes
// on. Returns a line for the user, or an empty one. `on_notice` hears all others, later too, and on any thread.
std::string add_default_drafter(EngineOptions& options, const Model& target, const HubOptions& hub,
                                const std::function<void(std::string_view line)>& on_notice = {});

// Keeps track of one model's drafters, and fetches them on a thread of low priority. Thread-safe.
class DrafterSearch {
 public:
  class Parts;  // internal
  explicit DrafterSearch(std::unique_ptr<Parts> parts);
  // Stops. A later download resumes from there.
  ~DrafterSearch();

  bool is_fetching() const;
  // The lines since the last call, if there is no `on_notice` to hear them.
  std::vector<std::string> take_notices();

  // Waits until nothing is left to fetch, and reports the progress and those lines on this thread.
  void wait(const Reporter& reporter = {});
  // For a program that is about to exit: waits only while the end is seconds away, and then stops.
  void wind_up(const Reporter& reporter = {});

  Parts& parts() const { return *parts_; }

 private:
  std::unique_ptr<Parts> parts_;
};

}  // namespace hunch
