// Runs on the build machine, and prints what its utf8proc answers, as the tables of utf8proc_from_tables.cc.

#include <utf8proc.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>
#include <tuple>
#include <vector>

namespace {

constexpr int kEnd = 0x110000;

std::vector<int> decomposed(int c, int options) {
  int parts[32];
  return {parts, parts + utf8proc_decompose_char(c, parts, 32, utf8proc_option_t(options), nullptr)};
}

// All that the rules for graphemes know of a character.
int grapheme_key(const auto& property) {
  if constexpr (requires { property.indic_conjunct_break; })  // from utf8proc 2.9 on
    return property.boundclass << 8 | property.indic_conjunct_break;
  return property.boundclass;
}

// Returns one character of each kind that the rules for graphemes tell apart.
std::vector<int> print_runs() {
  std::map<int, int> kinds;
  std::vector<int> examples;
  std::tuple last(-1, -1, -1);
  std::puts("constexpr Run kRuns[] = {");
  for (int c = 0; c < kEnd; ++c) {
    const utf8proc_property_t& property = *utf8proc_get_property(c);
    const auto [kind, is_new] = kinds.try_emplace(grapheme_key(property), examples.size());
    if (is_new) examples.push_back(c);
    const std::tuple<int, int, int> run(property.category, property.combining_class, kind->second);
    if (run == last) continue;
    last = run;
    std::printf("{%d, %d, \"%s\", {.category = %d, .combining_class = %d, .boundclass = %d}},\n", c, kind->second,
                utf8proc_category_string(c), property.category, property.combining_class, property.boundclass);
  }
  std::puts("};");
  return examples;
}

void print_grapheme_steps(const std::vector<int>& examples) {
  std::vector<int> states = {0};
  std::printf("constexpr GraphemeStep kGraphemeSteps[][%zu][%zu] = {\n", examples.size(), examples.size());
  for (size_t from = 0; from < states.size(); ++from) {
    for (const int before : examples) {
      for (const int after : examples) {
        int state = states[from];
        const bool breaks = utf8proc_grapheme_break_stateful(before, after, &state);
        const size_t to = std::ranges::find(states, state) - states.begin();
        if (to == states.size()) states.push_back(state);
        std::printf("%d, %zu, ", breaks, to);
      }
      std::puts("");
    }
  }
  std::puts("};");
}

void print_mappings(const char* name, auto map) {
  std::printf("constexpr Mapping %s[] = {\n", name);
  for (int c = 0; c < kEnd; ++c) {
    const std::vector<int> parts = map(c);
    if (parts.size() == 1 && parts[0] == c) continue;
    std::printf("{%d, U\"", c);
    for (const int part : parts) std::printf("\\x%x", part);
    std::puts("\"},");
  }
  std::puts("};");
}

// Only a character that decomposes, or a part of one, can compose.
void print_compositions() {
  std::set<int> firsts, seconds = {0x11a7};  // Some versions take this one for an empty end of a Hangul syllable.
  for (int c = 0; c < kEnd; ++c) {
    const std::vector<int> parts = decomposed(c, UTF8PROC_DECOMPOSE);
    if (parts.size() < 2) continue;
    firsts.insert({c, parts[0]});
    seconds.insert(parts.begin() + 1, parts.end());
  }
  std::puts("constexpr Composition kCompositions[] = {");
  for (const int first : firsts) {
    for (const int second : seconds) {
      int pair[] = {first, second};
      if (utf8proc_normalize_utf32(pair, 2, utf8proc_option_t(UTF8PROC_COMPOSE | UTF8PROC_STABLE)) == 1)
        std::printf("{%lld, %d},\n", static_cast<long long>(first) << 32 | second, pair[0]);
    }
  }
  std::puts("};");
}

}  // namespace

int main() {
  print_grapheme_steps(print_runs());
  print_mappings("kLower", [](int c) { return std::vector{utf8proc_tolower(c)}; });
  print_mappings("kUpper", [](int c) { return std::vector{utf8proc_toupper(c)}; });
  print_mappings("kCanonical", [](int c) { return decomposed(c, UTF8PROC_DECOMPOSE); });
  print_mappings("kCompatible", [](int c) { return decomposed(c, UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT); });
  print_compositions();
}
