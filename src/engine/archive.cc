#include "engine/archive.h"

#include <algorithm>
#include <charconv>

#include "base/bytes.h"
#include "base/hash.h"

namespace hunch {
namespace {

constexpr int kPage = Stretch::kPage;
constexpr size_t kMaxCopies = 64;
constexpr double kTablesEveryMs = 4000;

template <class T>
std::string_view bytes_of(std::span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

// A page may hold too few of a tile's positions to tell it from another, so its name takes the tile's next ones too.
uint64_t extend_hash(uint64_t hash, std::span<const Token> text, Stretch stretch) {
  const size_t most = std::min(stretch.end + PromptImages::Digest().size(), text.size());
  size_t end = stretch.end;
  while (!stretch.is_last && end < most && text[end - 1] < 0 && text[end] < 0) ++end;
  return hash_bytes(bytes_of(text.subspan(stretch.first, end - stretch.first)), hash);
}

Stretch page_at(int first) { return {first, first + kPage}; }
Stretch rest_of(int length) { return {length / kPage * kPage, length, true}; }

std::string page_name(uint64_t hash) { return fmt::format("{:016x}.page", hash); }
std::string state_name(uint64_t hash, int length) { return fmt::format("{}-{:016x}.state", length, hash); }

}  // namespace

Archive::Archive(const ArchiveOptions& options, const LanguageModel& target, Speculator& speculator)
    : folder_(options.folder, options.max_bytes, options.log),
      layers_(target.layers),
      rewinds_(target.rewinds),
      savable_(as_savable(*layers_)),
      speculator_(speculator),
      model_(hash_bytes(savable_ != nullptr ? savable_->saved_format() : std::string(), options.model)),
      tables_name_(fmt::format("{:016x}.tables", options.model)),
      vocabulary_size_(options.vocabulary_size) {
  if (savable_ == nullptr && options.log) options.log("Over stages, the cache folder keeps only the drafters' tables");
}

// A file holds the stretch's tokens, to guard against a collision of hashes, and then what the stage saved.
void Archive::save_piece(const std::filesystem::path& file, SequenceId id, std::span<const Token> tokens,
                         Stretch stretch, bool has_drafter) {
  const int rank = stretch.first / kPage + (stretch.is_last ? 1 : 0);
  if (SavableDrafter* drafter = has_drafter ? savable_drafter() : nullptr) {
    if (const std::filesystem::path own = drafter_file(file); folder_.has(own)) {
      folder_.touch(own, rank);
    } else if (std::optional<std::string> contents = drafter->save(id, stretch)) {
      folder_.write(own, std::move(*contents), rank);
    }
  }
  if (folder_.has(file)) return folder_.touch(file, rank);
  std::string contents(bytes_of(tokens.subspan(stretch.first, stretch.end - stretch.first)));
  contents += savable_->save(id, stretch);
  folder_.write(file, std::move(contents), rank);
}

bool Archive::restore_piece(const std::filesystem::path& file, SequenceId id, std::span<const Token> text,
                            Stretch stretch) {
  const std::optional<std::string> contents = folder_.read(file);
  const std::string_view tokens = bytes_of(text.subspan(stretch.first, stretch.end - stretch.first));
  if (!contents || !contents->starts_with(tokens)) return false;
  savable_->restore(id, stretch, std::string_view(*contents).substr(tokens.size()));
  return true;
}

SavableDrafter* Archive::savable_drafter() const {
  const auto drafters = speculator_.drafters();
  auto* drafter = drafters.empty() ? nullptr : dynamic_cast<SavableDrafter*>(drafters.back().get());
  return !rewinds_ && drafter != nullptr && !drafter->saved_format().empty() ? drafter : nullptr;
}

std::filesystem::path Archive::drafter_file(const std::filesystem::path& file) const {
  return file.parent_path() /
         fmt::format("drafter-{:016x}-{}", hash_bytes(savable_drafter()->saved_format()), file.filename().string());
}

// `text` is a checkpoint's, which the target has restored. If a file is missing, the drafter sees only what follows.
void Archive::restore_drafter(SequenceId id, const std::filesystem::path& folder, std::span<const Token> text,
                              std::span<const uint64_t> hashes) {
  SavableDrafter* drafter = savable_drafter();
  if (drafter == nullptr) return;
  const auto restore = [&](const std::string& name, Stretch stretch) {
    const std::optional<std::string> contents = folder_.read(drafter_file(folder / name));
    if (contents) drafter->restore(id, stretch, *contents);
    return contents.has_value();
  };
  const Stretch rest = rest_of(static_cast<int>(text.size()));
  try {
    int length = 0;
    while (length < rest.first && restore(page_name(hashes[length / kPage + 1]), page_at(length))) length += kPage;
    if (length == rest.first && restore(state_name(extend_hash(hashes[length / kPage], text, rest), rest.end), rest))
      return;
  } catch (const std::runtime_error&) {  // as if it were missing
  }
  release_drafter(id);
}

void Archive::release_drafter(SequenceId id) {
  if (savable_drafter() != nullptr) speculator_.drafters().back()->release(id);
}

// The length of the longest checkpoint on disk that is a prefix of `text`. `hashes[n]` is the hash of its first n
// pages, for as many as are on disk.
int Archive::longest_checkpoint(const std::filesystem::path& folder, std::span<const Token> text,
                                std::span<const uint64_t> hashes) const {
  int longest = 0;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator(folder, gone)) {
    const std::string name = entry.path().filename().string();
    int length = 0;
    if (name.ends_with(".state")) std::from_chars(name.data(), name.data() + name.size(), length);
    if (length <= longest || length > text.size() || length / kPage >= hashes.size()) continue;
    if (name == state_name(extend_hash(hashes[length / kPage], text, rest_of(length)), length)) longest = length;
  }
  return longest;
}

int Archive::restore(SequenceId id, const CacheScope& scope, std::span<const Token> text, SequenceId from, int known,
                     const std::function<void(int positions)>& make_room) {
  const int size = static_cast<int>(text.size());
  const auto folder = savable_ != nullptr && size >= known + kPage / 2 ? folder_.folder_of(scope.tenant) : std::nullopt;
  if (!folder) return 0;
  int length = rewinds_ ? known / kPage * kPage : 0;
  std::vector hashes = {first_hash(scope)};
  for (int first = 0; first + kPage <= size; first += kPage) {
    const uint64_t hash = extend_hash(hashes.back(), text, page_at(first));
    if (first >= length && !folder_.has(*folder / page_name(hash))) break;
    hashes.push_back(hash);
  }
  try {
    const int end = rewinds_ ? static_cast<int>(hashes.size() - 1) * kPage : longest_checkpoint(*folder, text, hashes);
    if (end <= known) return 0;
    if (length > 0) layers_->fork(from, id, length);
    make_room(end - length);
    while (length + kPage <= end &&
           restore_piece(*folder / page_name(hashes[length / kPage + 1]), id, text, page_at(length)))
      length += kPage;
    if (rewinds_ && length > known) return length;
    if (!rewinds_ && length == rest_of(end).first &&
        restore_piece(*folder / state_name(extend_hash(hashes[length / kPage], text, rest_of(end)), end), id, text,
                      rest_of(end))) {
      restore_drafter(id, *folder, text.first(end), hashes);
      return end;
    }
  } catch (const std::runtime_error&) {  // the prompt is prefilled as usual
  }
  layers_->release(id);
  return 0;
}

bool Archive::save_pages(SequenceId id, std::span<const Token> tokens, SaveProgress& progress) {
  for (; progress.folder && progress.length + kPage <= tokens.size(); progress.length += kPage) {
    // With more pages than this, saving a text's end would evict its own start from the folder.
    const size_t most_pages = folder_.max_bytes() / 8 * 7 / std::max<size_t>(layers_->cache_use().page_bytes, 1);
    if (progress.length / kPage >= most_pages) progress.folder.reset();
    if (!progress.folder || folder_.is_busy()) return !progress.folder;
    progress.hash = extend_hash(progress.hash, tokens, page_at(progress.length));
    save_piece(*progress.folder / page_name(progress.hash), id, tokens, page_at(progress.length), progress.has_drafter);
  }
  return true;
}

void Archive::keep(SequenceId id, const CacheScope& scope, std::span<const Token> tokens) {
  changed_tenants_.insert(scope.tenant);
  if (savable_ == nullptr || tokens.size() < (rewinds_ ? kPage : kPage / 2)) return;
  if (copies_.size() == kMaxCopies) drop_oldest_copy();
  layers_->fork(id, next_id_, static_cast<int>(tokens.size()));
  // Saving starts from the first page again, which marks the early pages as the last to be deleted.
  Copy& copy = copies_.emplace_back(Copy{next_id_++, {tokens.begin(), tokens.end()}, start_progress(scope)});
  copy.progress.has_drafter = savable_drafter() != nullptr;
  if (copy.progress.has_drafter) speculator_.drafters().back()->fork(id, copy.id, tokens.size());
}

bool Archive::drop_oldest_copy() {
  if (copies_.empty()) return false;
  layers_->release(copies_.front().id);
  release_drafter(copies_.front().id);
  copies_.pop_front();
  return true;
}

void Archive::advance(const Jobs& jobs) {
  while (!copies_.empty()) {
    auto& [id, tokens, progress] = copies_.front();
    if (!save_pages(id, tokens, progress) || (!rewinds_ && folder_.is_busy())) break;
    const Stretch rest = rest_of(static_cast<int>(tokens.size()));
    if (!rewinds_ && progress.folder)
      save_piece(*progress.folder / state_name(extend_hash(progress.hash, tokens, rest), rest.end), id, tokens, rest,
                 progress.has_drafter);
    drop_oldest_copy();
  }

  std::erase_if(running_,
                [&](const auto& entry) { return !jobs.contains(entry.first) || !jobs.at(entry.first).is_running(); });
  for (const auto& [id, job] : jobs) {
    if (!job.is_running()) continue;
    changed_tenants_.insert(job.request().tenant);
    if (savable_ == nullptr || job.cached < kPage) continue;
    if (job.uncached() > 0 && job.key()[job.cached] < 0) continue;  // a page's name may need more of this tile
    if (!running_.contains(id)) running_.emplace(id, start_progress(job.scope));
    save_pages(id, job.key().first(job.cached), running_.at(id));
  }
  if (since_tables_.milliseconds() >= kTablesEveryMs && !folder_.is_busy()) save_tables();
}

void Archive::finish(const Jobs& jobs) {
  do {
    advance(jobs);
    folder_.wait();
  } while (!copies_.empty());
  save_tables();
  folder_.wait();
}

// A file for each drafter, so that one which is off in this run keeps its table.
void Archive::save_tables() {
  since_tables_ = {};
  for (const std::string& tenant : std::exchange(changed_tenants_, {})) {
    const auto folder = folder_.folder_of(tenant);
    for (const auto& drafter : speculator_.drafters()) {
      auto* tables = dynamic_cast<TenantTables*>(drafter.get());
      const DraftTable* table = tables != nullptr ? tables->table_of(tenant, /*creates=*/false) : nullptr;
      if (!folder || table == nullptr) continue;
      const std::vector<int32_t> words = table->export_table();
      folder_.write(*folder / fmt::format("{}-{}", drafter->name(), tables_name_),
                    std::string(bytes_of(std::span(words))), 0);
    }
  }
}

void Archive::restore_tables(const std::string& tenant) {
  if (tenant.empty() && std::exchange(has_unnamed_tables_, true)) return;
  for (const auto& drafter : speculator_.drafters()) {
    auto* tables = dynamic_cast<TenantTables*>(drafter.get());
    if (tables == nullptr || (!tenant.empty() && tables->table_of(tenant, /*creates=*/false) != nullptr)) continue;
    DraftTable* table = tables->table_of(tenant, /*creates=*/true);
    const auto folder = folder_.folder_of(tenant);
    const auto contents =
        folder ? folder_.read(*folder / fmt::format("{}-{}", drafter->name(), tables_name_)) : std::nullopt;
    if (!contents) continue;
    std::vector<int32_t> words(contents->size() / sizeof(int32_t));
    contents->copy(reinterpret_cast<char*>(words.data()), words.size() * sizeof(int32_t));
    try {
      table->import_table(words, vocabulary_size_);
    } catch (const Error&) {  // what it has imported so far is valid, and affects only drafts
    }
  }
}

}  // namespace hunch
