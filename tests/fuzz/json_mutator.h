#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace hunch::test {

// Changes a value of a JSON text. Nearly every change of a byte would stop at the check of its syntax.
class JsonMutator {
 public:
  explicit JsonMutator(unsigned seed) : random_(seed) {}

  // As LLVMFuzzerCustomMutator, for an input whose JSON follows `prefix` other bytes.
  size_t mutate(uint8_t* data, size_t size, size_t max_size, size_t prefix) {
    if (size <= prefix || below(8) == 0) return LLVMFuzzerMutate(data, size, max_size);
    if (prefix > 0 && below(8) == 0) {
      data[below(prefix)] = static_cast<uint8_t>(below(256));
      return size;
    }
    Json root = Json::parse(data + prefix, data + size, nullptr, /*allow_exceptions=*/false);
    std::vector<Json*> values;
    if (root.is_discarded() || !collect(root, values, 0)) return LLVMFuzzerMutate(data, size, max_size);
    change(below(4) == 0 ? root : *values[below(values.size())], below(4) == 0 ? *values[below(values.size())] : odd());
    const std::string text = root.dump(-1, ' ', false, Json::error_handler_t::replace);
    if (prefix + text.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
    return prefix + text.copy(reinterpret_cast<char*>(data) + prefix, text.size());
  }

 private:
  using Json = nlohmann::json;

  size_t below(size_t end) { return random_() % end; }

  // False for a text so deep that copying it might overflow the stack.
  static bool collect(Json& value, std::vector<Json*>& values, int depth) {
    values.push_back(&value);
    if (!value.is_structured()) return true;
    for (Json& child : value) {
      if (depth == 100 || !collect(child, values, depth + 1)) return false;
    }
    return true;
  }

  const char* word() {
    static constexpr const char* kWords[] = {
#include "json_words.inc"
    };
    return kWords[below(std::size(kWords))];
  }

  Json odd() {
    static const Json kValues = Json::parse(R"([null, true, false, 0, 1, 2, -1, 0.5, 257, 4096, 2147483647, -2147483648,
      2147483648, 9223372036854775807, -9223372036854775808, 18446744073709551615, 1e-300, 1e300, -1e300, "", "a",
      "\u0000", "<|im_end|>", [], [0], [""], [[]], [{}], {}])");
    return below(4) == 0 ? Json(word()) : kValues[below(kValues.size())];
  }

  void change(Json& value, Json other) {
    if (value.is_structured() && !value.empty() && below(4) == 0) {
      value.erase(std::next(value.begin(), static_cast<std::ptrdiff_t>(below(value.size()))));
    } else if (value.is_object() && below(8) > 0) {
      value[word()] = std::move(other);
    } else if (value.is_array() && below(4) > 0) {
      value.push_back(value.empty() || below(2) == 0 ? other : value[below(value.size())]);
    } else if (value.is_string() && below(2) == 0) {
      auto& text = value.get_ref<std::string&>();
      const size_t size = text.size();
      text.resize(size + 32);
      text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
    } else {
      value = std::move(other);
    }
  }

  std::mt19937 random_;
};

}  // namespace hunch::test
