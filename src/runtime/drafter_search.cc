#include "runtime/drafter_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/size_text.h"
#include "base/system.h"
#include "runtime/model_parts.h"
#include "runtime/neural_drafter.h"

namespace hunch {
namespace {

// Changes when the file is replaced.
std::string version_of(const std::filesystem::path& file) {
  const FileState state = FileState::of(file).value_or(FileState{});
  return fmt::format("{} {} {};", state.inode, state.size, state.written);
}

std::string fetching_line(const DrafterCandidate& candidate, const std::string& size) {
  return fmt::format("Fetching the {} {} in the background{}{}", candidate.is_whole_model() ? "draft model" : "drafter",
                     candidate.name, size.empty() ? "" : ": ", size);
}

}  // namespace

DrafterSearch::Parts::Parts(const Model& target, const EngineOptions& options, const HubOptions& hub,
                            std::function<void(std::string_view line)> on_notice)
    : target_(target),
      origin_(path_of(target.parts().file), hub),
      opener_(target, options, origin_, hub, on_notice),
      on_notice_(std::move(on_notice)),
      tuning_folder_(options.tuning_folder),
      // A token or a mirror may bring what was refused.
      record_key_(fmt::format("{}{} {};", version_of(path_of(target.parts().file)), hub.endpoint, hub.token)),
      is_named_(options.draft_model || options.block_model),
      is_offline_(hub.offline) {
  Lock lock(mutex_);
  if (const OpenedFile named = OpenedFile::drafter_in(options); is_named_) {
    const std::filesystem::path& file = path_of(*named.reader());
    add_entries({{{.name = file.string()}, std::nullopt, file}});
    const std::unique_ptr<NeuralDrafter> drafter = neural_drafter_for(target, options);
    entries_.front().ready = {named, std::string(drafter->name()), drafter->taps()};
    return;
  }
  if (target.parts().architecture->shape().is_mtp_alone) return;
  const std::vector<DrafterCandidate> candidates = candidates_for(target, origin_);
  lacks_listing_ = !is_offline_ && origin_.lacks_listing();
  if (lacks_listing_ || std::ranges::any_of(candidates, [](const auto& candidate) { return !candidate.name.empty(); }))
    room_ = opener_.find_room();
  add_entries(candidates);
  look_on_disk(lock);
}

// Keeps the entries that there are, since others may point to them.
void DrafterSearch::Parts::add_entries(const std::vector<DrafterCandidate>& candidates) {
  auto place = entries_.begin();
  for (const DrafterCandidate& candidate : candidates) {
    if (const auto known = std::ranges::find(entries_, candidate.name, &Entry::name); known != entries_.end()) {
      place = std::next(known);
    } else if (is_named_ || opener_.is_wanted(candidate)) {
      Entry& entry = *entries_.insert(place, {candidate});
      entry.record_file = DrafterRecord::file_in(
          tuning_folder_, record_key_ + (entry.file.empty() ? entry.name : version_of(entry.file)));
      entry.record = DrafterRecord::load(entry.record_file);
      if (is_named_ && entry.record.doubt.is_poor) entry.record.doubt = {Doubt::kLimit - 1};  // each run says so again
      entry.saved_doubt = entry.record.doubt;
      if (entry.memory_bytes > room_) entry.trouble = kNoMemoryForDrafter;
    }
  }
}

DrafterSearch::Parts::Entry& DrafterSearch::Parts::entry_of(const std::string& name) {
  return *std::ranges::find(entries_, name, &Entry::name);
}

// A poor drafter is better than none: it is hardly asked, and it may recover on other text.
const DrafterSearch::Parts::Entry* DrafterSearch::Parts::best_ready(const std::optional<std::string>& in_use) const {
  const Entry* poor = nullptr;
  for (const Entry& entry : entries_) {
    if (!entry.ready) continue;
    if (!entry.record.doubt.is_poor) return &entry;
    if (poor == nullptr || entry.name == in_use) poor = &entry;
  }
  return poor;
}

DrafterSearch::Parts::Entry* DrafterSearch::Parts::next_to_fetch() {
  const auto best = std::ranges::find_if(entries_, &Entry::is_in_the_running);
  return best == entries_.end() || best->ready ? nullptr : &*best;
}

DrafterSearch::Parts::Offer DrafterSearch::Parts::offer_of(const Entry& entry) const {
  Offer offer{entry.name, entry.ready.value_or(ReadyDrafter())};
  const bool is_model = offer.drafter.taps.empty();
  if (is_named_ || !is_model || &entry != &entries_.back())
    offer.watch.emplace(entry.record.doubt, is_model ? AcceptanceWatch::kForModels : AcceptanceWatch::kForTrained);
  return offer;
}

// Room for any that is better than the best ready one, and for the smallest that could follow that.
DrafterReserve DrafterSearch::Parts::reserve() const {
  DrafterReserve reserve;
  std::optional<uint64_t> smallest_later;
  bool is_later = false;
  for (const Entry& entry : entries_) {
    if (!entry.is_in_the_running()) continue;
    if (is_later) {
      smallest_later = std::min(smallest_later.value_or(UINT64_MAX), entry.memory_bytes);
    } else if (entry.ready) {
      is_later = true;
    } else {
      reserve.bytes = std::max(reserve.bytes, entry.memory_bytes);
      (entry.is_whole_model() ? reserve.awaits_model : reserve.awaits_taps) = true;
    }
  }
  reserve.bytes = std::max(reserve.bytes, smallest_later.value_or(0));
  return reserve;
}

std::string DrafterSearch::Parts::first_trouble() const {
  const auto failed = std::ranges::find_if(entries_, [](const Entry& entry) { return !entry.trouble.empty(); });
  return failed == entries_.end() ? "" : failed->trouble;
}

void DrafterSearch::Parts::pass_over(Entry& entry, const std::string& why) {
  entry.trouble = why;
  if (entry.ready) entry.failed = entry.ready->file;
  entry.ready.reset();
  notices_.push_back(fmt::format("Passing over {}: {}", entry.title(), why));
}

void DrafterSearch::Parts::look_on_disk(Lock& lock) {
  for (const bool is_poor : {false, true}) {
    for (Entry& entry : entries_) {
      if (!entry.trouble.empty() || entry.record.doubt.is_poor != is_poor) continue;
      if (!std::exchange(entry.was_looked_for, true) && !entry.ready) look_for(entry, lock);
      if (entry.ready) return;
    }
  }
}

// Opens it if that needs no download and no conversion, here or by another process.
void DrafterSearch::Parts::look_for(Entry& entry, Lock& lock) {
  // Only slow work asks whether it is cancelled, and offline there is none unless the files are on disk.
  bool is_on_disk = false;
  std::optional<ReadyDrafter> ready;
  std::optional<Error> failure;
  const DrafterCandidate candidate = entry;
  lock.unlock();
  try {
    ready = opener_.open(candidate, room_, /*offline=*/true, {.is_cancelled = [&] { return is_on_disk = true; }});
  } catch (const Error& error) {
    failure = error;
  } catch (const std::bad_alloc&) {
    failure.emplace(ErrorKind::io, kNoMemoryForDrafter);
  }
  lock.lock();
  entry.ready = std::move(ready);
  if (!failure || is_on_disk) {
    entry.download_bytes = 0;
  } else if (!entry.repository || failure->kind() != ErrorKind::not_found) {
    pass_over(entry, failure->what());
  } else if (is_offline_ || &entry != &entries_.back()) {  // the last one is always worth another try
    entry.trouble =
        is_offline_ ? fmt::format("{} is not downloaded, and downloads are off", entry.name) : entry.record.refusal;
    // At a start, that is no news.
    if (is_fetching_ && !entry.trouble.empty()) pass_over(entry, entry.trouble);
  }
}

void DrafterSearch::Parts::fetch(Entry& entry, Lock& lock) {
  const Reporter reporter{.on_progress =
                              [this](std::string_view task, uint64_t done, uint64_t total) {
                                const Lock own(mutex_);
                                progress_ = {std::string(task), done, total};
                              },
                          .is_cancelled = [this] { return is_stopping_.load(); }};
  const auto announce = [&](uint64_t bytes) {
    if (const Lock own(mutex_); bytes > entry.announced_bytes + entry.announced_bytes / 4)
      notices_.push_back(fetching_line(entry, size_text(entry.announced_bytes = bytes)));
    tell();
  };
  std::optional<ReadyDrafter> ready;
  std::optional<Error> failure;
  const DrafterCandidate candidate = entry;
  lock.unlock();
  try {
    ready = opener_.open(candidate, room_, /*offline=*/false, reporter, announce);
  } catch (const Error& error) {
    failure = error;
  } catch (const std::exception& error) {
    failure.emplace(ErrorKind::io, error.what());
  }
  lock.lock();
  entry.ready = std::move(ready);
  if (!failure || is_stopping_) return;
  pass_over(entry, failure->what());
  if (failure->kind() == ErrorKind::network || failure->kind() == ErrorKind::io || !entry.repository) return;
  entry.record.refusal = entry.trouble;
  entry.record.save(entry.record_file);
}

void DrafterSearch::Parts::look_up() {
  if (const Lock lock(mutex_); !lacks_listing_) return;
  std::vector<DrafterCandidate> candidates;
  try {
    origin_.fetch_listing({.is_cancelled = [this] { return is_stopping_.load(); }});
    candidates = candidates_for(target_, origin_);
  } catch (const std::exception&) {  // the next run asks again
  }
  Lock lock(mutex_);
  lacks_listing_ = false;
  add_entries(candidates);
  look_on_disk(lock);
}

void DrafterSearch::Parts::run() {
  os::lower_thread_priority();  // a reply may be under way
  look_up();
  Lock lock(mutex_);
  while (!is_stopping_) {
    look_on_disk(lock);
    if (on_notice_ && !notices_.empty()) {
      lock.unlock();
      tell();
      lock.lock();
    } else if (Entry* entry = next_to_fetch()) {
      fetch(*entry, lock);
    } else {
      break;
    }
  }
  is_fetching_ = false;
  ended_.notify_all();
}

void DrafterSearch::Parts::resume() {
  if (is_fetching_ || is_stopping_ || (next_to_fetch() == nullptr && !lacks_listing_)) return;
  if (thread_.joinable()) thread_.join();  // it has done all that it does
  try {
    thread_ = std::thread(&Parts::run, this);
    is_fetching_ = true;
  } catch (const std::system_error& error) {
    if (Entry* entry = next_to_fetch()) pass_over(*entry, fmt::format("no thread can fetch it: {}", error.what()));
  }
}

std::vector<DraftChoice> DrafterSearch::Parts::choices() const {
  const Lock lock(mutex_);
  std::vector<DraftChoice> choices;
  const bool has_good_one = std::ranges::any_of(entries_, &Entry::is_in_the_running);
  for (const Entry& entry : entries_) {
    DraftChoice& choice = choices.emplace_back(entry);
    if (entry.ready) choice.drafter = entry.ready->kind;
    if (entry.trouble.empty() && entry.record.doubt.is_poor && (has_good_one || &entry != best_ready({})))
      choice.trouble = "too few of its drafts were accepted in recent runs";
  }
  return choices;
}

std::string DrafterSearch::Parts::start(EngineOptions& options) {
  if (is_named_) return {};
  std::vector<std::string> lines;
  {
    const Lock lock(mutex_);
    const Entry* best = best_ready({});
    options = (best != nullptr ? offer_of(*best).drafter.file : OpenedFile()).as_drafter_in(std::move(options));
    options.drafter_reserve = reserve();
    if (best != nullptr && !best->name.empty()) lines.push_back("Drafting with " + best->name);
    // The repository may yet turn out to have a better one.
    if (Entry* next = next_to_fetch(); next != nullptr && !is_fetching_ && !lacks_listing_) {
      next->announced_bytes = next->download_bytes;
      lines.push_back(fetching_line(*next, next->download_bytes > 0 ? "about " + size_text(next->download_bytes) : ""));
    } else if (next == nullptr && best == nullptr && !first_trouble().empty()) {
      lines.push_back("Going on without a draft model: " + first_trouble());
    }
    resume();
  }
  tell();
  return fmt::format("{}", fmt::join(lines, ". "));
}

bool DrafterSearch::Parts::is_for(const Model& target) const {
  return &target.parts() == &target_.parts() ||
         (path_of(target.parts().file) == path_of(target_.parts().file) && !target_.has_changed());
}

bool DrafterSearch::Parts::is_stale() const {
  const Lock lock(mutex_);
  return std::ranges::any_of(entries_, [](const Entry& entry) {
    const gguf::Reader* file = (entry.ready ? entry.ready->file : entry.failed).reader();
    return file != nullptr && file->has_changed();
  });
}

bool DrafterSearch::Parts::has_opened(const OpenedFile& file) const {
  const Lock lock(mutex_);
  return !is_named_ && std::ranges::any_of(entries_, [&](const Entry& entry) {
    return (entry.ready ? entry.ready->file : entry.failed).reader() == file.reader();
  });
}

std::optional<DrafterSearch::Parts::Offer> DrafterSearch::Parts::find(const OpenedFile& file) const {
  const Lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.ready && entry.ready->file.reader() == file.reader()) return offer_of(entry);
  }
  return std::nullopt;
}

