#pragma once

#include <list>
#include <map>
#include <optional>
#include <vector>

#include "base/stopwatch.h"
#include "graph/language_model.h"
#include "graph/pooling.h"
#include "hunch/engine.h"

namespace hunch {

// Runs requests that do not generate: it packs their passages into passes, with no padding, and pools the rows of each.
// Tenants take turns, and so do their requests, so a query does not wait for a whole index. hunch/engine.h describes
// the public calls.
class PassageQueue {
 public:
  struct Setup {
    Pooling pooling;
    int dimensions;
    bool normalizes;  // unless a request says
    int vocabulary;
    int context;
    int slots;      // only for the status
    int pass_rows;  // an encoder's passage is never divided, so a longer one has a pass to itself
  };

  PassageQueue(LanguageModel model, const Setup& setup) : model_(std::move(model)), setup_(setup) {}

  void check(const Request& request) const;
  RequestId submit(Request request);
  bool step();
  void cancel(RequestId id);
  std::optional<Reply> take_reply(RequestId id);
  // While it is held, nothing runs and no KV cache is kept.
  void hold(bool is_held);
  int context() const { return setup_.context; }
  EngineStatus status() const;

 private:
  struct Job {
    RequestId id;
    Request request;
    uint64_t served_at;       // the last pass with a part of it, or that before its arrival
    Reply reply;              // with a vector for each finished passage
    int position = 0;         // within the next passage
    std::vector<double> sum;  // of its pooled rows so far
    bool has_failed = false;
    Stopwatch since_submitted;
  };
  // The tokens of one passage that are in a pass.
  struct Slice {
    Job* job;
    const Passage* passage;
    int first;
    int end;

    bool is_last() const { return end == std::ssize(passage->tokens); }
  };

  void order_by_turn();
  std::vector<Slice> next_batch();
  bool pools(const Passage& passage, int position) const;
  Rows forward(std::span<const Slice> batch);
  void pool(std::span<const Slice> batch, const Rows& rows);
  std::vector<float> vector_of(const Job& job, const Passage& passage) const;
  std::list<Job>::iterator finish(std::list<Job>::iterator job, FinishReason reason);

  LanguageModel model_;
  Setup setup_;
  std::list<Job> jobs_;
  std::map<std::string, uint64_t> tenants_served_at_;
  std::map<RequestId, Reply> replies_;
  RequestId next_id_ = 0;
  uint64_t passes_ = 0;
  bool is_held_ = false;
};

}  // namespace hunch
