#pragma once

#include <list>
#include <map>
#include <set>

#include "base/stopwatch.h"
#include "engine/cache_folder.h"
#include "engine/job.h"
#include "graph/language_model.h"
#include "speculate/speculator.h"

namespace hunch {

struct ArchiveOptions {
  std::filesystem::path folder;
  uint64_t max_bytes;
  uint64_t model;  // a hash of all that the cached numbers depend on
  int vocabulary_size;
  std::function<void(std::string_view)> log;
};

// The cache on disk, for prefixes' KV caches and for the drafters' tables. Each page of a sequence is a file, named by
// a hash of the model and of all tokens up to its end. So texts that start alike share files, a turn of a chat adds
// only its own, and no index can go stale. A model that cannot rewind has one more file for each checkpoint.
// A SavableDrafter has a file beside each of a checkpoint's. docs/batching.md has the rest.
class Archive {
 public:
  // The model and the speculator outlive it.
  Archive(const ArchiveOptions& options, const LanguageModel& target, Speculator& speculator);

  // Loads a prefix of `text` into the empty sequence `id`, if the disk has a longer one than the `known` tokens of the
  // sequence `from`. Returns its length, or 0. Before reading, it calls `make_room` with the positions that it will
  // add, which may release `from`.
  int restore(SequenceId id, const CacheScope& scope, std::span<const Token> text, SequenceId from, int known,
              const std::function<void(int positions)>& make_room);
  // Loads the tenant's draft tables, unless they are in memory. Call it before the drafters see its request.
  void restore_tables(const std::string& tenant);

  // Queues all that `id` has committed for saving. It forks the sequence, so the caller may release it.
  void keep(SequenceId id, const CacheScope& scope, std::span<const Token> tokens);
  // Gives the writing thread as much as it has room for: the queued sequences, the running jobs' whole pages, and now
  // and then the tables.
  void advance(const Jobs& jobs);
  // Saves everything, and waits for it.
  void finish(const Jobs& jobs);
  // Call it when the target's layers have been replaced by others of the same format, after `finish`.
  void follow_layers() { savable_ = as_savable(*layers_); }
  // Releases the oldest queued sequence, saved or not. Returns false if there is none.
  bool drop_oldest_copy();

 private:
  // How far a sequence has been saved.
  struct SaveProgress {
    std::optional<std::filesystem::path> folder;
    uint64_t hash;
    int length = 0;
    bool has_drafter = false;  // which has a fork of the sequence too
  };
  struct Copy {
    SequenceId id;
    std::vector<Token> tokens;
    SaveProgress progress;
  };

  uint64_t first_hash(const CacheScope& scope) const { return model_ + (scope.is_long ? 1 : 0); }
  SaveProgress start_progress(const CacheScope& scope) const {
    return {folder_.folder_of(scope.tenant), first_hash(scope)};
  }
  // Returns whether all whole pages are now with the writing thread.
  bool save_pages(SequenceId id, std::span<const Token> tokens, SaveProgress& progress);
  void save_piece(const std::filesystem::path& file, SequenceId id, std::span<const Token> tokens, Stretch stretch,
                  bool has_drafter);
  bool restore_piece(const std::filesystem::path& file, SequenceId id, std::span<const Token> text, Stretch stretch);
  // The neural drafter, if it keeps its cache here.
  SavableDrafter* savable_drafter() const;
  std::filesystem::path drafter_file(const std::filesystem::path& file) const;
  void restore_drafter(SequenceId id, const std::filesystem::path& folder, std::span<const Token> text,
                       std::span<const uint64_t> hashes);
  void release_drafter(SequenceId id);
  int longest_checkpoint(const std::filesystem::path& folder, std::span<const Token> text,
                         std::span<const uint64_t> hashes) const;
  void save_tables();

  CacheFolder folder_;
  const std::unique_ptr<Stage>& layers_;
  bool rewinds_;
  SavableStage* savable_;  // the same layers, or null if only the tables can be saved
  Speculator& speculator_;
  uint64_t model_;
  std::string tables_name_;
  int vocabulary_size_;

  std::map<SequenceId, SaveProgress> running_;
  std::list<Copy> copies_;
  SequenceId next_id_ = INT64_MIN;         // counts upwards, far from the prefix cache's ids
  std::set<std::string> changed_tenants_;  // tenants whose tables may have changed
  Stopwatch since_tables_;
  bool has_unnamed_tables_ = false;
};

}  // namespace hunch
