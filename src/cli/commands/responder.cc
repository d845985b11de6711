#include "cli/commands/responder.h"

#include <fmt/core.h>

#include "cli/environment.h"
#include "cli/prompts.h"
#include "cli/speculation.h"
#include "cli/terminal/draft_display.h"
#include "cli/terminal/terminal.h"
#include "hunch/draft_choice.h"

namespace hunch::cli {
namespace {

std::string closing_line(const Exchange& exchange, const Sampling& sampling, int context) {
  const Reply& reply = exchange.reply;
  const Timings& timings = reply.timings;
  std::string line = fmt::format("{} token{}", timings.predicted_n, timings.predicted_n == 1 ? "" : "s");
  if (timings.predicted_n > 1) {  // the first token comes with the prompt
    line += fmt::format(", {:.1f} tok/s, {:.2f} tokens a pass", timings.predicted_n / timings.predicted_ms * 1000,
                        static_cast<double>(timings.predicted_n) / timings.passes);
    line += ", " + describe_drafting(timings);
  }
  if (!timings.missing_drafter.empty()) line += "; no draft model: " + timings.missing_drafter;
  if (timings.prompt_n > 0)
    line +=
        fmt::format("; prompt {} tokens, {:.1f} tok/s", timings.prompt_n, timings.prompt_n / timings.prompt_ms * 1000);
  if (timings.cache_n > 0) line += fmt::format(", {} more cached", timings.cache_n);
  if (sampling.temperature > 0) line += fmt::format("; seed {}", reply.seed);
  if (reply.finish_reason == FinishReason::cancelled) line += "; interrupted";
  if (reply.finish_reason == FinishReason::length) {
    line += exchange.prompt.size() + reply.tokens.size() == context ? "; stopped by a full context" : "; stopped by -n";
  }
  return "[" + line + "]";
}

}  // namespace

Sampling SamplingFlags::over(Sampling defaults) const {
  defaults.temperature = temperature.value_or(defaults.temperature);
  defaults.top_k = top_k.value_or(defaults.top_k);
  defaults.top_p = top_p.value_or(defaults.top_p);
  defaults.min_p = min_p.value_or(defaults.min_p);
  defaults.repeat_penalty = repeat_penalty.value_or(defaults.repeat_penalty);
  defaults.frequency_penalty = frequency_penalty.value_or(defaults.frequency_penalty);
  defaults.presence_penalty = presence_penalty.value_or(defaults.presence_penalty);
  defaults.penalty_window = penalty_window.value_or(defaults.penalty_window);
  if (defaults.frequency_window) defaults.frequency_window = defaults.penalty_window;
  return defaults;
}

Sampling sampling_of_command(const SamplingFlags& flags, const Sampling& defaults) {
  Sampling sampling = flags.over(defaults);
  if (flags.frequency_penalty || flags.presence_penalty || flags.penalty_window)
    sampling.frequency_window = sampling.penalty_window;
  return sampling;
}

Responder::Responder(const RunCommand& command)
    : command_(command),
      prediction_(command.prediction_file ? read_prompt_text(*command.prediction_file) : ""),
      model_(open_model(command.model)),
      chat_(model_) {
  warn_of_untrained_context(model_, context());
}

int Responder::context() const {
  if (engine_) return engine_->context();  // which memory may have cut
  return command_.engine.context > 0 ? command_.engine.context : model_.default_context();
}

std::optional<int> Responder::max_tokens() const {
  return command_.has_max_tokens ? command_.max_tokens : model_.modelfile().max_tokens;
}

Engine& Responder::engine() {
  if (engine_) return *engine_;
  const EngineOptions options = with_speculation(command_.engine, command_.speculation, model_);
  drafter_search_ = options.drafter_search;
  return engine_.emplace(model_, options);
}

void Responder::finish(bool is_in_a_hurry) {
  engine().save();
  if (drafter_search_ && !is_in_a_hurry) drafter_search_->wind_up(terminal_reporter());
}

PreparedChat Responder::prepare(RequestBody body) const {
  if (command_.raw)
    return {{.prompt = model_.tokenize(body.raw_text()), .constraint = constrain(model_, body.output_format())}};
  if (command_.system) body.set_default_system(*command_.system);
  const Chat chat = body.chat();
  PreparedChat prepared = chat_.prepare(chat);
  if (chat.tools_json.empty()) {  // there are no calls to find, so the reply stays one text without control tokens
    prepared.request.shown_markers.clear();
    prepared.parser.reset();
  }
  return prepared;
}

Exchange Responder::answer(const RequestBody& body) {
  auto [request, parser] = prepare(body);
  request.sampling = sampling_of_command(command_.sampling, model_.sampling_defaults());
  request.max_tokens = max_tokens();
  request.stop = command_.stop;
  request.top_logprobs = command_.top_logprobs;
  if (const auto seed = command_.sampling.has_seed ? command_.seed : model_.modelfile().seed)
    request.seed = derive_seed(*seed, answered_++);
  body.adjust(request, Tokenizer(model_), model_.modelfile().stop);
  if (request.prediction.empty()) request.prediction = prediction_;
  const Sampling sampling = request.sampling;
  Exchange exchange{
      .prompt = request.prompt, .has_log_probs = request.log_probs, .has_alternatives = request.top_logprobs > 0};
  size_t shown_bytes = 0;
  if (command_.show_drafts) {
    request.on_token = [&shown_bytes](const TokenEvent& event) {
      if (!event.text.empty()) print_drafted(event.text, event.drafter);
      shown_bytes += event.text.size();
    };
  } else if (!command_.json) {
    request.on_text = print_text;
  }

  const RequestId id = engine().submit(std::move(request));
  print_drafter_notices(drafter_search_.get());  // never within the reply
  const InterruptScope interrupt;
  while (engine().step()) {
    if (interrupt.was_interrupted()) engine().cancel(id);
  }

  exchange.reply = engine().take_reply(id).value_or(Reply());
  // A cancel releases the text that was held back, which belongs to no token.
  if (command_.show_drafts && shown_bytes < exchange.reply.text.size())
    print_text(exchange.reply.text.substr(shown_bytes));
  if (parser) {
    std::vector<ReplyDelta>& parts = exchange.parts.emplace(parser->feed(exchange.reply.text));
    for (ReplyDelta& delta : parser->finish(exchange.reply.finish_reason)) parts.push_back(std::move(delta));
  }
  if (!command_.json && !exchange.reply.text.ends_with('\n')) print_text("\n");
  if (command_.show_drafts) print_legend(exchange.reply.timings);
  print_notice(closing_line(exchange, sampling, context()));
  print_drafter_notices(drafter_search_.get());
  if (command_.verbose) print_statistics(engine());
  return exchange;
}

}  // namespace hunch::cli
