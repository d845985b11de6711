#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "text/jinja/sandbox.h"

namespace hunch::text::jinja {

// Who wrote a byte, from the most trusted to the least.
enum class Origin : uint8_t { trusted, assistant, request };

// A string that knows the origin of each byte. Origins never affect comparisons or the rendered bytes. Growing past
// kMaxStringBytes throws.
class Text {  // NOLINT(bugprone-exception-escape): a move never allocates, since all Metered are equal
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::trusted) { append(bytes, origin); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  // The least trusted origin among `length` bytes.
  Origin origin(size_t offset, size_t length = 1) const;

  void reserve(size_t size) { bytes_.reserve(std::min(size, kMaxStringBytes)); }
  Text substr(size_t offset, size_t length = std::string::npos) const;
  void append(std::string_view bytes, Origin origin = Origin::trusted);
  void append(const Text& other, size_t offset = 0, size_t length = std::string::npos);

 private:
  using Bytes = std::basic_string<char, std::char_traits<char>, Metered<char>>;

  Bytes bytes_;
  Bytes origins_;  // one Origin a byte; the bytes past its end are trusted
};

}  // namespace hunch::text::jinja
