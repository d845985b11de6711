#include "cli/terminal/draft_display.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

// ANSI green, magenta, yellow, blue and cyan.
int colour_of(std::string_view drafter) {
  return drafter == "suffix"       ? 32
         : drafter == "prediction" ? 35
         : drafter == "ngram"      ? 33
         : drafter == "recycle"    ? 34
                                   : 36;
}

}  // namespace

std::string describe_drafting(const Timings& timings) {
  if (!timings.speculation_off.empty()) return "no drafts: " + timings.speculation_off;
  std::vector<DrafterShare> ranked = timings.drafters;
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const DrafterShare& a, const DrafterShare& b) { return a.accepted > b.accepted; });
  std::vector<std::string> shares;
  for (const DrafterShare& share : ranked) {
    if (share.accepted > 0)
      shares.push_back(fmt::format("{} {:.0f}%", share.name, 100.0 * share.accepted / timings.predicted_n));
  }
  return fmt::format("about {:.1f}x plain{}{}", timings.estimated_speedup, shares.empty() ? "" : "; guessed by ",
                     fmt::join(shares, ", "));
}

void print_drafted(std::string_view text, std::string_view drafter) {
  if (drafter.empty()) return print_text(text);
  if (shows_colour()) return print_text_in_colour(text, colour_of(drafter));
  print_text(fmt::format("[{}:{}]", drafter[0], text));
}

void print_legend(const Timings& timings) {
  print_text("Guessed by:");
  for (const DrafterShare& share : timings.drafters) {
    print_text(" ");
    print_drafted(share.name, share.name);
  }
  print_text("\n");
}

void print_statistics(const Engine& engine) {
  for (const auto& [drafter, statistics] : engine.drafter_statistics()) {
    std::vector<std::string> parts;
    for (const auto& [name, value] : statistics) parts.push_back(fmt::format("{} {}", name, value));
    if (!parts.empty()) print_notice(fmt::format("{}: {}", drafter, fmt::join(parts, ", ")));
  }
}

}  // namespace hunch::cli
