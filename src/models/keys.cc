#include "models/keys.h"

#include <algorithm>

#include "base/error.h"
#include "models/key_tables.h"

namespace hunch {

Keys::Keys(const gguf::Metadata& metadata, std::string_view architecture)
    : prefix_(std::string(architecture) + "."), metadata_(standard_keys(metadata, architecture)) {}

double Keys::real(std::string_view name, double low, double high, double fallback) {
  const std::optional<double> value = metadata_.real(key(name));
  if (value && !(*value >= low && *value <= high))
    fail(ErrorKind::bad_file, "the model's {} is {}, which is out of range", key(name), *value);
  return value.value_or(fallback);
}

std::vector<int64_t> Keys::integers(std::string_view name) {
  const gguf::Value::Integers* list = metadata_.integers(key(name));
  return list != nullptr ? *list : std::vector<int64_t>();
}

double Keys::common_real(std::string_view name, double low, double high, double fallback) {
  if (is_list(name)) {
    const gguf::Value::Reals& list = *metadata_.reals(key(name));
    if (list.empty() || std::ranges::count(list, list[0]) != list.size())
      fail(ErrorKind::unsupported, "the model's {} must be the same for every layer", key(name));
    metadata_.set_f32(key(name), static_cast<float>(list[0]));
  }
  return real(name, low, high, fallback);
}

bool Keys::is_list(std::string_view name) const {
  const auto entry = metadata_.entries().find(prefix_ + std::string(name));
  return entry != metadata_.entries().end() && entry->second.is_array;
}

std::vector<int> Keys::by_layer(std::string_view name, int layers, int low, int high, int fallback) {
  std::vector<int> values(layers, is_list(name) ? 0 : integer(name, low, high, fallback));
  if (!is_list(name)) return values;
  const gguf::Value::Integers& list = *metadata_.integers(key(name));
  for (int layer = 0; layer < layers; ++layer) {
    if (layer >= list.size() || list[layer] < low || list[layer] > high)
      fail(ErrorKind::bad_file, "the model's {} needs a number from {} to {} for layer {}", key(name), low, high,
           layer);
    values[layer] = static_cast<int>(list[layer]);
  }
  return values;
}

std::vector<bool> Keys::pattern(std::string_view list, std::string_view period, int layers, int usual_period) {
  if (is_list(list)) {
    const std::vector<int> flags = by_layer(list, layers, 0, 1, 0);
    return {flags.begin(), flags.end()};
  }
  const int length = integer(period, 0, 1 << 20, usual_period);
  std::vector<bool> flags(layers);
  for (int layer = 0; layer < layers; ++layer) flags[layer] = length == 0 || (layer + 1) % length != 0;
  return flags;
}

void Keys::allow(std::string_view name, double low, double high) {
  const std::optional<double> value = is_list(name) ? std::nullopt : metadata_.real(prefix_ + std::string(name));
  if (value && *value >= low && *value <= high) key(name);
}

void Keys::refuse_unread() const {
  for (const auto& [name, value] : metadata_.entries()) {
    if (!read_.contains(name) && !is_harmless_key(std::string_view(name).substr(prefix_.size()), value))
      fail(ErrorKind::unsupported, "the model's {} is not supported with the value that it has", name);
  }
}

}  // namespace hunch
