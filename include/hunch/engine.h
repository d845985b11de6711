#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hunch/isa.h"
#include "hunch/model.h"
#include "hunch/request.h"

namespace hunch {

// None of these changes a reply, except for the cache types, and that the context bounds its length.
struct EngineOptions {
  int threads = 0;         // 0: one for each core
  std::optional<Isa> isa;  // default: the best that the CPU has
  int context = 0;         // the most tokens of a prompt and its reply; 0: the model's. Memory grows only with use.
  // Drafters by name: "suffix", "prediction", "ngram", "recycle", "model". Default: all. None is plain decoding.
  std::optional<std::vector<std::string>> drafters;
  std::optional<Model> draft_model;  // see paired_draft_model

  // Where `save` keeps measured costs and acceptance, which hold no text, for a warm start. Empty: start cold.
  std::filesystem::path tuning_folder;
  // Where `save` keeps the drafters' tables, which do hold users' text. Empty: they end with the engine.
  std::filesystem::path tables_file;

  // For experiments: these pin what the engine otherwise chooses by measurement.
  std::optional<int> tree_size;     // drafted nodes in each pass
  std::optional<int> draft_passes;  // of the draft model in each round

  CacheType key_cache = CacheType::f16;
  CacheType value_cache = CacheType::f16;
  bool checks_memory = true;  // refuse a model that needs more than the system reports as available
};

// The name, for resolve_model, of a small model that drafts well for this one, if its family is known.
std::optional<std::string> paired_draft_model(const Model& target);
// Throws if `draft` cannot draft for `target`, and says what differs.
void check_draft_model(const Model& target, const Model& draft);

using RequestId = int64_t;

// Runs a model. All submitted requests share each pass, and each gets the reply that it would get alone. The cache of
// the last finished request is kept, so that a prompt that continues it computes only what is new. Not thread-safe.
class Engine {
 public:
  // Loads the weights. Throws if they cannot fit in memory.
  explicit Engine(const Model& model, const EngineOptions& options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  // Runs one request to its end.
  Reply generate(Request request);

  // Throws for an invalid request, such as a prompt that does not fit the context.
  RequestId submit(Request request);
  // Runs one pass. Returns whether any request is still unfinished. If it throws, the unfinished requests are
  // cancelled.
  bool step();
  // Finishes a request with the tokens that it has. May be called from `on_text`.
  void cancel(RequestId id);
  // Hands over the reply of a finished request, once.
  std::optional<Reply> take_reply(RequestId id);

  int context() const;
  // By drafter, such as the n-gram table's fill and scores.
  std::map<std::string, std::vector<Statistic>> drafter_statistics() const;
  // Writes what the options ask to keep. Throws only if `tables_file` cannot be written.
  void save();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hunch
