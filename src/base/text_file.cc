#include "base/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace hunch {
namespace {

using namespace std::string_view_literals;

struct Encoding {
  std::string_view mark;
  const char* name;
};

// UTF-32LE's mark starts with UTF-16LE's, so it comes first.
constexpr std::array<Encoding, 5> kMarked = {{{"\xef\xbb\xbf"sv, "UTF-8"},
                                              {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                              {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                              {"\xff\xfe"sv, "UTF-16LE"},
                                              {"\xfe\xff"sv, "UTF-16BE"}}};

[[noreturn]] void reject(std::string_view source, std::string_view text_before, std::string_view encoding) {
  fail(ErrorKind::bad_file, "{}, line {}: this is not {} text; save the file as UTF-8", source,
       std::count(text_before.begin(), text_before.end(), '\n') + 1, encoding);
}

std::string to_utf8(std::string_view bytes, const char* encoding, std::string_view source) {
  std::string text(2 * bytes.size(), '\0');  // two bytes of UTF-16 give three at most
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) fail(ErrorKind::unsupported, "this system cannot read {}", encoding);
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  if (in_left != 0) reject(source, text, encoding);
  return text;
}

}  // namespace

std::string decode_text(std::string_view bytes, std::string_view source) {
  Encoding encoding{"", "UTF-8"};
  const auto* marked =
      std::find_if(kMarked.begin(), kMarked.end(), [&](const Encoding& e) { return bytes.starts_with(e.mark); });
  if (marked != kMarked.end()) encoding = *marked;
  const std::string decoded = to_utf8(bytes.substr(encoding.mark.size()), encoding.name, source);

  std::string text;
  text.reserve(decoded.size());
  for (size_t i = 0; i < decoded.size(); ++i) {
    if (decoded[i] == '\0') reject(source, text, encoding.name);  // binary data, or UTF-16 without its mark
    if (decoded[i] != '\r') {
      text += decoded[i];
    } else if (decoded[i + 1] != '\n') {
      text += '\n';
    }
  }
  return text;
}

}  // namespace hunch