std::optional<DrafterSearch::Parts::Offer> DrafterSearch::Parts::offer(const std::optional<std::string>& in_use) const {
  const Lock lock(mutex_);
  const Entry* best = is_named_ ? nullptr : best_ready(in_use);
  return best == nullptr || best->name == in_use ? std::nullopt : std::optional(offer_of(*best));
}

void DrafterSearch::Parts::announce_use(const std::string& name) {
  if (const Lock lock(mutex_); !is_stopping_) notices_.push_back("Drafting with " + entry_of(name).title());
  tell();
}

void DrafterSearch::Parts::refuse(const std::string& name, const std::string& why) {
  {
    const Lock lock(mutex_);
    pass_over(entry_of(name), why);
    resume();
  }
  tell();
}

void DrafterSearch::Parts::report(const std::string& name, Doubt doubt) {
  {
    const Lock lock(mutex_);
    Entry& entry = entry_of(name);
    if (std::exchange(entry.record.doubt, doubt).is_poor || !doubt.is_poor) return;
    const auto next = std::ranges::find_if(entries_, &Entry::is_in_the_running);
    notices_.push_back(fmt::format("Too few drafts of {} are accepted, {}", entry.title(),
                                   is_named_ ? "so it may be for another model. It stays, since it was named"
                                   : next == entries_.end() ? "but it stays, since there is no other drafter"
                                                            : "so it gives way to " + next->title()));
    resume();
  }
  tell();
}

