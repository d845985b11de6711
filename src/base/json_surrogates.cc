#include "base/json_surrogates.h"

#include <algorithm>
#include <charconv>

namespace hunch {
namespace {

constexpr std::string_view kReplacementEscape = "\\ufffd";
constexpr size_t kEscapeBytes = kReplacementEscape.size();

enum class Surrogate { none, high, low };

Surrogate surrogate_at(std::string_view json, size_t at) {
  const std::string_view escape = json.substr(std::min(at, json.size()), kEscapeBytes);
  if (escape.size() < kEscapeBytes || !escape.starts_with("\\u")) return Surrogate::none;
  unsigned unit = 0;
  std::from_chars(escape.data() + 2, escape.data() + kEscapeBytes, unit, 16);
  if (unit < 0xd800 || unit > 0xdfff) return Surrogate::none;
  return unit < 0xdc00 ? Surrogate::high : Surrogate::low;
}

}  // namespace

std::string_view without_lone_surrogates(std::string_view json, std::string& storage) {
  bool is_copied = false;
  for (size_t at = 0; (at = json.find('\\', at)) != std::string_view::npos; at += 2) {
    const Surrogate half = surrogate_at(json, at);
    if (half == Surrogate::high && surrogate_at(json, at + kEscapeBytes) == Surrogate::low) {
      at += kEscapeBytes;
    } else if (half != Surrogate::none) {
      if (!is_copied) storage = json;
      is_copied = true;
      storage.replace(at, kEscapeBytes, kReplacementEscape);
    }
  }
  return is_copied ? std::string_view(storage) : json;
}

}  // namespace hunch
