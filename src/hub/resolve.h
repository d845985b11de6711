#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "hub/download/preview.h"
#include "hub/model_name.h"
#include "hunch/hub.h"

// resolve_model and resolve_tokenizer, for a caller that knows what can run. `judge` sees a model whose weights are
// about to be downloaded. Without one, whatever the name stands for is downloaded.
namespace hunch::hub {

std::filesystem::path model_file(std::string_view name, const HubOptions& options, const Reporter& reporter = {},
                                 const Judge& judge = {}, const std::vector<Adapter>& adapters = {});
// Of a repository that is no adapter.
std::filesystem::path model_file(const RepositoryName& name, const HubOptions& options, const Reporter& reporter,
                                 const Judge& judge);
std::filesystem::path tokenizer_file(std::string_view name, const HubOptions& options, const Reporter& reporter,
                                     const Judge& judge);

}  // namespace hunch::hub