void DrafterSearch::Parts::save(bool at_all) {
  const Lock lock(mutex_);
  for (Entry& entry : entries_) {
    const Doubt now = entry.record.doubt, saved = entry.saved_doubt;
    const int least_change = at_all ? 1 : AcceptanceWatch::kMostOfAReply / 2;
    if (now.is_poor == saved.is_poor && std::abs(now.score - saved.score) < least_change) continue;
    DrafterRecord{entry.saved_doubt = now}.save(entry.record_file);
  }
}

std::string DrafterSearch::Parts::trouble() const {
  const Lock lock(mutex_);
  if (best_ready({}) != nullptr) return "it is taken up when no request is running";
  if (std::ranges::none_of(entries_, &Entry::is_in_the_running)) return first_trouble();
  return progress_.task.empty() ? "its download has had no answer yet" : "it is still being fetched";
}

std::optional<DrafterSearch::Parts::Progress> DrafterSearch::Parts::progress_after(std::chrono::milliseconds pause) {
  Lock lock(mutex_);
  if (is_fetching_ && pause.count() > 0) ended_.wait_for(lock, pause, [&] { return !is_fetching_; });
  return is_fetching_ ? std::optional(progress_) : std::nullopt;
}

DrafterSearch::Parts::Progress DrafterSearch::Parts::progress() const {
  const Lock lock(mutex_);
  return progress_;
}

std::vector<std::string> DrafterSearch::Parts::take_notices() {
  const Lock lock(mutex_);
  return std::exchange(notices_, {});
}

void DrafterSearch::Parts::tell() {
  if (!on_notice_) return;
  for (const std::string& line : take_notices()) on_notice_(line);
}

void DrafterSearch::Parts::stop() {
  is_stopping_ = true;
  Lock lock(mutex_);
  ended_.wait(lock, [&] { return !is_fetching_; });
  if (thread_.joinable()) thread_.join();
  lock.unlock();
  save(/*at_all=*/true);
}

}  // namespace hunch
