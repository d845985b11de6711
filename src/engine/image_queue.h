#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "engine/job.h"

namespace hunch {

// A model's image encoder, before it is loaded. Each of the functions may throw.
struct ImageSource {
  std::string why_no_images = "it has no image encoder";  // unless it has `load`
  ImageLayout layout{};
  std::function<void(const ImageTile&)> check;
  std::function<std::unique_ptr<ImageEncoder>()> load;
  // A hash of the weights, for caches that outlast the process. Without a cache folder there is no function.
  std::function<uint64_t()> hash;
};

// Encodes the tiles that running jobs are about to prefill, between passes: one tile at a time, a layer at a time.
// While other jobs can run, it takes as much time as their passes do. It keeps the latest tiles' rows, for prompts that
// have the same picture after another text.
class ImageQueue {
 public:
  static constexpr int kMaxTiles = 4096;  // in one request
  // Both the rows that are kept, and those that jobs hold before no further job is served. It is two of the largest
  // pictures, or 16 of a usual size.
  static constexpr int kMaxRows = 4096;

  // A pass has about `prefill_rows` of prompts, and never more than `max_rows` in all. The clock gives milliseconds.
  ImageQueue(ImageSource source, int prefill_rows, int max_rows, std::function<double()> clock)
      : source_(std::move(source)), prefill_rows_(prefill_rows), max_rows_(max_rows), clock_(std::move(clock)) {}

  // Throws unless the model can take the request's images.
  void check(const Request& request) const;
  // Checks the request's images, and takes them from it.
  PromptImages take_images(Request& request);

  // Runs the layers that are due, and sets each job's `awaits_encoder`. A tile that fails ends its job alone, as
  // Generation::end_with does. Returns the time that it took.
  double advance(Jobs& jobs);
  // A pass has taken this long.
  void credit(double milliseconds) { credit_ = std::min(credit_, 0.0) + milliseconds; }
  // Whether a layer has run since that time.
  bool has_run_since(double time) const { return last_ran_at_ && *last_ran_at_ > time; }
  // Frees what was encoded for jobs that have sent it, paused or ended.
  void drop_stale(Jobs& jobs);
  void drop_kept_rows() { kept_.clear(); }

 private:
  using Tile = PromptImages::Tile;

  struct Encoding {
    SequenceId job;
    const Tile* tile;  // the job's
    std::unique_ptr<ImageEncoding> layers;
  };
  struct Kept {
    std::string tenant;
    PromptImages::Digest digest;
    std::shared_ptr<const Rows> rows;
  };

  const Tile* wanted_tile(const Job& job) const;
  void supply_kept_rows(Jobs& jobs);
  std::optional<SequenceId> next_in_turn(const Jobs& jobs) const;
  void run_layer(SequenceId id, Job& job);
  void keep(Kept rows);

  ImageSource source_;
  int prefill_rows_;
  int max_rows_;
  std::function<double()> clock_;
  std::optional<uint64_t> hash_;
  std::unique_ptr<ImageEncoder> encoder_;  // from the first tile on
  std::optional<Encoding> encoding_;
  std::list<Kept> kept_;  // the latest first
  double credit_ = 0;     // milliseconds that the encoder may take before the next pass
  std::optional<double> last_ran_at_;
  uint64_t turns_ = 0;
};

}  // namespace hunch
