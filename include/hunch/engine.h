#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hunch/block_model.h"
#include "hunch/device.h"
#include "hunch/isa.h"
#include "hunch/model.h"
#include "hunch/request.h"
#include "hunch/stages.h"

namespace hunch {

class DrafterSearch;

// What an engine keeps free for drafters that may come while it runs.
struct DrafterReserve {
  uint64_t bytes = 0;         // for the one in use or a later one, whichever is larger
  bool awaits_model = false;  // a draft model is being fetched
  bool awaits_taps = false;   // so is a drafter that reads the model's hidden states, and caches every position
};

// None of these changes a reply, except for the cache types and the device, and that the context bounds its length.
struct EngineOptions {
  // Where the model runs.
  int threads = 0;         // 0: one for each core
  std::optional<Isa> isa;  // default: the best that the CPU has
  DeviceOptions device;
  StageOptions stages;  // other machines that run some of the layers; the memory budget is then this machine's alone

  // The KV cache and memory.
  int context = 0;  // the most tokens of a prompt and its reply; 0: the model's. Memory grows only with use.
  CacheType key_cache = CacheType::f16;
  CacheType value_cache = CacheType::f16;
  bool checks_memory = true;  // refuse a model that needs more than the system reports as available
  // The bytes for weights and all caches together. When they fill, prefixes are evicted, and then requests are paused.
  std::optional<uint64_t> memory_budget;

  // Many requests. One beyond `slots`, or one for which memory is short, waits for its turn.
  int slots = kMaxRequests;
  int prefill_rows = 0;  // the most prompt tokens in one pass; 0: the engine's choice
  // The bytes that finished requests' caches may keep. The latest stays even if it is larger, while memory allows.
  uint64_t prefix_cache_bytes = 0;

  // Drafters by name: "suffix", "prediction", "ngram", "recycle", "model", "block", "eagle3", "assistant", "mtp".
  // Default: all. None: plain decoding.
  std::optional<std::vector<std::string>> drafters;
  std::optional<Model> draft_model;       // of any vocabulary; or a file with only a prediction head
  std::optional<BlockModel> block_model;  // drafts in place of `draft_model`
  // add_default_drafter sets these. The engine then changes to the search's best drafter whenever that changes.
  std::shared_ptr<DrafterSearch> drafter_search;
  DrafterReserve drafter_reserve;

  // Where `save` keeps measured costs and acceptance, which hold no text, for a warm start. Empty: start cold.
  std::filesystem::path tuning_folder;
  // Where the hashes of models' weights are remembered, which stages and `cache_folder` compare. Empty: each start
  // reads the whole model for them.
  std::filesystem::path hashes_folder;
  // Where `save` keeps the drafters' tables, which do hold users' text. Empty: they end with the engine.
  std::filesystem::path tables_file;
  // Where prefixes and the drafters' tables, which both hold users' text, outlast the engine. `step` writes them as it
  // goes, and `save` finishes that. Empty: nowhere.
  std::filesystem::path cache_folder;
  uint64_t cache_folder_bytes = uint64_t{10} << 30;
  std::function<void(std::string_view line)> cache_log;  // hears, on any thread, why saving fails

  // For experiments: these pin what the engine otherwise chooses by measurement.
  std::optional<int> tree_size;         // drafted nodes in each pass
  std::optional<int> draft_passes;      // of the draft model in each round
  std::optional<PlainTree> plain_tree;  // for `block_model`
  // Reads a mixture's experts on demand into a cache of this size, as the engine does by itself if they do not fit.
  std::optional<uint64_t> expert_cache_bytes;
  // The same for the windows of draft tokens that pass through stages.
  double accept_threshold = 0;        // a window that matches less than this share of its tokens gives one token
  double split_probability = 0;       // of ending a window at each of its positions
  std::optional<int> window;          // the most draft tokens along one path of a window
  std::optional<int> pipeline_depth;  // passes on their way through the stages; 1 is serial
};

// Throws if `draft` is a prediction head for another model. Any whole model can draft for any other.
void check_draft_model(const Model& target, const Model& draft);

using RequestId = int64_t;

struct RequestStatus {
  enum class Phase { waiting, prompt, reply, paused };
  RequestId id;
  Phase phase;
  std::string tenant;
  bool speculates;
  int prompt_tokens;
  int reply_tokens;
  int cached_tokens;
};

struct EngineStatus {
  std::vector<RequestStatus> requests;  // unfinished, in order of arrival
  int slots = 1;                        // how many of them may run at once
  uint64_t cache_bytes = 0;             // of requests and prefixes
  int prefixes = 0;
  // Since the start.
  uint64_t passes = 0;
  uint64_t evictions = 0;
  uint64_t pauses = 0;
  ExpertUse experts;

  std::string outage;  // why requests fail, while the model does not fit without a stage that is lost

  std::string device = "cpu";
  bool is_exact = true;  // false if any layer runs through ggml, here or on a stage
};

// Runs a model. All submitted requests share each pass, and each gets the reply that it would get alone. Caches of
// finished requests are kept, so that a prompt that continues one computes only what is new. An embedding model
// or a reranker takes requests with passages instead. Not thread-safe.
class Engine {
 public:
  // Loads the weights. Throws if they cannot fit in memory, even with a mixture's experts left on disk.
  explicit Engine(const Model& model, const EngineOptions& options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  // Runs one request to its end.
  Reply generate(Request request);

  // Throws for an invalid request, such as a prompt that does not fit the context.
  RequestId submit(Request request);
  // Throws as `submit` would. Any thread may call it, at any time.
  void check(const Request& request) const;
  // Runs one pass; over stages, it sends one or waits a few milliseconds for one. Returns whether any request is still
  // unfinished. If it throws, the unfinished requests are cancelled. Without requests, it mends or improves a ring.
  bool step();
  // Finishes a request with the tokens that it has. May be called from `on_text`.
  void cancel(RequestId id);
  // Hands over the reply of a finished request, once.
  std::optional<Reply> take_reply(RequestId id);

  // For engines that share a machine: the caches give way to stay within these bytes, but one request always runs.
  // While the engine `is_held`, none does, and all caches are freed.
  void share_memory(uint64_t cache_bytes, bool is_held = false);

  // Less than asked for if the memory budget cannot hold that.
  int context() const;
  EngineStatus status() const;
  // By drafter, such as the n-gram table's fill and scores.
  std::map<std::string, std::vector<Statistic>> drafter_statistics() const;
  // Writes what the options ask to keep. Throws only if `tables_file` cannot be written.
  void save();

  struct Impl;  // internal

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace hunch
