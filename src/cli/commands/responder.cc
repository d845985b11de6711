#include "cli/commands/responder.h"

#include <fmt/core.h>

#include "cli/environment.h"
#include "cli/prompts.h"
#include "cli/speculation.h"
#include "cli/terminal/draft_display.h"
#include "cli/terminal/reply_display.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"
#include "hunch/draft_choice.h"
#include "server/common_fields.h"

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
  if (timings.encoded_n > 0)
    line += fmt::format(", {} image tile{} encoded", timings.encoded_n, timings.encoded_n == 1 ? "" : "s");
  if (timings.cache_n > 0) line += fmt::format(", {} more cached", timings.cache_n);
  if (sampling.temperature > 0) line += fmt::format("; seed {}", reply.seed);
  if (reply.finish_reason == FinishReason::cancelled) line += "; interrupted";
  if (reply.finish_reason == FinishReason::length) {
    line += exchange.prompt.size() + reply.tokens.size() == context ? "; stopped by a full context" : "; stopped by -n";
  }
  return "[" + line + "]";
}

OutputFormat format_of_flags(const RunCommand& command) {
  if (command.grammar_file) return {OutputFormat::Kind::gbnf, read_whole_text(*command.grammar_file)};
  if (!command.json_schema) return {};
  const std::string& given = *command.json_schema;
  return {OutputFormat::Kind::json_schema, trimmed(given).starts_with('{') ? given : read_whole_text(given)};
}

std::string joined_parts(std::span<const ReplyDelta> parts, ReplyDelta::Kind kind) {
  std::string text;
  for (const ReplyDelta& part : parts) {
    if (part.kind == kind) text += part.text;
  }
  return text;
}

}  // namespace

std::vector<ReplyDelta> Responder::Turn::read(std::string_view text) {
  if (text.empty()) return {};
  std::vector<ReplyDelta> parts =
      parser ? parser->feed(text) : std::vector<ReplyDelta>{{ReplyDelta::Kind::content, std::string(text)}};
  exchange.parts.insert(exchange.parts.end(), parts.begin(), parts.end());
  return parts;
}

std::vector<ReplyDelta> Responder::Turn::end(Reply reply) {
  std::vector<ReplyDelta> parts = parser ? parser->finish(reply.finish_reason) : std::vector<ReplyDelta>();
  exchange.parts.insert(exchange.parts.end(), parts.begin(), parts.end());
  exchange.reasoning = joined_parts(exchange.parts, ReplyDelta::Kind::reasoning);
  exchange.text = joined_parts(exchange.parts, ReplyDelta::Kind::content);
  // With nothing to take out, the text keeps its blanks and the markup of its calls.
  if (exchange.reasoning.empty() && (exchange.has_tools || trimmed(exchange.text) == trimmed(reply.text)))
    exchange.text = reply.text;
  exchange.reply = std::move(reply);
  return parts;
}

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
      format_(format_of_flags(command)),
      system_(command.system),
      thinks_(command.thinks),
      model_(for_generation(command.is_hf_repo ? open_model_file(file_like_llama_cpp(command.model), command.model)
                                               : open_model(command.model))),
      chat_(model_) {
  warn_of_untrained_context(model_, context());
  constrain(model_, format_);  // a faulty one is reported once, and before the weights load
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

void Responder::print_drafter_news() const { print_drafter_notices(drafter_search_.get()); }

Chat Responder::chat_of(RequestBody body) const {
  if (system_) body.set_default_system(*system_);
  Chat chat = body.chat(thinks_);
  if (chat.output.kind == OutputFormat::Kind::text) chat.output = format_;
  return chat;
}

PreparedChat Responder::prepare(RequestBody body, bool is_raw) const {
  if (is_raw || command_.raw) {
    const OutputFormat own = body.output_format();
    return {{.prompt = model_.tokenize(body.raw_text()),
             .constraint = constrain(model_, own.kind == OutputFormat::Kind::text ? format_ : own)}};
  }
  const Chat chat = chat_of(std::move(body));
  if (const int tokens = server::least_tokens_with_images(model_, chat_, chat); tokens > 0 && tokens >= context()) {
    fail(ErrorKind::context_overflow,
         "the prompt has {} tokens with its images, which leaves no room for a reply in a context of {}", tokens,
         context());
  }
  return chat_.prepare(chat);
}

size_t Responder::prompt_tokens(const RequestBody& body) const {
  const int with_images = command_.raw ? 0 : server::least_tokens_with_images(model_, chat_, chat_of(body));
  return with_images > 0 ? with_images : prepare(body).request.prompt.size();
}

Responder::Turn Responder::begin(const RequestBody& body, uint64_t index, bool is_raw) const {
  auto [request, parser] = prepare(body, is_raw);
  request.sampling = sampling_of_command(command_.sampling, model_.sampling_defaults());
  request.max_tokens = max_tokens();
  request.stop = command_.stop;
  request.top_logprobs = command_.top_logprobs;
  if (const auto seed = command_.sampling.has_seed ? command_.seed : model_.modelfile().seed)
    request.seed = derive_seed(*seed, index);
  body.adjust(request, Tokenizer(model_), model_.modelfile().stop);
  if (request.prediction.empty()) request.prediction = prediction_;
  Exchange exchange{.prompt = request.prompt,
                    .has_tools = parser && !body.chat().tools_json.empty(),
                    .has_log_probs = request.log_probs,
                    .has_alternatives = request.top_logprobs > 0};
  return {std::move(request), std::move(parser), std::move(exchange)};
}

Exchange Responder::answer(const RequestBody& body) {
  Turn turn = begin(body, answered_++);
  const Sampling sampling = turn.request.sampling;
  const bool streams = !command_.json && !command_.show_drafts;
  ReplyDisplay display;
  turn.request.on_text = [&](std::string_view text) {
    const std::vector<ReplyDelta> parts = turn.read(text);
    if (streams) display.show(parts);
  };
  size_t shown_bytes = 0;
  if (command_.show_drafts) {
    turn.request.on_token = [&shown_bytes](const TokenEvent& event) {
      if (!event.text.empty()) print_drafted(event.text, event.drafter);
      shown_bytes += event.text.size();
    };
  }

  const RequestId id = engine().submit(std::move(turn.request));
  print_drafter_news();  // never within the reply
  const InterruptScope interrupt;
  while (engine().step()) {
    if (interrupt.was_interrupted()) engine().cancel(id);
  }

  const std::vector<ReplyDelta> last_parts = turn.end(engine().take_reply(id).value_or(Reply()));
  const Reply& reply = turn.exchange.reply;
  if (streams) {
    display.show(last_parts);
    display.finish();
  } else if (command_.show_drafts) {
    // A cancel releases the text that was held back, which belongs to no token.
    if (shown_bytes < reply.text.size()) print_text(reply.text.substr(shown_bytes));
    if (!reply.text.ends_with('\n')) print_text("\n");
    print_legend(reply.timings);
  }
  print_notice(closing_line(turn.exchange, sampling, context()));
  if (reply.finish_reason == FinishReason::length && turn.exchange.text.empty() && !turn.exchange.reasoning.empty())
    print_notice("The reply ended while the model was thinking. Allow more tokens, or use --no-think.");
  print_drafter_news();
  if (command_.verbose) print_statistics(engine());
  return std::move(turn.exchange);
}

}  // namespace hunch::cli
