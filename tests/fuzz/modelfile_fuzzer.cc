// The input is a JSON list: a manifest of Ollama's, and its blobs. Blob N has a digest of only that digit, and one that
// is a string is stored as its text. Any other input is the manifest alone. They give a Modelfile or a hunch::Error.

#include <cassert>
#include <fstream>

#include "fuzz/json_mutator.h"
#include "fuzz/scratch_folder.h"
#include "hub/digest.h"
#include "hub/library/ollama.h"
#include "hunch/error.h"
#include "hunch/hub.h"

namespace hunch::test {
namespace {

void store(const std::filesystem::path& path, std::string_view bytes) {
  create_directories(path.parent_path());
  std::ofstream(path) << bytes;
}

void store_model(std::string_view input, const std::filesystem::path& folder) {
  constexpr size_t kMostBlobs = 9;
  const std::filesystem::path manifest = folder / "manifests/host/owner/model/latest";
  remove_all(folder / "blobs");
  const auto files = nlohmann::json::parse(input, nullptr, /*allow_exceptions=*/false);
  if (!files.is_array() || files.empty()) return store(manifest, input);
  for (size_t i = 0; i < files.size() && i <= kMostBlobs; ++i) {
    const std::string digest(hub::kSha256Digits, static_cast<char>('0' + i));
    store(i == 0 ? manifest : folder / "blobs" / ("sha256-" + digest),
          files[i].is_string() ? files[i].get<std::string>() : files[i].dump());
  }
}

void read_model(std::string_view input) try {
  store_model(input, scratch_folder());
  const Modelfile modelfile =
      find_modelfile("host/owner/model:latest", {.offline = true, .ollama_folders = {scratch_folder()}});
  for (const std::filesystem::path& adapter : modelfile.adapters)
    assert(adapter.parent_path() == scratch_folder() / "blobs");
  gguf::Metadata keys;
  keys.set_string("general.architecture", "gemma3");
  keys.set_strings("tokenizer.ggml.tokens", {"<start_of_turn>"});
  hub::carry_over(modelfile, keys, {});
  hub::warnings_about(modelfile, keys);
  hub::projector_layer(modelfile);
} catch (const Error&) {  // any other exception is a finding
}

}  // namespace
}  // namespace hunch::test

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  return hunch::test::JsonMutator(seed).mutate(data, size, max_size, /*prefix=*/0);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hunch::test::read_model({reinterpret_cast<const char*>(data), size});
  return 0;
}
