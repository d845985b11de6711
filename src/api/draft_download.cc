#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/system.h"
#include "hunch/draft_choice.h"

namespace hunch {

struct DraftDownload::Impl {
  struct Progress {
    std::string task;
    uint64_t done = 0;
    uint64_t total = 0;
  };

  void run() {
    os::lower_thread_priority();  // a reply may be under way
    const Reporter reporter{.on_progress =
                                [this](std::string_view task, uint64_t done, uint64_t total) {
                                  const std::lock_guard lock(mutex);
                                  progress = {std::string(task), done, total};
                                  trouble = "it is still being fetched";
                                },
                            .is_cancelled = [this] { return is_stopping.load(); }};
    std::optional<Model> opened;
    std::string outcome;
    for (auto candidate = candidates.begin(); candidate != candidates.end() && !opened && !is_stopping; ++candidate) {
      try {
        opened.emplace(resolve_model("hf://" + candidate->name, hub, reporter), hub, Reporter{.on_notice = on_notice});
        outcome = "Drafting with " + candidate->name;
      } catch (const std::exception& error) {
        outcome = error.what();
      }
    }
    if (on_notice && !is_stopping) on_notice(opened ? outcome : "Going on without a draft model: " + outcome);
    const std::lock_guard lock(mutex);
    if (!is_stopping) trouble = opened ? "" : outcome;
    model = std::move(opened);
    has_ended = true;
    ended.notify_all();
  }

  // The progress after so long, or nothing once it has ended.
  std::optional<Progress> progress_after(std::chrono::milliseconds pause) {
    std::unique_lock lock(mutex);
    return ended.wait_for(lock, pause, [&] { return has_ended; }) ? std::nullopt : std::optional(progress);
  }

  void stop() {
    is_stopping = true;
    std::call_once(joined, [&] { thread.join(); });
  }

  const std::vector<DraftChoice::Candidate> candidates;
  HubOptions hub;
  const std::function<void(std::string_view line)> on_notice;

  std::atomic<bool> is_stopping = false;
  std::mutex mutex;
  std::condition_variable ended;
  bool has_ended = false;
  Progress progress;
  std::optional<Model> model;
  std::string trouble = "its download has had no answer yet";
  std::once_flag joined;
  std::thread thread;
};

DraftDownload::DraftDownload(std::vector<DraftChoice::Candidate> candidates, HubOptions hub,
                             std::function<void(std::string_view line)> on_notice)
    : impl_(new Impl{std::move(candidates), std::move(hub), std::move(on_notice)}) {
  impl_->hub.retries = std::min(impl_->hub.retries, 2);  // so that the first reply can say why there is none
  impl_->thread = std::thread(&Impl::run, impl_.get());
}

DraftDownload::~DraftDownload() { impl_->stop(); }

uint64_t DraftDownload::memory_bytes() const {
  uint64_t most = 0;
  for (const DraftChoice::Candidate& candidate : impl_->candidates) most = std::max(most, candidate.memory_bytes);
  return most;
}

std::optional<Model> DraftDownload::model() const {
  const std::lock_guard lock(impl_->mutex);
  return impl_->model;
}

std::string DraftDownload::trouble() const {
  const std::lock_guard lock(impl_->mutex);
  return impl_->trouble;
}

bool DraftDownload::has_ended() const { return !impl_->progress_after({}); }

void DraftDownload::wait(const Reporter& reporter) const {
  while (const std::optional<Impl::Progress> now = impl_->progress_after(std::chrono::milliseconds(100)))
    reporter.progress(now->task, now->done, now->total);
  reporter.progress(impl_->progress.task, impl_->progress.done, impl_->progress.total);
}

void DraftDownload::wind_up(const Reporter& reporter) {
  constexpr auto kSample = std::chrono::milliseconds(500);
  constexpr uint64_t kMostSamples = 20;
  constexpr int kMostIdleSamples = 4;
  std::optional<Impl::Progress> before = impl_->progress_after({});
  int idle_samples = 0;
  for (uint64_t sample = 0; before && sample < kMostSamples && idle_samples < kMostIdleSamples; ++sample) {
    const std::optional<Impl::Progress> now = impl_->progress_after(kSample);
    // Between two tasks, a file is checked or a tokenizer is read.
    const bool is_steady = now && now->task == before->task && (now->done < now->total || now->task.empty());
    if (is_steady && (now->done - before->done) * (kMostSamples - sample) <= now->total - now->done) break;
    if (now) reporter.progress(now->task, now->done, now->total);
    idle_samples = now && now->task == before->task && now->done == before->done ? idle_samples + 1 : 0;
    before = now;
  }
  impl_->stop();
}

}  // namespace hunch
