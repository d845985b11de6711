#pragma once

#include <set>
#include <string>
#include <vector>

// Choosing among the drafters that lie beside a model, by their names.
namespace hunch::hub {

struct Neighbourhood {
  std::string model;               // its GGUF file; empty for the safetensors at the top
  bool is_one_models = false;      // a repository or a checkpoint's folder, where all files are made to go together
  std::vector<std::string> names;  // of all files
  std::set<std::string> on_disk;   // those that need no download
};

// At most one each of mtp-*, dspark-*, dflash-* and eagle3-*, in that order. It is in the model's folder or above, and
// is not named after another model. One that is on disk wins. Then, as in llama.cpp, the nearest folder does, then the
// model's own tag, and then the nearest number of bits.
std::vector<std::string> drafters_beside(const Neighbourhood& around);

}  // namespace hunch::hub
