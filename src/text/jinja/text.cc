#include "text/jinja/text.h"

#include <algorithm>

namespace hunch::text::jinja {

Origin Text::origin(size_t offset, size_t length) const {
  if (offset >= origins_.size() || length == 0) return Origin::trusted;
  const std::string_view origins = std::string_view(origins_).substr(offset, length);
  return static_cast<Origin>(*std::max_element(origins.begin(), origins.end()));
}

Text Text::substr(size_t offset, size_t length) const {
  Text part;
  part.append(*this, offset, length);
  return part;
}

void Text::append(std::string_view bytes, Origin origin) {
  Sandbox::spend(1);
  if (size() + bytes.size() > kMaxStringBytes) {
    reject("a string is longer than {} MiB", kMaxStringBytes >> 20);
  }
  if (origin != Origin::trusted) {
    origins_.resize(size());
    origins_.append(bytes.size(), static_cast<char>(origin));
  }
  bytes_ += bytes;
}

void Text::append(const Text& other, size_t offset, size_t length) {
  const size_t start = size();
  append(other.view().substr(offset, length));
  if (offset < other.origins_.size()) {
    origins_.reserve(bytes_.capacity());
    origins_.resize(start);
    origins_.append(other.origins_, offset, length);
  }
}

}  // namespace hunch::text::jinja
