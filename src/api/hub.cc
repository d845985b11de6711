// The hub can tell what a file holds, and only the engine whether that runs. These join the two before a download.

#include "hub/resolve.h"
#include "runtime/opened_file.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch {

std::filesystem::path resolve_model(std::string_view name, const HubOptions& options, const Reporter& reporter,
                                    const std::vector<Adapter>& adapters) {
  const auto opens = [](const hub::Preview& preview) {
    if (preview.file.metadata().string("general.type") != "adapter") OpenedFile::open(preview.file);
  };
  return hub::model_file(name, options, reporter, opens, adapters);
}

std::filesystem::path resolve_tokenizer(std::string_view name, const HubOptions& options, const Reporter& reporter) {
  return hub::tokenizer_file(name, options, reporter, [](const hub::Preview& preview) {
    const text::Tokenizer opened(preview.file.metadata());
  });
}

}  // namespace hunch
