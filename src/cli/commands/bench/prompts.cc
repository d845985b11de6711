#include "cli/commands/bench/prompts.h"

#include <fmt/core.h>

#include "cli/request_body.h"

namespace hunch::cli {
namespace {

struct BuiltIn {
  const char* category;
  const char* text;
};

constexpr BuiltIn kBuiltIns[] = {
    {"prose", "Tell the story of a ferry pilot who finds that the far bank of the river has moved overnight."},
    {"prose", "Why does bread go stale faster in the fridge than on the counter? Explain it to a curious cook."},
    {"code", "Write a Python class for a parking garage, with methods to park a car, remove one and count free bays."},
    {"code", "Write a C function that turns a number of seconds into a string like 01:05:09, and show how to call it."},
    {"maths",
     "A beekeeper has 14 hives. Each gives 18 kg of honey, and she keeps 12 kg in all for herself. She sells the rest "
     "in jars of 0.5 kg at 6 euros a jar. How much does she earn? Show each step."},
    {"edit",
     "Rename `w` to `weight` and `d` to `distance` in this function, and reply with the whole function.\n\n"
     "function postage(w, d) {\n"
     "  if (w <= 0 || d <= 0) {\n"
     "    throw new RangeError(\"both values must be positive\");\n"
     "  }\n"
     "  const base = w < 2 ? 4.5 : 4.5 + (w - 2) * 1.2;\n"
     "  const surcharge = d > 500 ? base * 0.25 : 0;\n"
     "  return Math.round((base + surcharge) * 100) / 100;\n"
     "}"},
    {"summary",
     "Summarise this notice in three sentences.\n\n"
     "The allotment society met on Tuesday to discuss the dry summer. The old well now yields half of what it did, so "
     "members agreed to buy six rain barrels and to water only before nine in the morning. The treasurer warned that "
     "the barrels will use up the money set aside for a new gate. The yearly fee therefore rises from 40 to 46 pounds "
     "in March. Four plots by the railway are vacant, and will be offered to the primary school."},
    {"extraction",
     "Turn this timetable into a JSON list of objects with the keys day, time, class and teacher.\n\n"
     "Pottery with Ines Duarte is on Monday at 18:00. Tom Okafor teaches bookbinding on Wednesday at 19:30. Life "
     "drawing is on Saturday at 10:00, with Mira Halonen."},
};

}  // namespace

std::vector<Prompt> built_in_prompts() {
  std::vector<Prompt> prompts;
  for (const auto& [category, text] : kBuiltIns) {
    prompts.push_back(
        {.turns = {text}, .origin = fmt::format("built-in prompt {}", prompts.size() + 1), .category = category});
  }
  return prompts;
}

Request first_turn(const Model& model, const Prompt& prompt, float temperature, uint64_t seed, int max_tokens) {
  RequestBody body(prompt.body);
  if (!prompt.turns.empty()) body.add({"user", prompt.turns[0]});
  Request prepared = ChatFormat(model).prepare(body.chat()).request;
  Request request{.prompt = std::move(prepared.prompt),
                  .sampling = model.sampling_defaults(),
                  .seed = seed,
                  .max_tokens = max_tokens,
                  .images = std::move(prepared.images)};
  request.sampling.temperature = temperature;
  return request;
}

}  // namespace hunch::cli
