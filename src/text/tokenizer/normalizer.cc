#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/unicode.h"

namespace hunch::text {

// Copies a text, with some stretches replaced from left to right.
class Normalizer::Rewriter {
 public:
  Rewriter(std::string_view text, size_t max_bytes, std::vector<Alignment::Edit>* edits)
      : text_(text), max_bytes_(max_bytes), edits_(edits) {}

  std::string_view text() const { return text_; }

  void replace(size_t begin, size_t end, std::string_view bytes) {
    // Bytes that stay the same at either end keep their own places in the alignment.
    for (; begin < end && bytes.starts_with(text_[begin]); ++begin) bytes.remove_prefix(1);
    for (; begin < end && bytes.ends_with(text_[end - 1]); --end) bytes.remove_suffix(1);
    if (begin == end && bytes.empty()) return;
    result_.append(text_.substr(done_, begin - done_));
    if (edits_ != nullptr) edits_->push_back({result_.size(), result_.size() + bytes.size(), begin, end});
    result_.append(bytes);
    done_ = end;
    if (result_.size() > max_bytes_)
      fail(ErrorKind::invalid_argument, "the tokenizer's normalizer makes the text longer than {} bytes", max_bytes_);
  }

  std::string finish() { return std::move(result_.append(text_.substr(done_))); }

 private:
  std::string_view text_;
  size_t max_bytes_;
  std::vector<Alignment::Edit>* edits_;
  std::string result_;
  size_t done_ = 0;
};

namespace {

using Rewriter = Normalizer::Rewriter;
using StepArguments = std::span<const std::string>;

constexpr size_t kMaxNormalizerFields = 384;  // twice what the converter's longest list of steps takes
constexpr size_t kMaxNormalizedGrowth = 16;   // NFKC, which grows most, makes U+FDFA 11 times as long
constexpr size_t kMaxPrependedBytes = 4096;

// utf8proc's own ordering of marks takes quadratic time, which one long run of them would make minutes.
void sort_marks(std::vector<utf8proc_int32_t>& characters) {
  const auto class_of = [](utf8proc_int32_t c) { return utf8proc_get_property(c)->combining_class; };
  for (auto marks = characters.begin(); marks != characters.end();) {
    const auto end = std::find_if(marks, characters.end(), [&](utf8proc_int32_t c) { return class_of(c) == 0; });
    if (end - marks > 1) std::stable_sort(marks, end, [&](auto a, auto b) { return class_of(a) < class_of(b); });
    marks = end == characters.end() ? end : end + 1;
  }
}

// `text` is valid UTF-8.
std::string in_normal_form(std::string_view text, utf8proc_option_t options) {
  std::vector<utf8proc_int32_t> characters;
  std::array<utf8proc_int32_t, 32> parts{};  // the longest decomposition has 18
  while (!text.empty()) {
    const auto c = static_cast<utf8proc_int32_t>(take_code_point(text));
    const utf8proc_ssize_t count = utf8proc_decompose_char(c, parts.data(), parts.size(), options, nullptr);
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  sort_marks(characters);
  characters.resize(utf8proc_normalize_utf32(characters.data(), std::ssize(characters), options));
  std::string result;
  for (const utf8proc_int32_t c : characters) utf8::append(result, c);
  return result;
}

// utf8proc sees only the characters that tokenizers' normal forms know, so its own version of Unicode changes no id.
template <int kOptions>
void to_normal_form(Rewriter& rewriter, StepArguments /*none*/) {
  const std::string_view text = rewriter.text();
  const auto is_ascii = [&](size_t at) { return static_cast<uint8_t>(text[at]) < 0x80; };
  for (size_t begin = 0; begin < text.size();) {
    size_t end = begin;
    while (end < text.size() && !is_ascii(end)) {
      const utf8::Decoded next = utf8::decode(text.substr(end));
      if (!traits_in_tokenizers(next.code_point).normalizes) break;
      end += next.length;
    }
    if (end > begin) {
      if (begin > 0 && is_ascii(begin - 1)) --begin;  // ASCII never changes, but may take the marks after it
      const auto options = static_cast<utf8proc_option_t>(kOptions | UTF8PROC_STABLE);
      rewriter.replace(begin, end, in_normal_form(text.substr(begin, end - begin), options));
    }
    begin = std::max(end, begin + 1);
  }
}

char32_t lower_case_of(char32_t c) {
  struct Capitals {
    char32_t first;
    char32_t last;
    char32_t first_lower;
  };
  // Of Unicode 16 and 17, which tokenizers knows and Debian 12's utf8proc does not.
  static constexpr Capitals kNewCapitals[] = {
      {0x1c89, 0x1c89, 0x1c8a},    {0xa7cb, 0xa7cb, 0x264},    {0xa7cc, 0xa7cc, 0xa7cd}, {0xa7ce, 0xa7ce, 0xa7cf},
      {0xa7d2, 0xa7d2, 0xa7d3},    {0xa7d4, 0xa7d4, 0xa7d5},   {0xa7da, 0xa7da, 0xa7db}, {0xa7dc, 0xa7dc, 0x19b},
      {0x10d50, 0x10d65, 0x10d70}, {0x16ea0, 0x16eb8, 0x16ebb}};
  const auto* range = std::ranges::lower_bound(kNewCapitals, c, {}, &Capitals::last);
  if (range != std::end(kNewCapitals) && range->first <= c) return range->first_lower + (c - range->first);
  return static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(c)));
}

// Calls `visit(begin, end, code_point)` for each character. A broken one is U+FFFD.
template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  for (size_t at = 0; at < text.size();) {
    const utf8::Decoded next = utf8::decode(text.substr(at));
    visit(at, at + next.length, next.code_point);
    at += next.length;
  }
}

