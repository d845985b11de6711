// Writes a small model for the command line's tests: write_random_model FILE [SMOLLM2.gguf]
// Given a SmolLM2 file, the model takes its tokenizer and passes for the 1.7B model, with very thin layers.
// A FILE named dflash-* or dspark-* becomes such a drafter for the small model.

#include "gguf/reader.h"
#include "support/random_model.h"

namespace {

using namespace hunch;

void pass_for_smollm2(test::RandomModel& model, const gguf::Reader& real) {
  model = {.layers = 24, .width = 2048, .heads = 1, .kv_heads = 1, .hidden = 32, .tied = true};
  model.edit = [&real](gguf::Metadata& metadata, std::vector<gguf::TensorInfo>& tensors) {
    for (const auto& [key, value] : real.metadata().entries()) {
      if (key.starts_with("tokenizer.")) metadata.set(key, value);
    }
    metadata.set_u32("llama.attention.key_length", 32);
    for (gguf::TensorInfo& tensor : tensors) {
      if (tensor.name == "token_embd.weight") tensor.shape[1] = real.find(tensor.name)->rows();
      if (tensor.name.find("attn_") != std::string::npos && tensor.shape.size() == 2)
        tensor.shape[tensor.name.ends_with("output.weight") ? 0 : 1] = 32;
    }
  };
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) return 2;
  test::RandomModel model{.context = 1 << 20};
  if (const std::string name = std::filesystem::path(argv[1]).filename();
      name.starts_with("dflash-") || name.starts_with("dspark-")) {
    test::RandomDrafter{.width = model.width, .is_dspark = name.starts_with("dspark-")}.write(argv[1]);
    return 0;
  }
  std::optional<gguf::Reader> real;
  if (argc == 3) pass_for_smollm2(model, real.emplace(argv[2]));
  model.write(argv[1]);
}
