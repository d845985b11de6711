#include "server/choices.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/repeatable_parser.h"
#include "server/output_fields.h"
#include "server/service.h"

namespace hunch::server {
namespace {

static_assert(kMaxChoices <= kMaxQueued);

bool holds_prompts(const Json& prompt) {
  return prompt.is_array() && !prompt.empty() && std::ranges::none_of(prompt, &Json::is_number);
}

int read_choice_count(const Field& body, size_t prompts) {
  const Field given = body.first_of({"n", "n_cmpl"});
  const int count = given.count().value_or(1);
  if (count < 1 || count > kMaxChoicesOfPrompt) given.refuse(fmt::format("must be from 1 to {}", kMaxChoicesOfPrompt));
  if (count * prompts > kMaxChoices) given.refuse(fmt::format("times the number of prompts may be {}", kMaxChoices));
  if (body["n_cmpl"].count().value_or(count) != count) body["n_cmpl"].refuse("must equal 'n', or be left out");
  if (body["best_of"].count().value_or(count) != count)
    body["best_of"].refuse("is not supported: leave it out, or set it to the value of 'n'");
  return count;
}

// Shares the prompt's work, such as its decoded images. A parser and a constraint have state, so they are new.
Call another_choice(const Visit& visit, const Call& first) {
  Call call{.request = first.request, .streams = first.streams, .wants_trees = first.wants_trees};
  if (first.parser) {
    PreparedChat fresh = dynamic_cast<const RepeatableParser&>(*first.parser).for_another_reply();
    call.request.constraint = std::move(fresh.request.constraint);
    call.parser = std::move(fresh.parser);
  } else if (first.request.constraint) {
    call.request.constraint = constrain(visit.served.model, read_output_format(visit.body));
  }
  return call;
}

}  // namespace

std::vector<Field> split_prompts(const Field& prompt) {
  const Json& json = prompt.json();
  if (!holds_prompts(json)) return {prompt};
  if (json.size() > kMaxChoices) prompt.refuse(fmt::format("may hold {} prompts", kMaxChoices));
  return prompt.items();
}

size_t choices_asked(const Json& body) {
  const Field fields(body);
  const Json& prompt = fields["prompt"].json();
  const size_t prompts = holds_prompts(prompt) && prompt.size() <= kMaxChoices ? prompt.size() : 1;
  try {
    return std::min(prompts * read_choice_count(fields, 1), kMaxChoices);
  } catch (const Refusal&) {
    return 1;
  }
}

std::vector<Call> calls_for_choices(const Visit& visit, size_t prompts,
                                    const std::function<Call(size_t prompt)>& call_for) {
  const int count = read_choice_count(visit.body, prompts);
  const int context = visit.served.generator.context();
  std::vector<Call> calls;
  uint64_t seed = 0;
  for (size_t index = 0; index < prompts * count; ++index) {
    if (index > 0 && visit.exchange->is_gone()) throw Refusal(503, "the request was cancelled");
    Call& call = calls.emplace_back(index % count == 0 ? call_for(index / count) : another_choice(visit, calls.back()));
    // Before it is copied for the other choices.
    const int size = static_cast<int>(call.request.prompt.size());
    if (size > context) throw Refusal(Refusal::Overflow{size, context});
    call.index = static_cast<int>(index);
    call.repeats_prompt = index % count > 0;
    if (prompts * count == 1) break;
    if (index == 0) seed = call.request.seed.value_or(std::random_device()());
    call.request.seed = derive_seed(seed, index);
  }
  return calls;
}

}  // namespace hunch::server