void to_lower_case(Rewriter& rewriter, StepArguments /*none*/) {
  for_each_character(rewriter.text(), [&](size_t begin, size_t end, char32_t c) {
    const char32_t lower = lower_case_of(c);
    if (lower == c) return;
    std::string bytes;
    utf8::append(bytes, lower);
    if (c == U'\u0130') bytes += "\u0307";  // the one capital that becomes two characters
    rewriter.replace(begin, end, bytes);
  });
}

void replace_each(Rewriter& rewriter, StepArguments arguments) {
  const std::string& pattern = arguments[0];
  for (size_t at = 0; !pattern.empty() && (at = rewriter.text().find(pattern, at)) != std::string_view::npos;) {
    rewriter.replace(at, at + pattern.size(), arguments[1]);
    at += pattern.size();
  }
}

void prepend_unless_empty(Rewriter& rewriter, StepArguments arguments) {
  if (!rewriter.text().empty()) rewriter.replace(0, 0, arguments[0]);
}

void strip_start(Rewriter& rewriter, StepArguments /*none*/) {
  rewriter.replace(0, leading_whitespace_bytes(rewriter.text()), "");
}

void strip_end(Rewriter& rewriter, StepArguments /*none*/) {
  const std::string_view text = rewriter.text();
  rewriter.replace(text.size() - trailing_whitespace_bytes(text), text.size(), "");
}

void clean_text(Rewriter& rewriter, StepArguments /*none*/) {
  for_each_character(rewriter.text(), [&](size_t begin, size_t end, char32_t c) {
    if (class_in_bert(c) == BertClass::dropped) return rewriter.replace(begin, end, "");
    if (c != ' ' && classify(c) == CharClass::whitespace) rewriter.replace(begin, end, " ");
  });
}

void space_ideographs(Rewriter& rewriter, StepArguments /*none*/) {
  for_each_character(rewriter.text(), [&](size_t begin, size_t end, char32_t c) {
    if (class_in_bert(c) != BertClass::ideograph) return;
    rewriter.replace(begin, begin, " ");
    rewriter.replace(end, end, " ");
  });
}

void strip_nonspacing_marks(Rewriter& rewriter, StepArguments /*none*/) {
  for_each_character(rewriter.text(), [&](size_t begin, size_t end, char32_t c) {
    if (class_in_bert(c) == BertClass::nonspacing_mark) rewriter.replace(begin, end, "");
  });
}

void replace_space_runs(Rewriter& rewriter, StepArguments arguments) {
  const std::string_view text = rewriter.text();
  for (size_t begin = 0; (begin = text.find("  ", begin)) != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_not_of(' ', begin), text.size());
    rewriter.replace(begin, end, arguments[0]);
    begin = end;
  }
}

// tokenizers replaces a grapheme of under 6 bytes as a whole, by the shortest rule that it starts with. It maps any
// other one character by character.
void map_graphemes(Rewriter& rewriter, StepArguments arguments) {
  const CharacterMap map(arguments[0]);
  const std::string_view text = rewriter.text();
  const auto replaces = [&](size_t begin, size_t end) {
    const auto match = map.match(text.substr(begin, end - begin), CharacterMap::Prefer::shortest);
    if (match) rewriter.replace(begin, end, match->replacement);
    return match.has_value();
  };
  size_t start = 0;  // of the grapheme
  const auto end_grapheme = [&](size_t at) {
    if (at - start >= 6 || !replaces(start, at)) {
      for_each_character(text.substr(start, at - start),
                         [&](size_t begin, size_t end, char32_t /*c*/) { replaces(start + begin, start + end); });
    }
    start = at;
  };
  utf8proc_int32_t previous = 0, state = 0;
  for_each_character(text, [&](size_t begin, size_t /*end*/, char32_t c) {
    const auto current = static_cast<utf8proc_int32_t>(c);
    if (begin > 0 && utf8proc_grapheme_break_stateful(previous, current, &state)) end_grapheme(begin);
    previous = current;
  });
  end_grapheme(text.size());
}

