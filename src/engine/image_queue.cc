#include "engine/image_queue.h"

#include <algorithm>
#include <cassert>
#include <climits>
#include <new>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace hunch {
namespace {

bool is_live(const Job& job) { return job.is_running() && !job.generation.is_finished(); }

bool can_any_job_run(const Jobs& jobs) {
  return std::ranges::any_of(jobs,
                             [](const auto& entry) { return is_live(entry.second) && !entry.second.awaits_encoder; });
}

}  // namespace

void ImageQueue::check(const Request& request) const {
  constexpr ErrorKind kInvalid = ErrorKind::invalid_argument;
  if (request.images.empty()) return;
  if (!source_.load) fail(kInvalid, "this model cannot see images: {}", source_.why_no_images);
  if (request.images.size() > kMaxTiles)
    fail(kInvalid, "a request's images may have {} tiles, not {}", kMaxTiles, request.images.size());
  if (request.prompt_log_probs) fail(kInvalid, "a prompt with images has no log-probabilities");
  int64_t end = 0;
  for (const auto& [position, tile] : request.images) {
    if (!tile) fail(kInvalid, "the image at position {} has no tile", position);
    source_.check(*tile);
    if (position < end) fail(kInvalid, "the image at position {} must start at {} or later", position, end);
    const int rows = source_.layout.positions(*tile);
    end = int64_t{position} + rows;
    if (end >= std::ssize(request.prompt)) {
      fail(kInvalid, "the image at position {} has {} rows, which must end before the last of the prompt's {} tokens",
           position, rows, request.prompt.size());
    }
    if (source_.layout.is_joint && rows > max_rows_) {
      fail(ErrorKind::unsupported,
           "this model reads an image's {} rows in one pass, but a pass over stages may have {}", rows, max_rows_);
    }
  }
}

PromptImages ImageQueue::take_images(Request& request) {
  check(request);
  if (request.images.empty()) return {};
  if (!hash_) hash_ = source_.hash ? source_.hash() : 0;
  PromptImages images(std::exchange(request.images, {}), source_.layout, *hash_);
  images.extend_key(request.prompt);
  return images;
}

// A job waits for all the tiles of a whole chunk, so that pictures cost it no more passes than text does.
const ImageQueue::Tile* ImageQueue::wanted_tile(const Job& job) const {
  const Tile* tile = is_live(job) ? job.images.first_unencoded(job.sent()) : nullptr;
  return tile != nullptr && tile->first < job.sent() + prefill_rows_ ? tile : nullptr;
}

void ImageQueue::supply_kept_rows(Jobs& jobs) {
  for (auto& [id, job] : jobs) {
    const Tile* tile = wanted_tile(job);
    for (; tile != nullptr && job.request().reuse_prefix; tile = wanted_tile(job)) {
      const auto found = std::ranges::find_if(kept_, [&, &tenant = job.request().tenant](const Kept& kept) {
        return kept.digest == tile->digest && kept.tenant == tenant;
      });
      if (found == kept_.end()) break;
      job.images.hold_rows(*tile, found->rows);
      kept_.splice(kept_.begin(), kept_, found);
    }
    job.awaits_encoder = tile != nullptr;
  }
}

// A turn lasts until the job has its whole chunk, since only then can it send and free its rows. Tenants take turns,
// and a tenant's oldest job is served first.
std::optional<SequenceId> ImageQueue::next_in_turn(const Jobs& jobs) const {
  if (encoding_) return encoding_->job;
  if (std::ranges::none_of(jobs, [](const auto& entry) { return entry.second.awaits_encoder; })) return std::nullopt;
  std::map<std::string_view, uint64_t> last_turns;
  int64_t held = 0;
  for (const auto& [id, job] : jobs) {
    uint64_t& turn = last_turns[job.request().tenant];
    turn = std::max(turn, job.encoder_turn);
    held += job.images.held_rows();
  }
  const bool is_full = held >= kMaxRows && can_any_job_run(jobs);
  std::optional<std::tuple<bool, uint64_t, SequenceId>> best;
  for (const auto& [id, job] : jobs) {
    if (!job.awaits_encoder || (is_full && job.images.held_rows() == 0)) continue;
    const bool is_in_its_turn = job.encoder_turn == turns_ && job.encoded_for == job.sent();
    const std::tuple turn(!is_in_its_turn, last_turns[job.request().tenant], id);
    if (!best || turn < *best) best = turn;
  }
  return best ? std::optional(std::get<2>(*best)) : std::nullopt;
}

double ImageQueue::advance(Jobs& jobs) {
  if (!source_.load) return 0;
  drop_stale(jobs);
  supply_kept_rows(jobs);
  const bool is_alone = !can_any_job_run(jobs);
  double total = 0;
  while (is_alone || credit_ > 0) {
    const std::optional<SequenceId> id = next_in_turn(jobs);
    if (!id) break;
    const double start = clock_();
    run_layer(*id, jobs.at(*id));
    last_ran_at_ = clock_();
    total += *last_ran_at_ - start;
    credit_ = is_alone ? 0 : credit_ - (*last_ran_at_ - start);
    if (!encoding_) supply_kept_rows(jobs);
    if (is_alone) break;  // the caller may want to cancel or submit
  }
  return total;
}

void ImageQueue::run_layer(SequenceId id, Job& job) {
  try {
    if (!encoder_) encoder_ = source_.load();
    if (!encoding_) {
      const Tile* tile = wanted_tile(job);
      encoding_ = {id, tile, encoder_->start(*tile->pixels)};
      job.encoder_turn = ++turns_;
      job.encoded_for = job.sent();
    }
    std::optional<Rows> rows = encoding_->layers->advance();
    if (!rows) return;
    const Tile& tile = *encoding_->tile;
    assert(rows->count() == tile.size());
    const auto shared = std::make_shared<const Rows>(std::move(*rows));
    job.images.hold_rows(tile, shared);
    ++job.generation.timings().encoded_n;
    keep({job.request().tenant, tile.digest, shared});
    encoding_.reset();
  } catch (const Error& error) {
    encoding_.reset();
    job.generation.end_with(error);
  } catch (const std::bad_alloc&) {
    encoding_.reset();
    job.generation.end_with({ErrorKind::io, "there is not enough memory to encode the image"});
  }
}

void ImageQueue::keep(Kept rows) {
  std::erase_if(kept_, [&](const Kept& kept) { return kept.digest == rows.digest && kept.tenant == rows.tenant; });
  kept_.push_front(std::move(rows));
  int count = 0;
  std::erase_if(kept_, [&](const Kept& kept) { return (count += kept.rows->count()) > kMaxRows; });
}

void ImageQueue::drop_stale(Jobs& jobs) {
  for (auto& [id, job] : jobs) job.images.release_rows(is_live(job) ? job.sent() : INT_MAX);
  if (!encoding_) return;
  const auto job = jobs.find(encoding_->job);
  if (job == jobs.end() || wanted_tile(job->second) != encoding_->tile) encoding_.reset();
}

}  // namespace hunch
