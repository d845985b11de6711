// Prints digests of utf8proc's answers to the calls that hunch makes: for every character, and for seeded texts.

#include <utf8proc.h>

#include <cstdint>
#include <cstdio>
#include <vector>

namespace {

uint32_t digest = 0;

void add(int64_t value) { digest = ((digest << 5 | digest >> 27) ^ static_cast<uint32_t>(value)) * 2654435761U + 1; }

utf8proc_option_t stable(int options) { return static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE); }

void add_text(std::vector<int32_t> text) {
  int32_t state = 0;
  for (size_t at = 1; at < text.size(); ++at) add(utf8proc_grapheme_break_stateful(text[at - 1], text[at], &state));
  text.resize(utf8proc_normalize_utf32(text.data(), std::ssize(text), stable(UTF8PROC_COMPOSE)));
  for (const int32_t c : text) add(c);
}

}  // namespace

int main() {
  std::vector<int32_t> related;  // the parts of decompositions, and where the rules for graphemes change
  int last_class = -1;
  for (int32_t c = 0; c < 0x110000; ++c) {
    const utf8proc_property_t& property = *utf8proc_get_property(c);
    const char* const category = utf8proc_category_string(c);
    for (const int value : {+property.category, +property.combining_class, +property.boundclass, +category[0],
                            +category[1], utf8proc_tolower(c), utf8proc_toupper(c)})
      add(value);
    for (const int options : {+UTF8PROC_DECOMPOSE, UTF8PROC_COMPOSE | UTF8PROC_COMPAT}) {
      int32_t parts[32];
      const auto count = utf8proc_decompose_char(c, parts, 32, stable(options), nullptr);
      for (int index = 0; index < count; ++index) add(parts[index]);
      if (count > 1) add_text({parts, parts + count});
      if (count > 1 && (c < 0xac00 || c > 0xd7a3)) related.insert(related.end(), parts, parts + count);
    }
    if (property.boundclass != last_class) related.push_back(c);
    last_class = property.boundclass;
    add_text({0xac00, c, 0x301, 'a', c});
    if (c % 0x10000 == 0xffff) std::printf("plane %d: %08x\n", c >> 16, digest);
  }
  const int32_t joiners[] = {0x200d, 0x1f1e6, 0x1f469, 0x1f3fb, 0x301, 0x323, 0x1161, 0x11a8, 0x94d, 0x915, '\r', '\n'};
  uint64_t seed = 1;
  const auto below = [&](size_t end) { return ((seed = seed * 6364136223846793005U + 1) >> 33) % end; };
  for (int count = 0; count < 200'000; ++count) {
    std::vector<int32_t> text(2 + below(8));
    for (int32_t& c : text) c = below(2) == 0 ? joiners[below(std::size(joiners))] : related[below(related.size())];
    add_text(text);
  }
  std::printf("texts: %08x\n", digest);
}