// SentencePiece takes the longest rule at each place, and replaces each broken byte.
void map_longest_matches(Rewriter& rewriter, StepArguments arguments) {
  const CharacterMap map(arguments[0]);
  for (size_t at = 0; at < rewriter.text().size();) {
    const std::string_view rest = rewriter.text().substr(at);
    std::optional<CharacterMap::Match> match = map.match(rest, CharacterMap::Prefer::longest);
    const utf8::Decoded next = utf8::decode(rest);
    if (!match && next.status != utf8::Decoded::Status::valid) match = {1, "\ufffd"};
    if (match) rewriter.replace(at, at + match->length, match->replacement);
    at += match ? match->length : next.length;
  }
}

struct NormalizerKind {
  std::string_view name;
  size_t argument_count;
  void (*rewrite)(Rewriter&, StepArguments);
  bool takes_character_map = false;  // as its argument
};

constexpr NormalizerKind kNormalizerKinds[] = {
    {"NFC", 0, to_normal_form<UTF8PROC_COMPOSE>},
    {"NFD", 0, to_normal_form<UTF8PROC_DECOMPOSE>},
    {"NFKC", 0, to_normal_form<UTF8PROC_COMPOSE | UTF8PROC_COMPAT>},
    {"NFKD", 0, to_normal_form<UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT>},
    {"Lowercase", 0, to_lower_case},
    {"Replace", 2, replace_each},
    {"Prepend", 1, prepend_unless_empty},
    {"StripLeft", 0, strip_start},
    {"StripRight", 0, strip_end},
    {"CleanText", 0, clean_text},
    {"SpaceIdeographs", 0, space_ideographs},
    {"StripNonspacingMarks", 0, strip_nonspacing_marks},
    {"ReplaceSpaceRuns", 1, replace_space_runs},
    {"Precompiled", 0, map_graphemes, true},
    {"PrecompiledLongest", 0, map_longest_matches, true},
};

}  // namespace

size_t Alignment::original(size_t offset) const {
  for (auto edits = steps_.rbegin(); edits != steps_.rend(); ++edits) {
    const auto after = std::ranges::upper_bound(*edits, offset, {}, &Edit::new_begin);
    if (after == edits->begin()) continue;
    const Edit& edit = after[-1];
    offset = offset < edit.new_end ? edit.old_begin : edit.old_end + (offset - edit.new_end);
  }
  return offset;
}

Normalizer::Normalizer(std::span<const std::string> fields, const std::string& character_map) {
  if (fields.size() > kMaxNormalizerFields)
    fail(ErrorKind::bad_file, "the tokenizer's normalizer has more than {} fields", kMaxNormalizerFields);
  int mapping_steps = 0;
  while (!fields.empty()) {
    const auto* kind = std::ranges::find(kNormalizerKinds, std::string_view(fields[0]), &NormalizerKind::name);
    if (kind == std::end(kNormalizerKinds))
      fail(ErrorKind::unsupported, "the normalizer '{:.40}' is not supported", fields[0]);
    if (fields.size() <= kind->argument_count)
      fail(ErrorKind::bad_file, "the normalizer '{}' lacks an argument", kind->name);
    const StepArguments arguments = fields.subspan(1, kind->argument_count);
    steps_.push_back({kind->rewrite, {arguments.begin(), arguments.end()}});
    if (kind->takes_character_map) {
      if (++mapping_steps > 1) fail(ErrorKind::bad_file, "the tokenizer's normalizer maps characters twice");
      steps_.back().arguments.push_back(character_map);
    }
    fields = fields.subspan(1 + kind->argument_count);
  }
}

std::string Normalizer::apply(std::string_view text, Alignment* alignment) const {
  std::string result(text);
  for (const Step& step : steps_) {
    Rewriter rewriter(result, kMaxNormalizedGrowth * text.size() + kMaxPrependedBytes,
                      alignment != nullptr ? &alignment->add_step() : nullptr);
    step.rewrite(rewriter, step.arguments);
    result = rewriter.finish();
  }
  return result;
}

}  // namespace hunch::text
