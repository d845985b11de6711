#include "cli/commands/serve/companions.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "cli/commands/serve/options.h"
#include "cli/environment.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"
#include "hunch/embed.h"
#include "hunch/info.h"
#include "server/pool/purposes.h"

namespace hunch::cli {

server::ModelConfig companion_recipe(const Model& model, const std::filesystem::path& file, const std::string& name,
                                     const ServePlan& plan) {
  const EngineOptions& all = plan.engine;
  return {model,
          {.threads = all.threads,
           .isa = all.isa,
           .checks_memory = all.checks_memory,
           .memory_budget = all.memory_budget,
           .slots = ServeCommand::kDefaultSlots},
          ChatFormat(model),
          {.name = name, .path = name, .speculates = false, .embedding_norm = plan.settings.embedding_norm},
          file};
}

Companions::Companions(const ServePlan& plan, const Model& default_model) {
  add(Purpose::embedding, plan.command.embedder, plan, default_model);
  add(Purpose::reranking, plan.command.reranker, plan, default_model);
  check_switches(plan.command, default_model);
}

const server::ModelConfig* Companions::find(const std::string& name) const {
  const auto found = std::ranges::find_if(configs_, [&](const auto& row) { return row.second.settings.name == name; });
  return found == configs_.end() ? nullptr : &found->second;
}

void Companions::add(Purpose purpose, const ServeCommand::Companion& flags, const ServePlan& plan,
                     const Model& default_model) {
  const server::PurposeWords& words = server::words_for(purpose);
  const char* alias_flag = purpose == Purpose::embedding ? "--embedding-alias" : "--rerank-alias";
  if (!flags.name) {
    if (!flags.alias.empty()) fail(ErrorKind::invalid_argument, "{} needs {}", alias_flag, words.flag);
    return;
  }
  if (default_model.purpose() == purpose)
    fail(ErrorKind::invalid_argument, "-m and {} both name the default {}: leave one out", words.flag, words.noun);
  const std::filesystem::path file = model_file({*flags.name});
  const Model model = open_model_file(file, {*flags.name});
  if (model.purpose() != purpose) {
    fail(ErrorKind::invalid_argument, "{} needs a model for {}, and {} is for {}", words.flag, words.name, *flags.name,
         server::words_for(model.purpose()).name);
  }

  const std::string listed = shown_name(*flags.name, flags.alias);
  std::vector<std::string> names = split(flags.alias, ',');
  names.push_back(*flags.name);
  names.push_back(listed);
  std::vector<std::string> taken = split(plan.command.alias, ',');
  taken.insert(taken.end(), {plan.settings.name, model_name(plan.command)});
  for (const server::AvailableModel& offer : offers_) taken.push_back(offer.name);
  if (const auto clash = std::ranges::find_first_of(names, taken); clash != names.end())
    fail(ErrorKind::invalid_argument, "two models have the name {}: give one another with {}", *clash, alias_flag);

  const server::ModelConfig config = companion_recipe(model, file, listed, plan);
  for (const std::string& name : names) {
    if (name != listed) offers_.push_back({.name = name, .alias_of = listed});
  }
  offers_.push_back({.name = listed,
                     .find_trouble = [] { return std::string(); },
                     .read_card =
                         [config] {
                           return server::card_of(config.model, describe(config.model, config.engine), config.chat, {},
                                                  config.file);
                         },
                     .find_purpose =
                         [purpose] {
                           return server::FoundPurpose{purpose, true};
                         }});
  configs_.emplace(purpose, config);
}

void Companions::check_switches(const ServeCommand& command, const Model& default_model) const {
  const auto model_for = [&](Purpose purpose) -> const Model* {
    if (default_model.purpose() == purpose) return &default_model;
    return configs_.contains(purpose) ? &configs_.at(purpose).model : nullptr;
  };
  const Model *embedder = model_for(Purpose::embedding), *reranker = model_for(Purpose::reranking);
  // To llama-server, a reranker is an embedding model with the pooling "rank".
  if (command.embedder.is_expected && embedder == nullptr && reranker == nullptr)
    fail(ErrorKind::invalid_argument, "--embeddings needs an embedding model: name one with -m or --embedding-model");
  if (command.reranker.is_expected && reranker == nullptr)
    fail(ErrorKind::invalid_argument, "--reranking needs a reranker: name one with -m or --rerank-model");

  if (!command.pooling || (*command.pooling == "rank" && reranker != nullptr)) return;
  if (embedder == nullptr && reranker == nullptr)
    return print_notice("Warning: --pooling has no effect, since each embedding model has its own");
  if (const std::string own = embedder != nullptr ? embedding_info(*embedder).pooling : "rank"; own != *command.pooling)
    fail(ErrorKind::invalid_argument, "not supported: --pooling {} (the model's own is {})", *command.pooling, own);
}

}  // namespace hunch::cli
