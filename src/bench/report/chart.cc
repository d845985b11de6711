#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "bench/report/markup.h"
#include "bench/report/report.h"

namespace hunch::bench {
namespace {

constexpr int kWidth = 720;
constexpr int kMargin = 12;
constexpr int kHeadingHeight = 58;
constexpr int kRowHeight = 48;  // a name, and its bar below, so that no name's width has to be guessed
constexpr int kBarHeight = 20;
constexpr int kLongestBar = 580;  // leaves room for its figure
constexpr size_t kMaxNameCharacters = 70;
constexpr size_t kMaxConditionsCharacters = 115;

// Mid-tones on no background: an image cannot know the theme of the page that shows it.
constexpr const char* kTextColour = "#737d8a";
constexpr const char* kOurColour = "#2f81f7";
constexpr const char* kOtherColour = "#939ca8";

std::string text(double x, int y, int size, bool is_bold, const char* colour, const std::string& escaped) {
  return fmt::format("  <text x=\"{:.1f}\" y=\"{}\" font-size=\"{}\" font-weight=\"{}\" fill=\"{}\">{}</text>\n", x, y,
                     size, is_bold ? "bold" : "normal", colour, escaped);
}

std::string bar(int top, const std::string& name, double rate, double best_rate, bool is_ours) {
  const double length = best_rate > 0 ? rate / best_rate * kLongestBar : 0;
  const char* colour = is_ours ? kOurColour : kTextColour;
  return text(kMargin, top + 14, 14, is_ours, colour, escape_xml(name, kMaxNameCharacters)) +
         fmt::format("  <rect x=\"{}\" y=\"{}\" width=\"{:.1f}\" height=\"{}\" rx=\"3\" fill=\"{}\"/>\n", kMargin,
                     top + 20, length, kBarHeight, is_ours ? kOurColour : kOtherColour) +
         text(kMargin + length + 8, top + 35, 14, is_ours, colour, fmt::format("{:.1f} tok/s", rate));
}

}  // namespace

std::string svg_chart(const DecodeResults& results) {
  const std::vector<Tally> tallies = results.overall().engines;
  std::vector<size_t> fastest_first(tallies.size());
  std::iota(fastest_first.begin(), fastest_first.end(), 0);
  std::stable_sort(fastest_first.begin(), fastest_first.end(),
                   [&](size_t a, size_t b) { return tallies[a].rate() > tallies[b].rate(); });

  const std::string title = escape_xml("Decoding " + results.model, kMaxNameCharacters);
  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" role=\"img\" "
      "font-family=\"Helvetica, Arial, sans-serif\">\n  <title>{2}</title>\n",
      kWidth, kHeadingHeight + kRowHeight * tallies.size() + kMargin, title);
  svg += text(kMargin, 24, 16, true, kTextColour, title);
  svg += text(kMargin, 43, 12, false, kTextColour, escape_xml(results.conditions(), kMaxConditionsCharacters));
  int top = kHeadingHeight;
  for (const size_t engine : fastest_first) {
    svg += bar(top, engine == kPlain ? "hunch, plain decoding" : results.engines[engine], tallies[engine].rate(),
               tallies[fastest_first[0]].rate(), engine == kSpeculative);
    top += kRowHeight;
  }
  return svg + "</svg>\n";
}

}  // namespace hunch::bench
