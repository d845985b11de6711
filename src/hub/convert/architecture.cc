#include "hub/convert/architecture.h"

#include <array>

#include "base/error.h"
#include "hub/convert/vocabulary.h"

namespace hunch::hub {

const Architecture& architecture_of(const Json& config) {
  if (is_block_drafter(config)) return kDFlash;
  static constexpr std::array kArchitectures = {&kLlama};
  const Json model_type = config["model_type"];
  std::string known;
  for (const Architecture* architecture : kArchitectures) {
    if (architecture->model_type == model_type.string()) return *architecture;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", architecture->model_type);
  }
  fail(ErrorKind::unsupported, "the architecture {} is not supported (hunch converts {})", model_type.excerpt(), known);
}

int vocabulary_size(const Json& config) {
  return static_cast<int>(config["vocab_size"].integer(1, Vocabulary::kMaxTokens));
}

}  // namespace hunch::hub
