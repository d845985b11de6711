#include "cli/flags/common.h"
#include "cli/flags/subcommands.h"

namespace hunch::cli {
namespace {

void add_network_flags(CLI::App& app, ServeCommand& serve) {
  app.option_defaults()->group("Network");
  app.add_option("--host", serve.network.host, "Off loopback, it needs a key or --no-auth")->capture_default_str();
  app.add_option("--port", serve.network.port, "0 picks a free one")->capture_default_str();
  add_repeatable(app, "--api-key", serve.api_keys, "Keys that clients must send, between commas");
  add_repeatable(app, "--api-key-file", serve.api_key_files, "Lines of KEY or NAME: KEY; read again at SIGHUP");
  app.add_flag("--no-auth", serve.network.no_auth, "Let anyone who can reach the host use it");
  add_repeatable(app, "--cors-origin", serve.cors_origins, "Web origins that may call the server, or *");
  add_repeatable(app, "--allowed-host", serve.allowed_hosts, "More names for the Host header, or *");
  app.add_flag("--webui,!--no-webui", serve.network.serves_page, "Serve the web page (default), or not");
  app.add_option("--drain-seconds", serve.drain_seconds, "How long open requests may go on after SIGTERM")
      ->capture_default_str();
}

void add_reply_flags(CLI::App& app, ServeCommand& serve) {
  app.option_defaults()->group("Replies (a request's own fields prevail)");
  add_optional(app, "-n,--n-predict", serve.max_tokens,
               "The most tokens in a reply (default: until the context is full)");
  app.add_flag("--stop-loops", serve.replies.stop_loops, "End a reply that has begun to repeat itself");
  add_optional(app, "--chat-template-file", serve.template_file, "A Jinja template, in place of the model's");
  add_repeatable(app, "--chat-template-kwargs", serve.template_kwargs, "A JSON object of variables for the template")
      ->option_text("JSON");
  app.add_option("--reasoning", serve.reasoning, "on, off, or auto to let the template decide")->capture_default_str();
  app.add_option("--reasoning-budget", serve.replies.reasoning_budget,
                 "The most tokens of reasoning (default: no limit)");
}

// Flags that only the docs list: mostly llama-server's.
void add_unlisted_flags(CLI::App& app, ServeCommand& serve) {
  app.option_defaults()->group("");
  for (const char* name :
       {"--accept-threshold", "--split-probability", "--tree-budget", "--tree-top-k", "--draft-temp", "--chain-seed",
        "--window", "--pipeline-depth", "--draft-passes", "--tree-size", "--n-cpu-moe", "--device-memory", "--layers",
        "--isa", "--lora-scaled", "--cache-dir-size", "--spare", "--stage-wait", "--cpu-moe"})
    app.get_option(name)->group("");
  app.set_version_flag("--version", "hunch " HUNCH_VERSION)->group("");
  add_optional(app, "--models-max", serve.most_models, "");
  add_optional(app, "--sleep-idle-seconds", serve.idle_seconds, "");
  app.add_option("--embedding-alias", serve.embedder.alias);
  app.add_option("--rerank-alias", serve.reranker.alias);
  app.add_flag("--embeddings,--embedding", serve.embedder.is_expected);
  app.add_flag("--reranking,--rerank", serve.reranker.is_expected);
  add_optional(app, "--pooling", serve.pooling, "");
  app.add_option("--embd-normalize", serve.replies.embedding_norm);
  add_optional(app, "--hf-file", serve.hf_file, "");
  add_optional(app, "--hf-token", serve.hf_token, "");
  app.add_flag("--offline", serve.offline);
  app.add_option_function<std::string>(
      "--hf-repo-draft", [&serve](const std::string& repo) { serve.speculation.draft_model = "hf://" + repo; });
  app.add_flag_callback("--log-disable", [&serve] { serve.logs = false; });
  add_optional(app, "--sse-ping-interval", serve.ping_seconds, "");
  add_optional(app, "--ubatch-size", serve.micro_batch, "");
  add_repeatable(app, "-l,--logit-bias", serve.logit_bias, "");
  add_optional(app, "--chat-template", serve.chat_template, "");
  app.add_option("--reasoning-effort", serve.reasoning_effort);
  app.add_flag_function("--reasoning-preserve,!--no-reasoning-preserve",
                        [&serve](int64_t count) { serve.preserves_reasoning = count > 0; })
      ->take_last();
}

}  // namespace

// read_serve_arguments goes over the command line first, and takes out the flags that only llama-server has.
CLI::App* add_serve(CLI::App& parent, ServeCommand& serve) {
  CLI::App& app = *parent.add_subcommand("serve", "Serve OpenAI's, Anthropic's and llama.cpp's APIs, and a web page");
  add_machine_flags(app, serve.model, serve.engine);
  add_optional(app, "--hf-repo", serve.hf_repo, "Or -hf: a GGUF repository, as owner/repo[:Q4_K_M]");
  app.add_option("-a,--alias", serve.alias, "The model's name, as clients see it");
  add_projector_flags(app, serve.model.projector);
  app.get_option("--no-mmproj")->group("");  // the line of --mmproj names it
  add_optional(app, "--embedding-model", serve.embedder.name, "An embedding model to serve beside it");
  add_optional(app, "--rerank-model", serve.reranker.name, "A reranker to serve beside it");
  app.add_flag("--truncate", serve.replies.truncates, "Cut texts that are too long to embed or rerank");
  app.add_option("-c,--ctx-size", serve.engine.context, "The most tokens of each request (default: the model's)");
  app.add_option("--parallel", serve.engine.slots, "Or -np: the most requests at once")->capture_default_str();
  add_optional(app, "-b,--batch-size", serve.batch, "Or -ub: the most prompt tokens in a pass");
  app.add_option("--cache-ram", serve.cache_mebibytes, "MiB for the prefixes of finished requests; -1 is no limit")
      ->capture_default_str();
  add_memory_flag(app, serve.engine);
  add_cache_folder_flags(app, serve.engine);
  add_repeatable(app, "--models-dir", serve.model_folders, "A folder of GGUF files that requests may name");
  app.add_flag_function(
         "--models-autoload,!--no-models-autoload", [&serve](int64_t count) { serve.loads_others = count > 0; },
         "Offer the models of `hunch list` too (default: only on loopback, without keys)")
      ->take_last();
  add_network_flags(app, serve);
  add_reply_flags(app, serve);
  add_sampling_flags(app, serve.sampling, serve.replies.seed);
  add_ring_flags(app, serve.engine.stages);
  app.get_option("--stage")->group("Network");  // the only one of its own group that is listed
  add_speculation_flags(app, serve.engine, serve.speculation);
  add_learning_flags(app, serve.engine, serve.speculation);
  add_unlisted_flags(app, serve);
  app.footer(
      "Example:\n  hunch serve -m model.gguf --host 0.0.0.0 --api-key-file keys.txt\n"
      "llama-server's flags are known too: one without effect gets a warning, one that would change answers is "
      "refused.");
  return &app;
}

}  // namespace hunch::cli
