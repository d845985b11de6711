#pragma once

#include <memory>
#include <span>
#include <string>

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

// Turns requests into replies. Thread-safe.
class Generator {
 public:
  virtual ~Generator() = default;

  // Throws, before any call of the listener, for an invalid request or a full queue. Replaces the request's callbacks.
  virtual void submit(Request request, std::shared_ptr<Listener> listener) = 0;

  virtual int context() const = 0;
  // As of the latest pass.
  virtual EngineStatus status() const = 0;
};

}  // namespace hunch::server
