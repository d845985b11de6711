#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/commands/serve/models.h"

namespace hunch::cli {

// For an embedding model or a reranker other than that of -m. It runs on the CPU, since a GPU's plan takes all of its
// memory, and none of the flags that describe the default model reach it.
server::ModelConfig companion_recipe(const Model& model, const std::filesystem::path& file, const std::string& name,
                                     const ServePlan& plan);

// The models of --embedding-model and --rerank-model. They stay open, so that a file that is replaced while the server
// runs cannot change the vectors.
class Companions {
 public:
  // Downloads and converts them. Throws if one has another purpose, or if llama-server's --embeddings, --reranking or
  // --pooling does not agree with the models.
  Companions(const ServePlan& plan, const Model& default_model);

  const std::map<Purpose, server::ModelConfig>& by_purpose() const { return configs_; }
  // With an entry for each alias.
  const std::vector<server::AvailableModel>& offers() const { return offers_; }
  // By its listed name, or null.
  const server::ModelConfig* find(const std::string& name) const;

 private:
  void add(Purpose purpose, const ServeCommand::Companion& flags, const ServePlan& plan, const Model& default_model);
  void check_switches(const ServeCommand& command, const Model& default_model) const;

  std::map<Purpose, server::ModelConfig> configs_;
  std::vector<server::AvailableModel> offers_;
};

}  // namespace hunch::cli
