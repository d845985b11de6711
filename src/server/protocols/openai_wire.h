#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/call.h"

namespace hunch::server {

// What OpenAI's chat completions and text completions share: the frame around the one choice, usage and timings.
class OpenAiWire : public Wire {
 public:
  static constexpr int kMaxTopLogProbs = 20;

  // Asks for each token's log-probability, and for as many alternatives as `count` gives.
  static void ask_for_log_probs(const Field& count, Request& request);

  std::string closing(const Reply& reply, const Answer& answer) final;
  Json whole(const Reply& reply, const Answer& answer) final;

 protected:
  struct Names {
    std::string_view id_prefix;
    std::string_view whole;  // the `object` of an unstreamed reply
    std::string_view chunk;
  };

  struct ScoredToken {
    TokenLogProb chosen;
    std::span<const TokenLogProb> alternatives;
  };

  // Refuses the fields that llama.cpp's own routes may take and these do not.
  OpenAiWire(const Visit& visit, const Request& request, Names names);

  // The members of a choice that hold the whole answer, and those of a chunk that adds nothing to it.
  virtual Json whole_content(const Answer& answer) const = 0;
  virtual Json no_content() const = 0;
  // For each run of tokens in turn.
  virtual Json log_probs_json(std::span<const ScoredToken> tokens) = 0;

  // With the token's log-probability and timings, if they were asked for.
  Json chunk(Json content, const TokenEvent* token, const Answer& answer);
  // Whether a token needs a chunk even if it released no text.
  bool is_scored(Token token) const;
  const Tokenizer& tokenizer() const { return tokenizer_; }
  // JSON has no minus infinity, and OpenAI writes this floor in its place.
  static float finite(float log_prob) { return log_prob > -9999 ? log_prob : -9999; }

 private:
  Json frame(std::string_view object) const;
  Json frame(std::string_view object, Json content, Json log_probs, Json finish_reason) const;
  Json usage(const Reply& reply, const Answer& answer) const;

  const Tokenizer& tokenizer_;
  const std::string& model_;
  const Names names_;
  const std::string id_;
  const int64_t created_ = unix_seconds();
  const bool has_prediction_;
  const bool wants_log_probs_;
  const bool wants_usage_;
  const bool wants_each_timing_;
  const std::vector<Token> end_tokens_;
};

}  // namespace hunch::server
