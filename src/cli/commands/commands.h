#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/exit_codes.h"
#include "hunch/hunch.h"
#include "server/server.h"

// The subcommands, with their flags parsed. Each returns the exit code, or throws.
namespace hunch::cli {

inline constexpr const char* kDefaultModel = "hf://HuggingFaceTB/SmolLM2-1.7B-Instruct";

// -m, what --lora merges into it, and its image encoder.
struct ModelChoice {
  std::string name = kDefaultModel;
  std::vector<Adapter> adapters;
  std::optional<std::filesystem::path> projector;  // as in a Modelfile
};

// Flags that were not given leave the model's defaults in place.
struct SamplingFlags {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> presence_penalty;
  std::optional<int> penalty_window;
  bool has_seed = false;  // -s was given, if only to ask for a fresh one

  Sampling over(Sampling defaults) const;
};

// Those that EngineOptions cannot hold until a model is open.
struct SpeculationFlags {
  std::optional<std::string> draft_model;
  bool cold = false;
  bool downloads = true;  // the model's drafter
};

struct RunCommand {
  ModelChoice model;
  EngineOptions engine;
  SpeculationFlags speculation;
  bool has_model = false;             // -m or -hf was given
  bool is_hf_repo = false;            // it was -hf
  std::optional<std::string> prompt;  // the first word, which may turn out to be the model
  std::optional<std::string> second_word;
  std::optional<std::string> file;
  std::vector<std::string> images;  // files
  std::optional<std::string> output;
  int parallel = 16;  // lines of a file at once
  std::optional<std::string> system;
  std::optional<bool> thinks;
  std::optional<std::string> json_schema;  // as text, or a file
  std::optional<std::string> grammar_file;
  bool raw = false;
  SamplingFlags sampling;
  std::optional<uint64_t> seed;
  std::optional<int> max_tokens;
  bool has_max_tokens = false;  // -n was given, if only to ask for no limit
  std::vector<std::string> stop;
  bool json = false;
  int top_logprobs = 0;
  std::optional<std::string> prediction_file;
  bool show_drafts = false;
  bool verbose = false;
};

struct ServeCommand {
  static constexpr int kDefaultSlots = 64;

  ModelChoice model;
  std::optional<std::string> hf_repo;  // prevails over `model`, as in llama-server
  std::optional<std::string> hf_file;
  std::optional<std::string> hf_token;
  bool offline = false;
  std::string alias;

  // The default model for embeddings or for reranking, beside `model`.
  struct Companion {
    std::optional<std::string> name;
    std::string alias;
    bool is_expected = false;  // llama-server's switch, which says that there must be one
  };
  Companion embedder;
  Companion reranker;
  std::optional<std::string> pooling;

  std::optional<bool> loads_others;  // unset: those of `hunch list`, unless the server is shared
  std::vector<std::string> model_folders;
  std::optional<int> most_models;
  std::optional<int> idle_seconds;

  server::ServerOptions network;      // server_options adds what the fields below say
  std::vector<std::string> api_keys;  // each of these three lists holds lists between commas
  std::vector<std::string> cors_origins;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> api_key_files;
  bool logs = true;
  std::optional<int> ping_seconds;
  int drain_seconds = 25;  // Kubernetes waits for 30

  EngineOptions engine{.slots = kDefaultSlots};
  SpeculationFlags speculation;
  std::optional<int> batch;
  std::optional<int> micro_batch;
  int cache_mebibytes = 8192;

  server::Settings replies;  // reply_settings adds what the fields below say
  SamplingFlags sampling;
  std::vector<std::string> logit_bias;
  std::optional<int> max_tokens;
  std::optional<std::string> chat_template;
  std::optional<std::string> template_file;
  std::vector<std::string> template_kwargs;
  std::string reasoning = "auto";
  std::string reasoning_effort = "default";
  std::optional<bool> preserves_reasoning;

  std::vector<std::string> warnings;  // about the flags
};

struct StageCommand {
  ModelChoice model;
  EngineOptions engine;
  StageServerOptions server;
  std::optional<std::filesystem::path> identity_file;
  std::optional<std::string> join_file;
};

struct PullCommand {
  std::vector<std::string> models;
};

struct ListCommand {
  bool json = false;
};

struct RemoveCommand {
  std::vector<std::string> models;
  bool converted_only = false;
  bool is_confirmed = false;
};

struct ConvertCommand {
  ModelChoice model;
  std::string output;
  WeightType type = WeightType::q8_0;
};

struct InfoCommand {
  std::string model;
  std::optional<std::filesystem::path> projector;
  std::optional<std::string> draft_model;
  EngineOptions engine;
  bool lists_devices = false;
  bool json = false;
};

struct PerplexityCommand {
  ModelChoice model;
  std::string file;
  EngineOptions engine;
  PerplexityOptions options;
  bool json = false;
};

struct TokenizeCommand {
  std::string model = kDefaultModel;
  std::optional<std::string> text;
  std::string file = "-";
  bool ids = false;
  bool no_bos = false;
  bool no_parse_special = false;
  bool decode = false;
  bool roles = false;
};

struct TemplateCommand {
  std::optional<std::string> model;
  std::optional<std::string> template_file;
  std::string context_file;
  std::optional<std::string> now;
};

struct BenchStepsCommand {
  ModelChoice model;
  EngineOptions engine;
  StepBenchOptions steps;
  bool json = false;
};

struct BenchDecodeCommand {
  ModelChoice model;
  EngineOptions engine;
  SpeculationFlags speculation{.cold = true};
  std::optional<std::string> file;
  int max_tokens = 128;
  float temperature = 0;
  std::optional<uint64_t> seed;
  std::vector<std::string> peers;     // each NAME=URL
  std::optional<std::string> output;  // the prefix of three files
  bool json = false;
};

struct BenchStagesCommand {
  ModelChoice model;
  EngineOptions engine;
  SpeculationFlags speculation{.cold = true};
  std::optional<std::string> file;
  int max_tokens = 128;
  float temperature = 0;
  std::vector<std::string> modes = {"plain", "serial", "pipelined"};
  int machines = 2;
  double delay = 100;  // milliseconds
  double jitter = 0;
  std::optional<double> megabits;  // a second
  bool simulates = false;
  std::vector<double> target_costs;  // a step and a row, in milliseconds; empty: measured
  std::vector<double> draft_costs;
  std::optional<int> row_width;
  double loss = 0;  // percent
  std::optional<int> shared_cores;
  bool json = false;
};

int execute(const RunCommand& command);
int execute(const ServeCommand& command);
int execute(const StageCommand& command);
int execute(const PullCommand& command);
int execute(const ListCommand& command);
int execute(const RemoveCommand& command);
int execute(const ConvertCommand& command);
int execute(const InfoCommand& command);
int execute(const PerplexityCommand& command);
int execute(const TokenizeCommand& command);
int execute(const TemplateCommand& command);
int execute(const BenchStepsCommand& command);
int execute(const BenchDecodeCommand& command);
int execute(const BenchStagesCommand& command);

}  // namespace hunch::cli
