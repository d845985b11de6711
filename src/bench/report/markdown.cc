#include <fmt/format.h>

#include <algorithm>

#include "bench/report/markup.h"
#include "bench/report/report.h"

namespace hunch::bench {
namespace {

using Row = std::vector<std::string>;

// The first row is the heading. Cells are padded, so that the table also reads well on a terminal.
std::string table(std::vector<Row> rows) {
  std::vector<size_t> widths(rows[0].size(), 3);
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  Row rule = {std::string(widths[0], '-')};
  for (size_t column = 1; column < widths.size(); ++column) rule.push_back(std::string(widths[column] - 1, '-') + ":");
  rows.insert(rows.begin() + 1, rule);

  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("| {:<{}} |", row[0], widths[0]);
    for (size_t column = 1; column < row.size(); ++column)
      text += fmt::format(" {:>{}} |", row[column], widths[column]);
    text += '\n';
  }
  return text;
}

// The rows of a table, with their names escaped.
std::vector<PromptGroup> labelled_groups(const DecodeResults& results) {
  std::vector<PromptGroup> groups = results.categories();
  for (PromptGroup& group : groups) group.name = escape_markdown(group.name);
  groups.emplace_back(results.overall()).name = "**overall**";
  return groups;
}

std::string rate_table(const std::vector<std::string>& engines, const std::vector<PromptGroup>& groups) {
  std::vector<Row> rows = {{"Category", "Prompts", "hunch tok/s", "Tokens a pass"}};
  for (size_t engine = kPlain; engine < engines.size(); ++engine) {
    const std::string name = escape_markdown(engines[engine]);
    rows[0].insert(rows[0].end(), {name + " tok/s", "Over " + name});
  }
  for (const PromptGroup& group : groups) {
    const Tally& ours = group.engines[kSpeculative];
    Row row = {group.name, fmt::to_string(group.prompts), fmt::format("{:.1f}", ours.rate()),
               fmt::format("{:.2f}", ours.per_pass(ours.tokens))};
    for (size_t engine = kPlain; engine < engines.size(); ++engine) {
      const Tally& other = group.engines[engine];
      row.push_back(fmt::format("{:.1f}", other.rate()));
      row.push_back(other.rate() > 0 ? fmt::format("{:.2f}x", ours.speedup_over(other)) : "-");
    }
    rows.push_back(std::move(row));
  }
  return table(std::move(rows));
}

std::string drafter_table(const std::vector<PromptGroup>& groups) {
  const auto& drafters = groups.back().engines[kSpeculative].accepted_by_drafter;
  if (drafters.empty()) return "";
  std::vector<Row> rows = {{"Accepted tokens a pass"}};
  for (const auto& drafter : drafters) rows[0].push_back(escape_markdown(drafter.first));
  for (const PromptGroup& group : groups) {
    const Tally& ours = group.engines[kSpeculative];
    Row& row = rows.emplace_back(Row{group.name});
    for (const auto& drafter : drafters) {
      const auto share = ours.accepted_by_drafter.find(drafter.first);
      row.push_back(fmt::format("{:.2f}", share == ours.accepted_by_drafter.end() ? 0 : ours.per_pass(share->second)));
    }
  }
  return "\n" + table(std::move(rows));
}

std::string checks(const DecodeResults& results) {
  const size_t finished = results.prompts.size();
  std::string text = fmt::format("Speculative ids equal plain ids: {} of {}. Looping replies left out: {}.\n",
                                 finished - results.differing_prompts(), finished, results.looping_prompts());
  for (size_t index = 0; index < finished; ++index) {
    if (const auto at = results.prompts[index].first_difference)
      text += fmt::format("**The ids of prompt {} differ from token {} on.**\n", index + 1, *at + 1);
  }
  if (results.was_interrupted())
    text += fmt::format("Interrupted after {} of {} prompts.\n", finished, results.planned_prompts);
  return text;
}

}  // namespace

std::string markdown_report(const DecodeResults& results) {
  const std::vector<PromptGroup> groups = labelled_groups(results);
  return fmt::format("Decoding {} on {}.\n\n{}{}\n{}", escape_markdown(results.model),
                     escape_markdown(results.conditions()), rate_table(results.engines, groups), drafter_table(groups),
                     checks(results));
}

}  // namespace hunch::bench
