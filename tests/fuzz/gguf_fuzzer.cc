// Any bytes give either a hunch::Error, or a GGUF file whose every key and tensor can be read.
#include <cassert>

#include "fuzz/memory_file.h"
#include "gguf/ollama/image_encoder.h"
#include "gguf/reader.h"
#include "hunch/error.h"

namespace hunch::test {
namespace {

// Only the getter that fits is called, as a throw costs more than the rest of a run.
bool has_value(const gguf::Metadata& metadata, const std::string& key, const gguf::Value& value) {
  if (std::holds_alternative<gguf::Value::Strings>(value.items)) {
    return value.is_array ? metadata.strings(key) != nullptr : metadata.string(key).has_value();
  }
  if (std::holds_alternative<gguf::Value::Reals>(value.items)) {
    return value.is_array ? metadata.reals(key) != nullptr : metadata.real(key).has_value();
  }
  if (value.is_array) return metadata.integers(key) != nullptr;
  return metadata.integer(key).has_value() && metadata.flag(key).has_value() && metadata.real(key).has_value();
}

void read_everything(const gguf::Reader& reader) {
  for (const auto& [key, value] : reader.metadata().entries()) assert(has_value(reader.metadata(), key, value));
  for (const gguf::Tensor& tensor : reader.tensors()) {
    assert(reader.find(tensor.name) == &tensor);
    assert(std::ssize(tensor.read_floats()) == tensor.rows() * tensor.width());
  }
}

void read_file(const std::filesystem::path& path) {
  std::optional<gguf::Reader> model, encoder;
  try {
    encoder = gguf::ollama::image_encoder_within(model.emplace(path));
  } catch (const Error&) {  // any other exception is a finding
  }
  if (model) read_everything(*model);
  if (encoder) read_everything(*encoder);
}

}  // namespace
}  // namespace hunch::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hunch::test::read_file(hunch::test::MemoryFile({reinterpret_cast<const char*>(data), size}).path());
  return 0;
}
