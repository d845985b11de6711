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

// Keeps prefixes and the drafters' tables on disk. Each page of a sequence is a file, named by a hash of the model and
// of all tokens up to its end. So texts that start alike share files, a turn adds only its own, and no index can go
// stale. A cache that cannot rewind has one more file for each checkpoint. docs/batching.md has the rest.
class Archive {
 public:
  // The model and the speculator outlive it.
  Archive(const ArchiveOptions& options, const LanguageModel& target, Speculator& speculator);

  // Gives `id`, which is empty, more of `text` than the `known` tokens of the sequence `from`. Returns how many, or 0.
  // Before it reads, it asks `make_room` for so many positions, which may release `from`.
  int restore(SequenceId id, const CacheScope& scope, std::span<const Token> text, SequenceId from, int known,
              const std::function<void(int positions)>& make_room);
  // Before the drafters meet a request.
  void restore_tables(const std::string& tenant);

  // Saves all that `id` has committed, from a copy of its own.
  void keep(SequenceId id, const CacheScope& scope, std::span<const Token> tokens);
  // Hands the writer what it has room for: the kept sequences, the running jobs' pages, and now and then the tables.
  void advance(const Jobs& jobs);
  // Saves everything, and waits for it.
  void finish(const Jobs& jobs);
  // Frees the memory of the oldest unsaved copy. Returns false if there is none.
  bool give_up_one();

 private:
  // How far a sequence has been saved.
  struct Trail {
    std::optional<std::filesystem::path> folder;
    uint64_t hash;
    int length = 0;
  };
  struct Copy {
    SequenceId id;
    std::vector<Token> tokens;
    Trail trail;
  };

  uint64_t first_hash(const CacheScope& scope) const { return model_ + (scope.is_long ? 1 : 0); }
  Trail start_trail(const CacheScope& scope) const { return {folder_.folder_of(scope.tenant), first_hash(scope)}; }
  // Returns whether all whole pages have been handed over.
  bool save_pages(SequenceId id, std::span<const Token> tokens, Trail& trail);
  void save_piece(const std::filesystem::path& file, SequenceId id, std::span<const Token> tokens, Stretch stretch);
  bool restore_piece(const std::filesystem::path& file, SequenceId id, std::span<const Token> text, Stretch stretch);
  int longest_checkpoint(const std::filesystem::path& folder, std::span<const Token> text,
                         std::span<const uint64_t> hashes) const;
  void save_tables();

  CacheFolder folder_;
  Stage& layers_;
  bool rewinds_;
  bool saves_prefixes_;
  Speculator& speculator_;
  uint64_t model_;
  std::string tables_name_;
  int vocabulary_size_;

  std::map<SequenceId, Trail> running_;
  std::list<Copy> copies_;
  SequenceId next_id_ = INT64_MIN;  // upwards, far from the prefix cache's
  std::set<std::string> learning_;  // tenants whose tables may have changed
  Stopwatch since_tables_;
  bool has_unnamed_tables_ = false;
};

}  // namespace hunch
