// GCC 12.2 reads the bytes of a string as Latin-1 when it makes a path of it (its bug 95048), though path::string gives
// UTF-8. The linker sends that conversion, std::codecvt<wchar_t, char>::do_in, here.

#include <cwchar>
#include <locale>

#include "base/utf8.h"

extern "C" std::codecvt_base::result __wrap__ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_(
    const void* /*self*/, std::mbstate_t& /*state*/, const char* from, const char* from_end, const char*& from_next,
    wchar_t* to, wchar_t* to_end, wchar_t*& to_next) {
  constexpr char32_t kFirstPair = 0x10000;
  for (from_next = from, to_next = to; from_next != from_end;) {
    const hunch::utf8::Decoded decoded = hunch::utf8::decode({from_next, from_end});
    const char32_t c = decoded.code_point;
    if (to_end - to_next < (c < kFirstPair ? 1 : 2)) return std::codecvt_base::partial;
    if (c >= kFirstPair) *to_next++ = static_cast<wchar_t>(0xd800 + ((c - kFirstPair) >> 10));
    *to_next++ = static_cast<wchar_t>(c < kFirstPair ? c : 0xdc00 + (c & 0x3ff));
    from_next += decoded.length;
  }
  return std::codecvt_base::ok;
}
