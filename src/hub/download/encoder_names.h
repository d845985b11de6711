#pragma once

#include <string>
#include <string_view>
#include <vector>

// Which of the image encoders (mmproj files) in a folder or a repository are a model's, by the files' names.
namespace hunch::hub {

bool is_encoder_name(std::string_view name);

// Whether two names are of one model, whatever their types, cases and separators.
bool name_one_model(std::string_view first, std::string_view second);

// Those of `names` that are for `model`, which is one of them too, best first. An encoder that does not carry the
// model's name counts only where there is no other model for it to belong to. In a repository it may then have any
// name, and in a folder it must not name anything that the model does not.
std::vector<std::string> encoders_for(const std::string& model, const std::vector<std::string>& names,
                                      bool is_repository);

}  // namespace hunch::hub
