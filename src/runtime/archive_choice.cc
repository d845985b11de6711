#include "runtime/archive_choice.h"

#include <fmt/format.h>

#include "base/hash.h"
#include "runtime/backend_choice.h"
#include "runtime/model_hash.h"
#include "runtime/model_parts.h"

namespace hunch {

std::optional<ArchiveOptions> archive_options(const Model& model, const EngineOptions& options) {
  if (options.cache_folder.empty()) return std::nullopt;
  const Architecture& architecture = *model.parts().architecture;
  const uint64_t weights =
      has_stages(options) ? 0 : hash_of_weights(architecture.layers(0, architecture.shape().layers), true);
  const std::string setup = fmt::format("{} {} {}", hash_of_header(model.parts().file),
                                        static_cast<int>(options.key_cache), static_cast<int>(options.value_cache));
  return ArchiveOptions{.folder = options.cache_folder,
                        .max_bytes = options.cache_folder_bytes,
                        .model = hash_bytes(setup, weights),
                        .vocabulary_size = model.vocabulary_size(),
                        .log = options.cache_log};
}

}  // namespace hunch
