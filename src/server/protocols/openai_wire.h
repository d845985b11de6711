#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/call.h"

namespace hunch::server {

// The response to one request, which the wires of its choices write together.
struct OpenAiResponse {
  struct Usage {
    int64_t prompt = 0, cached = 0, completion = 0, reasoning = 0, accepted_predictions = 0, rejected_predictions = 0;
  };

  // Refuses the fields that llama.cpp's own routes may take and these do not.
  OpenAiResponse(Tokenizer vocabulary, std::string model_name, const Field& body, size_t count);

  const Tokenizer tokenizer;
  const std::vector<Token> end_tokens = tokenizer.stop_set();
  const std::string model;
  const std::string id = fresh_id("");  // without its prefix
  const int64_t created = unix_seconds();
  const bool wants_usage;
  const bool wants_each_timing;
  const size_t choices;
  size_t finished = 0;
  Usage usage;  // of the finished choices
};

std::unique_ptr<Wire> chat_wire(std::shared_ptr<OpenAiResponse> response, const Call& call);
// The reply's text follows `echo`, which is empty or the text of the call's prompt.
std::unique_ptr<Wire> text_wire(std::shared_ptr<OpenAiResponse> response, const Call& call, std::string echo = {});

// What OpenAI's chat completions and text completions share: the frame around a choice, usage and timings.
class OpenAiWire : public Wire {
 public:
  static constexpr int kMaxTopLogProbs = 20;

  // Asks for each token's log-probability, and for as many alternatives as `count` gives.
  static void ask_for_log_probs(const Field& count, Request& request);

  std::string closing(const Reply& reply, const Answer& answer) override;
  Json whole(const Reply& reply, const Answer& answer) override;
  Json join(Json wholes) final;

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

  OpenAiWire(std::shared_ptr<OpenAiResponse> response, const Call& call, Names names);

  // The members of a choice that hold the whole answer, and those of a chunk that adds nothing to it.
  virtual Json whole_content(const Answer& answer) const = 0;
  virtual Json no_content() const = 0;
  // For each run of tokens in turn.
  virtual Json log_probs_json(std::span<const ScoredToken> tokens) = 0;

  // With the token's log-probability and timings, if they were asked for.
  Json chunk(Json content, const TokenEvent* token, const Answer& answer);
  // Whether a token needs a chunk even if it released no text.
  bool is_scored(Token token) const;
  const Tokenizer& tokenizer() const { return response_->tokenizer; }
  // JSON has no minus infinity, and OpenAI writes this floor in its place.
  static float finite(float log_prob) { return log_prob > -9999 ? log_prob : -9999; }

 private:
  Json frame(std::string_view object) const;
  Json frame(std::string_view object, Json content, Json log_probs, Json finish_reason) const;
  void count_usage(const Reply& reply, const Answer& answer);
  Json usage() const;

  const std::shared_ptr<OpenAiResponse> response_;
  const Names names_;
  const int index_;
  const bool repeats_prompt_;
  const bool has_prediction_;
  const bool wants_log_probs_;
  const bool scores_prompt_;
};

}  // namespace hunch::server
