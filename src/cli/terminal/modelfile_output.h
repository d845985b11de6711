#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "hunch/model.h"

// For `hunch info`: what applies of the Modelfile of one of Ollama's models, under Ollama's names.
namespace hunch::cli {

// Null for any other model.
nlohmann::ordered_json modelfile_json(const Model& model);
std::string modelfile_table(const Model& model);

}  // namespace hunch::cli
