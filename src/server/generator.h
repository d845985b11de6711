#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hunch/engine.h"

namespace hunch::server {

// Hears of one request: `on_queued` on the submitting thread, and then the rest on the engine's, so they must be quick.
// The last call is `on_finish` or `on_error`. An exception fails this request alone, through `on_error`.
class Listener {
 public:
  virtual ~Listener() = default;

  // Asked before each pass. True cancels the request, which then finishes with the tokens that it has.
  virtual bool wants_cancel() const = 0;
  virtual bool wants_trees() const = 0;

  virtual void on_queued() = 0;
  virtual void on_tree(std::span<const DraftNode> tree) = 0;
  // The texts are a prefix of the reply's text, which a cancel may make longer.
  virtual void on_token(const TokenEvent& event) = 0;
  virtual void on_finish(const Reply& reply) = 0;
  virtual void on_error(const std::exception& error) = 0;
};

struct Submission {
  Request request;
  std::shared_ptr<Listener> listener;
};

// Turns requests into replies. Thread-safe.
class Generator {
 public:
  virtual ~Generator() = default;

  // Takes all of one tenant's requests or none: it throws, before any call of a listener, for an invalid one or a full
  // queue. Replaces their callbacks. Every `on_queued` comes before any other call, and no two calls overlap.
  virtual void submit_all(std::vector<Submission> submissions) = 0;
  void submit(Request request, std::shared_ptr<Listener> listener) {
    std::vector<Submission> one;
    one.push_back({std::move(request), std::move(listener)});
    submit_all(std::move(one));
  }

  virtual int context() const = 0;
  // As of the latest pass.
  virtual EngineStatus status() const = 0;
};

}  // namespace hunch::server
