#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "engine/reply_text.h"
#include "hunch/tokenizer.h"
#include "server/generator.h"
#include "server/refusal.h"

namespace hunch::test {

// A reply that a test has chosen.
struct Script {
  struct Piece {
    std::string bytes;    // of one token
    std::string drafter;  // that guessed it, or empty
  };

  std::vector<Piece> pieces;
  std::chrono::milliseconds delay{};  // before the first token
  std::optional<int> hold_at;         // waits before this token, until `release` or a cancel
  std::optional<std::string> error;   // in place of the end token
  std::optional<int> refusal;         // the status with which `submit` throws
  bool loops = false;                 // ends as the loop breaker does
  int cached_tokens = 0;
};

// Answers every request with the current script. It obeys the token limit, stop strings and a cancel, but no
// constraint.
class ScriptedGenerator final : public server::Generator {
 public:
  enum class Playing { on_threads, within_submit };

  struct Seen {
    Request request;
    std::optional<FinishReason> finish_reason;
  };

  ScriptedGenerator(Tokenizer tokenizer, int context, Playing playing)
      : tokenizer_(std::move(tokenizer)), context_(context), playing_(playing) {}
  ~ScriptedGenerator() override { stop(); }

  void set_script(Script script) {
    const std::lock_guard lock(mutex_);
    script_ = std::move(script);
    is_released_ = false;
  }
  void release() { is_released_ = true; }
  // Lets every reply run to its end, and waits for that.
  void stop() {
    release();
    std::list<std::future<void>> replies;
    const std::lock_guard lock(mutex_);
    replies.swap(replies_);
  }
  // Also lets go of the latest request, and so of its memory.
  void stop_and_forget() {
    stop();
    const std::lock_guard lock(mutex_);
    seen_.reset();
  }
  // The latest request.
  std::optional<Seen> seen() const {
    const std::lock_guard lock(mutex_);
    return seen_ ? std::optional(*seen_) : std::nullopt;
  }

  void submit_all(std::vector<server::Submission> submissions) override {
    for (const auto& [request, listener] : submissions) {
      const int size = static_cast<int>(request.prompt.size());
      if (size == 0) throw Error(ErrorKind::invalid_argument, "the prompt is empty");
      if (size >= context_) throw server::Refusal({.prompt_tokens = size, .context = context_});
    }
    std::unique_lock lock(mutex_);
    if (script_.refusal) throw server::Refusal(*script_.refusal, "the script refuses this request");
    std::vector<std::pair<std::shared_ptr<Seen>, std::shared_ptr<server::Listener>>> queued;
    for (auto& [request, listener] : submissions) {
      seen_ = std::make_shared<Seen>(Seen{std::move(request)});
      listener->on_queued();
      queued.emplace_back(seen_, listener);
    }
    auto reply = [this, script = script_, queued = std::move(queued)] {
      for (const auto& [seen, listener] : queued) play(script, *seen, *listener);
    };
    if (playing_ == Playing::on_threads) {
      replies_.push_back(std::async(std::launch::async, std::move(reply)));
    } else {
      lock.unlock();
      reply();
    }
  }

  int context() const override { return context_; }
  EngineStatus status() const override { return {}; }

 private:
  void play(const Script& script, Seen& seen, server::Listener& listener) {
    try {
      const Reply reply = write_reply(script, seen.request, listener);
      {
        const std::lock_guard lock(mutex_);
        seen.finish_reason = reply.finish_reason;
      }
      listener.on_finish(reply);
    } catch (const std::exception& error) {
      listener.on_error(error);
    }
  }

