// The few functions of utf8proc that hunch calls, with the options and the properties that it uses, for a system that
// lacks the library. tests/cli/test_windows_stand_ins.py compares them with the real ones.

#include <utf8proc.h>

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <span>
#include <string>

namespace {

// The characters from `first` to the next run's.
struct Run {
  int32_t first;
  int grapheme_kind;
  char category[3];
  utf8proc_property_t property;
};

struct GraphemeStep {
  bool breaks;
  uint8_t state;
};

struct Mapping {
  int32_t from;
  const char32_t* to;
};

struct Composition {
  int64_t pair;  // the first character is the upper half
  int32_t composed;
};

#include "utf8proc_tables.h"

const Run& run_of(int32_t c) { return std::ranges::upper_bound(kRuns, c, {}, &Run::first)[-1]; }

std::u32string mapped(std::span<const Mapping> table, int32_t c) {
  const auto found = std::ranges::lower_bound(table, c, {}, &Mapping::from);
  return found != table.end() && found->from == c ? found->to : std::u32string(1, c);
}

bool composes_into(int32_t& first, int32_t second) {
  const int64_t pair = int64_t{first} << 32 | second;
  const auto* found = std::ranges::lower_bound(kCompositions, pair, {}, &Composition::pair);
  if (found == std::end(kCompositions) || found->pair != pair) return false;
  first = found->composed;
  return true;
}

void expect_normal_form(utf8proc_option_t options) {
  assert((options & ~(UTF8PROC_COMPOSE | UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT)) == UTF8PROC_STABLE);
}

}  // namespace

const utf8proc_property_t* utf8proc_get_property(int32_t c) { return &run_of(c).property; }
const char* utf8proc_category_string(int32_t c) { return run_of(c).category; }
int32_t utf8proc_tolower(int32_t c) { return mapped(kLower, c)[0]; }
int32_t utf8proc_toupper(int32_t c) { return mapped(kUpper, c)[0]; }

utf8proc_bool utf8proc_grapheme_break_stateful(int32_t before, int32_t after, int32_t* state) {
  const GraphemeStep step = kGraphemeSteps[*state][run_of(before).grapheme_kind][run_of(after).grapheme_kind];
  *state = step.state;
  return step.breaks;
}

utf8proc_ssize_t utf8proc_decompose_char(int32_t c, int32_t* out, utf8proc_ssize_t room, utf8proc_option_t options,
                                         int* /*unused*/) {
  expect_normal_form(options);
  const std::u32string parts = (options & UTF8PROC_COMPAT) != 0 ? mapped(kCompatible, c) : mapped(kCanonical, c);
  std::copy_n(parts.begin(), std::min(std::ssize(parts), room), out);
  return std::ssize(parts);
}

// Unicode's canonical composition: a character joins the last starter, unless a mark of its class or a higher one lies
// between them.
utf8proc_ssize_t utf8proc_normalize_utf32(int32_t* text, utf8proc_ssize_t length, utf8proc_option_t options) {
  expect_normal_form(options);
  if ((options & UTF8PROC_COMPOSE) == 0) return length;
  utf8proc_ssize_t kept = 0, starter = -1;
  int highest_between = -1;
  for (const int32_t c : std::span(text, length)) {
    const int mark_class = run_of(c).property.combining_class;
    if (starter >= 0 && mark_class > highest_between && composes_into(text[starter], c)) continue;
    if (mark_class == 0) starter = kept;
    highest_between = mark_class == 0 ? -1 : std::max(highest_between, mark_class);
    text[kept++] = c;
  }
  return kept;
}
