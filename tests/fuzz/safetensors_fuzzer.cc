// Any bytes give either a hunch::Error, or a safetensors file whose every tensor can be read.
#include <cassert>

#include "base/bytes.h"
#include "fuzz/memory_file.h"
#include "hub/convert/safetensors.h"
#include "hunch/error.h"

namespace hunch::test {
namespace {

// A mutation that moves the header's end seldom corrects its length too. So an input that starts like JSON is taken as
// a header, a zero byte and the data, and gets its length here. Any other input is the file itself.
std::string file_of(std::string_view input) {
  if (!input.starts_with("{\"")) return std::string(input);
  const std::string_view header = input.substr(0, input.find('\0'));
  std::string file;
  put<uint64_t>(file, header.size());
  return file.append(header).append(input.substr(header.size()));
}

void read_everything(const std::filesystem::path& path) {
  std::vector<gguf::Tensor> tensors;
  try {
    tensors = hub::read_safetensors(path);
  } catch (const Error&) {
    return;
  }
  for (const gguf::Tensor& tensor : tensors) assert(std::ssize(tensor.read_floats()) == tensor.rows() * tensor.width());
}

}  // namespace
}  // namespace hunch::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string file = hunch::test::file_of({reinterpret_cast<const char*>(data), size});
  hunch::test::read_everything(hunch::test::MemoryFile(file).path());
  return 0;
}