  Reply write_reply(const Script& script, const Request& request, server::Listener& listener) const {
    const int prompt = static_cast<int>(request.prompt.size());
    const int limit = std::min(request.max_tokens.value_or(context_), context_ - prompt);
    const int cached = std::min(script.cached_tokens, prompt);
    Reply reply{.seed = request.seed.value_or(0), .finish_reason = FinishReason::length};
    reply.timings = {.cache_n = cached, .prompt_n = prompt - cached, .prompt_ms = 1};
    ReplyText text(request.stop);
    std::this_thread::sleep_for(script.delay);

    for (int i = 0; i < limit && reply.finish_reason == FinishReason::length; ++i) {
      while (script.hold_at == i && !is_released_ && !listener.wants_cancel())
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
      const bool is_end = i == std::ssize(script.pieces);
      if (listener.wants_cancel() || (is_end && script.loops)) {
        reply.finish_reason = listener.wants_cancel() ? FinishReason::cancelled : FinishReason::loop;
        break;
      }
      if (is_end && script.error) throw std::runtime_error(*script.error);
      if (i == 0 || script.pieces[i - 1].drafter.empty()) start_pass(script, i, request, reply, listener);

      const Script::Piece piece = is_end ? Script::Piece{} : script.pieces[i];
      const size_t released = text.released().size();
      if (is_end || text.append(piece.bytes)) reply.finish_reason = FinishReason::stop;
      if (is_end || i + 1 == limit) text.finish();
      add_token(is_end ? tokenizer_.stop_set().front() : token_of(piece), request, reply);
      listener.on_token({reply.tokens.back(), std::string_view(text.released()).substr(released), piece.drafter,
                         kLogProb, reply.top_logprobs.empty() ? std::span<TokenLogProb>() : reply.top_logprobs.back(),
                         reply.timings});
    }
    text.finish();
    reply.text = text.released();
    reply.stop_string = text.stop_found();
    return reply;
  }

  // The guessed pieces from `first` on are the accepted path of one tree, which has one rejected node beside them.
  void start_pass(const Script& script, int first, const Request& request, Reply& reply,
                  server::Listener& listener) const {
    Timings& timings = reply.timings;
    timings.predicted_ms = 10.0 * ++timings.passes;
    std::vector<DraftNode> tree = {{first == 0 ? request.prompt.back() : reply.tokens.back(), -1, 1, {}, true}};
    for (size_t i = first; i < script.pieces.size() && !script.pieces[i].drafter.empty(); ++i) {
      const int parent = static_cast<int>(tree.size()) - 1;
      tree.push_back({token_of(script.pieces[i]), parent, tree.back().chance * 0.9f, script.pieces[i].drafter, true});
    }
    if (tree.size() == 1) return;
    tree.push_back({token_of({"?"}), 0, 0.05f, tree[1].drafter, false});

    ++timings.drafts;
    timings.depths.resize(std::max(timings.depths.size(), tree.size() - 2));
    for (const DraftNode& node : std::span(tree).subspan(1)) {
      ++timings.depths[node.parent].drafted;
      timings.depths[node.parent].accepted += node.is_accepted;
      auto share = std::ranges::find(timings.drafters, node.drafter, &DrafterShare::name);
      if (share == timings.drafters.end()) share = timings.drafters.insert(share, {std::string(node.drafter), 0, 0});
      ++share->drafted;
      share->accepted += node.is_accepted;
      ++timings.draft_n;
      timings.draft_n_accepted += node.is_accepted;
    }
    timings.estimated_speedup = 1 + static_cast<double>(timings.draft_n_accepted) / timings.passes;
    if (listener.wants_trees()) listener.on_tree(tree);
  }

  void add_token(Token token, const Request& request, Reply& reply) const {
    reply.tokens.push_back(token);
    ++reply.timings.predicted_n;
    if (request.log_probs) reply.log_probs.push_back(kLogProb);
    if (request.top_logprobs <= 0) return;
    std::vector<TokenLogProb>& best = reply.top_logprobs.emplace_back();
    for (int rank = 0; rank < std::min(request.top_logprobs, tokenizer_.size()); ++rank)
      best.push_back({(token + rank) % tokenizer_.size(), kLogProb - rank});
  }

  // A piece may be longer than any token of the vocabulary, and then has the id of its start.
  Token token_of(const Script::Piece& piece) const {
    for (Token token = 0; token < tokenizer_.size(); ++token) {
      if (tokenizer_.piece(token) == piece.bytes) return token;
    }
    const std::vector<Token> tokens = tokenizer_.encode(piece.bytes, {.add_special = false, .parse_special = false});
    return tokens.empty() ? 0 : tokens[0];
  }

  static constexpr float kLogProb = -0.5f;

  const Tokenizer tokenizer_;
  const int context_;
  const Playing playing_;
  std::atomic<bool> is_released_ = false;

  mutable std::mutex mutex_;
  Script script_;
  std::shared_ptr<Seen> seen_;
  std::list<std::future<void>> replies_;
};

}  // namespace hunch::test
