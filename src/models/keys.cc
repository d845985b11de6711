#include "models/keys.h"

#include "base/error.h"

namespace hunch {

double Keys::real(std::string_view name, double low, double high, double fallback) const {
  const std::optional<double> value = metadata_.real(key(name));
  if (value && !(*value >= low && *value <= high))
    fail(ErrorKind::bad_file, "the model's {} is {}, which is out of range", key(name), *value);
  return value.value_or(fallback);
}

bool Keys::is_list(std::string_view name) const {
  const auto entry = metadata_.entries().find(key(name));
  return entry != metadata_.entries().end() && entry->second.is_array;
}

std::vector<int> Keys::by_layer(std::string_view name, int layers, int low, int high, int fallback) const {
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

std::vector<bool> Keys::pattern(std::string_view list, std::string_view period, int layers, int usual_period) const {
  if (is_list(list)) {
    const std::vector<int> flags = by_layer(list, layers, 0, 1, 0);
    return {flags.begin(), flags.end()};
  }
  const int length = integer(period, 0, 1 << 20, usual_period);
  std::vector<bool> flags(layers);
  for (int layer = 0; layer < layers; ++layer) flags[layer] = length == 0 || (layer + 1) % length != 0;
  return flags;
}

}  // namespace hunch
