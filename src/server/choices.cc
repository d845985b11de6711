#include "server/choices.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "server/service.h"

namespace hunch::server {
namespace {

static_assert(kMaxChoices <= kMaxQueued);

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

}  // namespace

std::vector<Field> split_prompts(const Field& prompt) {
  const Json& json = prompt.json();
  if (!json.is_array() || json.empty() || std::ranges::any_of(json, &Json::is_number)) return {prompt};
  if (json.size() > kMaxChoices) prompt.refuse(fmt::format("may hold {} prompts", kMaxChoices));
  return prompt.items();
}

std::vector<Call> calls_for_choices(const Visit& visit, size_t prompts,
                                    const std::function<Call(size_t prompt)>& call_for) {
  const int count = read_choice_count(visit.body, prompts);
  const int context = visit.served.generator.context();
  std::vector<Call> calls;
  uint64_t seed = 0;
  for (size_t index = 0; index < prompts * count; ++index) {
    Call& call = calls.emplace_back(call_for(index / count));
    // Before the other choices, each of which would take as long to prepare.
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
