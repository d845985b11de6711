#include "cli/commands/serve/flags.h"

#include <algorithm>

#include "cli/words.h"

namespace hunch::cli {
namespace {

using enum ServeFlags::Treatment;
constexpr int kAny = ServeFlags::kAny;

constexpr std::string_view kNoSampler = "hunch lacks this sampler";
constexpr std::string_view kOwnRope = "positions are encoded as the model's file says";
constexpr std::string_view kParsedReplies = "reasoning and tool calls always go into fields of their own";

// The list is that of `llama-server --help` in 2026, with ik_llama.cpp's -rtr, which the docs show.
// A switch that is refused takes any words, as the command line will not run.
constexpr ServeFlags kFlags[] = {
    // The model
    {preset, 0, "--fim-qwen-1.5b-default", "--model hf://ggml-org/Qwen2.5-Coder-1.5B-Q8_0-GGUF --port 8012"},
    {preset, 0, "--fim-qwen-3b-default", "--model hf://ggml-org/Qwen2.5-Coder-3B-Q8_0-GGUF --port 8012"},
    {preset, 0, "--fim-qwen-7b-default", "--model hf://ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF --port 8012"},
    {preset, 0, "--fim-qwen-7b-spec",
     "--model hf://ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF --port 8012 "
     "--model-draft hf://ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF"},
    {preset, 0, "--fim-qwen-14b-spec",
     "--model hf://ggml-org/Qwen2.5-Coder-14B-Q8_0-GGUF --port 8012 "
     "--model-draft hf://ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF"},
    {preset, 0, "--fim-qwen-30b-default", "--model hf://ggml-org/Qwen3-Coder-30B-A3B-Instruct-Q8_0-GGUF --port 8012"},
    {preset, 0, "--gpt-oss-20b-default",
     "--model hf://ggml-org/gpt-oss-20b-GGUF --port 8013 --temp 1 --top-p 1 --top-k 0 --min-p 0.01"},
    {preset, 0, "--gpt-oss-120b-default",
     "--model hf://ggml-org/gpt-oss-120b-GGUF --port 8013 --temp 1 --top-p 1 --top-k 0 --min-p 0.01"},
    {refused, kAny, "-mu --model-url -dr --docker-repo", "name a file with -m, or a Hugging Face repository with -hf"},
    {refused, kAny, "--models-preset", "all models get the command line's settings"},
    {refused, kAny, "--control-vector --control-vector-scaled", "hunch applies no control vectors"},
    {refused, kAny, "--override-kv", "the model's metadata is used as it is"},
    {preset, 0, "--vision-gemma-4b-default", "--hf-repo ggml-org/gemma-3-4b-it-qat-GGUF --port 8014"},
    {preset, 0, "--vision-gemma-12b-default", "--hf-repo ggml-org/gemma-3-12b-it-qat-GGUF --port 8014"},
    {refused, kAny, "-mmu --mmproj-url", "name a file with --mmproj"},
    {refused, 1, "--image-min-tokens --image-max-tokens",
     "an image gets the size that the model's own processor gives it", "-1"},
    {refused, kAny, "--embd-gemma-default", "hunch does not run EmbeddingGemma"},
    {refused, kAny, "-mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v", "hunch makes no sound"},
    {refused, kAny, "--rope-scaling", kOwnRope},
    {refused, 1, "--rope-scale --rope-freq-scale", kOwnRope, "0 1"},
    {refused, 1, "--rope-freq-base --yarn-orig-ctx", kOwnRope, "0"},
    {refused, 1, "--yarn-ext-factor --yarn-attn-factor --yarn-beta-slow --yarn-beta-fast", kOwnRope, "-1"},
    {preset, 0, "--no-mmproj-auto", "--no-mmproj"},
    {granted, 0, "--mmproj-auto"},
    {ignored, 0,
     "--mmproj-offload --no-mmproj-offload --lora-init-without-apply --check-tensors "
     "--tts-use-guide-tokens"},
    {ignored, 1,
     "--tags --models-memory-margin -mmdev --mmproj-device "
     "--mtmd-batch-max-tokens --video-fps --video-timestamp-interval --video-ffmpeg-dir --media-path"},
    {ignored, 2, "--control-vector-layer-range"},

    // The network
    {refused, kAny, "--ssl-key-file --ssl-cert-file", "hunch speaks plain HTTP; put a reverse proxy before it for TLS"},
    {refused, kAny, "--no-slots", "/slots is always on; it shows no text"},
    {refused, 1, "--api-prefix", "the routes are at the root; a reverse proxy can move them", "/"},
    {refused, kAny, "--connect --connect-code", "hunch opens no tunnels"},
    {granted, 0, "--metrics --slots --no-cors-credentials -no-ag --no-agent --no-ui-mcp-proxy --no-webui-mcp-proxy"},
    {ignored, 0, "--props --reuse-port --cors-credentials -ag --agent --ui-mcp-proxy --webui-mcp-proxy"},
    {ignored, 1,
     "-to --timeout --threads-http --cors-methods --cors-headers --path --ui-config --webui-config --ui-config-file "
     "--webui-config-file --tools --tools-runtime --mcp-servers-config --mcp-servers-json"},

    // Sizes and caches
    {granted, 0, "-cb --cont-batching -kvu --kv-unified --cache-prompt --no-context-shift"},
    {ignored, 0,
     "--context-shift -nocb --no-cont-batching -no-kvu --no-kv-unified --no-cache-prompt --cache-idle-slots "
     "--no-cache-idle-slots --swa-full"},
    {ignored, 1,
     "--kv-unified-per-slot --keep --cache-reuse -sps --slot-prompt-similarity --slot-save-path -dt --defrag-thold "
     "-ctxcp --ctx-checkpoints --swa-checkpoints -cms --checkpoint-min-step -cpent --checkpoint-every-n-tokens"},

    // Chat
    {refused, 1, "--reasoning-format", kParsedReplies, "auto deepseek"},
    {refused, kAny, "--skip-chat-parsing", kParsedReplies},
    {refused, 1, "--reasoning-budget-message", "reasoning is closed without a message"},
    {refused, kAny, "--no-prefill-assistant", "a reply goes on from a last message of the assistant"},
    {refused, kAny, "--spm-infill", "the prefix comes before the suffix"},
    {refused, kAny, "-sp --special", "replies show no control tokens"},
    {granted, 0, "--jinja --prefill-assistant --no-skip-chat-parsing"},
    {ignored, 0, "--no-jinja -e --escape --no-escape"},

    // Sampling
    {refused, 1, "--dry-multiplier --xtc-probability --dynatemp-range --mirostat", kNoSampler, "0"},
    {refused, 1, "--typical --typical-p", kNoSampler, "1"},
    {refused, 1, "--top-nsigma --top-n-sigma", kNoSampler, "-1 0"},
    {refused, 1, "--adaptive-target", kNoSampler, "-1"},
    {refused, 1, "--samplers --sampler-seq --sampling-seq",
     "the order is always penalties, top-k, top-p, min-p, temperature", "ekpmt kpmt"},
    {refused, kAny, "--grammar --grammar-file -j --json-schema -jf --json-schema-file -r --reverse-prompt",
     "send it with each request"},
    {refused, kAny, "--ignore-eos", "a reply ends at its end token"},
    {ignored, 0, "-bs --backend-sampling"},
    {ignored, 1,
     "--dry-base --dry-allowed-length --dry-penalty-last-n --dry-sequence-breaker --xtc-threshold --dynatemp-exp "
     "--mirostat-lr --mirostat-ent --adaptive-decay"},

    // Speculation
    {refused, kAny, "--spec-synth-len --spec-synth-rates", "drafts are always verified"},
    {granted, 0, "--spec-default"},
    {ignored, 0,
     "--spec-draft-cpu-moe -cmoed --cpu-moe-draft --spec-draft-backend-sampling --no-spec-draft-backend-sampling"},
    {ignored, 1,
     "--spec-type --spec-draft-sampling --spec-draft-n-max --spec-draft-n-min --spec-draft-p-min --draft-p-min "
     "--spec-draft-p-split --draft-p-split --spec-draft-n-ubatch --spec-ngram-mod-n-min --spec-ngram-mod-n-max "
     "--spec-ngram-mod-n-match --spec-ngram-simple-size-n --spec-ngram-simple-size-m --spec-ngram-simple-min-hits "
     "--spec-ngram-map-k-size-n --spec-ngram-map-k-size-m --spec-ngram-map-k-min-hits --spec-ngram-map-k4v-size-n "
     "--spec-ngram-map-k4v-size-m --spec-ngram-map-k4v-min-hits -lcs --lookup-cache-static -lcd --lookup-cache-dynamic "
     "--spec-draft-threads -td --threads-draft --spec-draft-threads-batch -tbd --threads-batch-draft "
     "--spec-draft-cpu-mask -Cd --cpu-mask-draft --spec-draft-cpu-range -Crd --cpu-range-draft --spec-draft-cpu-strict "
     "--cpu-strict-draft --spec-draft-prio --prio-draft --spec-draft-poll --poll-draft --spec-draft-cpu-mask-batch "
     "-Cbd --cpu-mask-batch-draft --spec-draft-cpu-strict-batch --cpu-strict-batch-draft --spec-draft-prio-batch "
     "--prio-batch-draft --spec-draft-poll-batch --poll-batch-draft --spec-draft-type-k -ctkd --cache-type-k-draft "
     "--spec-draft-type-v -ctvd --cache-type-v-draft --spec-draft-override-tensor -otd --override-tensor-draft "
     "--spec-draft-n-cpu-moe --spec-draft-ncmoe -ncmoed --n-cpu-moe-draft --spec-draft-device -devd --device-draft "
     "--spec-draft-ngl -ngld --gpu-layers-draft --n-gpu-layers-draft"},

    // Processors, kernels and loading
    {granted, 0, "--repack -rtr"},
    {ignored, 0,
     "--mlock --mmap --no-mmap -dio --direct-io -ndio --no-direct-io -nr --no-repack --no-host --warmup --no-warmup "
     "-kvo --kv-offload -nkvo --no-kv-offload --op-offload --no-op-offload"},
    {ignored, 1,
     "-tb --threads-batch -C --cpu-mask -Cr --cpu-range --cpu-strict --prio --poll -Cb --cpu-mask-batch -Crb "
     "--cpu-range-batch --cpu-strict-batch --prio-batch --poll-batch --numa -lm --load-mode -lzm --lazy-mode -sm "
     "--split-mode -ts --tensor-split -mg --main-gpu --rpc -ot --override-tensor --moe-cache-mib -ncffn --n-cpu-ffn "
     "-fitt --fit-target -fitc --fit-ctx"},
    {ignored, kAny, "-fa --flash-attn -fit --fit"},

    // Logs, and listings in place of a server
    {refused, kAny, "-cl --cache-list", "run `hunch list`"},
    {refused, kAny, "--list-devices", "run `hunch info --devices`"},
    {refused, kAny, "--license", "it is installed in share/doc/hunch"},
    {refused, kAny, "--completion-bash", "use `hunch completions bash`"},
    {ignored, 0,
     "-v --verbose --log-verbose --perf --no-perf --log-jsonl --no-log-jsonl --log-prefix --no-log-prefix "
     "--log-timestamps --no-log-timestamps"},
    {ignored, 1, "-lv --verbosity --log-verbosity --log-file --log-prompts-dir"},
    {ignored, kAny, "--log-colors"},
};

constexpr FlagVariable kVariables[] = {
    {"LLAMA_API_KEY", "--api-key"},
    {"LLAMA_ARG_ALIAS", "--alias"},
    {"LLAMA_ARG_API_KEY_FILE", "--api-key-file"},
    {"LLAMA_ARG_API_PREFIX", "--api-prefix"},
    {"LLAMA_ARG_BATCH", "--batch-size"},
    {"LLAMA_ARG_CACHE_RAM", "--cache-ram"},
    {"LLAMA_ARG_CACHE_TYPE_K", "--cache-type-k"},
    {"LLAMA_ARG_CACHE_TYPE_V", "--cache-type-v"},
    {"LLAMA_ARG_CHAT_TEMPLATE", "--chat-template"},
    {"LLAMA_ARG_CHAT_TEMPLATE_FILE", "--chat-template-file"},
    {"LLAMA_ARG_CHAT_TEMPLATE_KWARGS", "--chat-template-kwargs"},
    {"LLAMA_ARG_CORS_ORIGINS", "--cors-origin"},
    {"LLAMA_ARG_CPU_MOE", "--cpu-moe"},
    {"LLAMA_ARG_CTX_SIZE", "--ctx-size"},
    {"LLAMA_ARG_DEVICE", "--device"},
    {"LLAMA_ARG_DOCKER_REPO", "--docker-repo"},
    {"LLAMA_ARG_EMBEDDINGS", "--embeddings"},
    {"LLAMA_ARG_ENDPOINT_SLOTS", "--slots"},
    {"LLAMA_ARG_FREQUENCY_PENALTY", "--frequency-penalty"},
    {"LLAMA_ARG_HF_FILE", "--hf-file"},
    {"LLAMA_ARG_HF_REPO", "--hf-repo"},
    {"LLAMA_ARG_HOST", "--host"},
    {"LLAMA_ARG_IMAGE_MAX_TOKENS", "--image-max-tokens"},
    {"LLAMA_ARG_IMAGE_MIN_TOKENS", "--image-min-tokens"},
    {"LLAMA_ARG_MIN_P", "--min-p"},
    {"LLAMA_ARG_MMPROJ", "--mmproj"},
    {"LLAMA_ARG_MMPROJ_AUTO", "--mmproj-auto"},
    {"LLAMA_ARG_MMPROJ_URL", "--mmproj-url"},
    {"LLAMA_ARG_MODEL", "--model"},
    {"LLAMA_ARG_MODEL_ALIAS", "--alias"},
    {"LLAMA_ARG_MODEL_URL", "--model-url"},
    {"LLAMA_ARG_MODELS_AUTOLOAD", "--models-autoload"},
    {"LLAMA_ARG_MODELS_DIR", "--models-dir"},
    {"LLAMA_ARG_MODELS_MAX", "--models-max"},
    {"LLAMA_ARG_MODELS_PRESET", "--models-preset"},
    {"LLAMA_ARG_N_CPU_MOE", "--n-cpu-moe"},
    {"LLAMA_ARG_N_GPU_LAYERS", "--n-gpu-layers"},
    {"LLAMA_ARG_N_PARALLEL", "--parallel"},
    {"LLAMA_ARG_N_PREDICT", "--n-predict"},
    {"LLAMA_ARG_NO_WEBUI", "--no-webui"},
    {"LLAMA_ARG_OFFLINE", "--offline"},
    {"LLAMA_ARG_POOLING", "--pooling"},
    {"LLAMA_ARG_PORT", "--port"},
    {"LLAMA_ARG_PREFILL_ASSISTANT", "--prefill-assistant"},
    {"LLAMA_ARG_PRESENCE_PENALTY", "--presence-penalty"},
    {"LLAMA_ARG_REASONING", "--reasoning"},
    {"LLAMA_ARG_REASONING_EFFORT", "--reasoning-effort"},
    {"LLAMA_ARG_REASONING_PRESERVE", "--reasoning-preserve"},
    {"LLAMA_ARG_REPEAT_PENALTY", "--repeat-penalty"},
    {"LLAMA_ARG_RERANKING", "--reranking"},
    {"LLAMA_ARG_ROPE_FREQ_BASE", "--rope-freq-base"},
    {"LLAMA_ARG_ROPE_FREQ_SCALE", "--rope-freq-scale"},
    {"LLAMA_ARG_ROPE_SCALE", "--rope-scale"},
    {"LLAMA_ARG_ROPE_SCALING_TYPE", "--rope-scaling"},
    {"LLAMA_ARG_SKIP_CHAT_PARSING", "--skip-chat-parsing"},
    {"LLAMA_ARG_SPEC_DRAFT_HF_REPO", "--hf-repo-draft"},
    {"LLAMA_ARG_SPEC_DRAFT_MODEL", "--model-draft"},
    {"LLAMA_ARG_SPEC_TYPE", "--spec-type"},
    {"LLAMA_ARG_SSE_PING_INTERVAL", "--sse-ping-interval"},
    {"LLAMA_ARG_SSL_CERT_FILE", "--ssl-cert-file"},
    {"LLAMA_ARG_SSL_KEY_FILE", "--ssl-key-file"},
    {"LLAMA_ARG_TEMPERATURE", "--temp"},
    {"LLAMA_ARG_THINK", "--reasoning-format"},
    {"LLAMA_ARG_THINK_BUDGET", "--reasoning-budget"},
    {"LLAMA_ARG_THINK_BUDGET_MESSAGE", "--reasoning-budget-message"},
    {"LLAMA_ARG_THREADS", "--threads"},
    {"LLAMA_ARG_TOP_K", "--top-k"},
    {"LLAMA_ARG_TOP_P", "--top-p"},
    {"LLAMA_ARG_UBATCH", "--ubatch-size"},
    {"LLAMA_ARG_UI", "--webui"},
    {"LLAMA_ARG_WEBUI", "--webui"},
    {"LLAMA_ARG_YARN_ATTN_FACTOR", "--yarn-attn-factor"},
    {"LLAMA_ARG_YARN_BETA_FAST", "--yarn-beta-fast"},
    {"LLAMA_ARG_YARN_BETA_SLOW", "--yarn-beta-slow"},
    {"LLAMA_ARG_YARN_EXT_FACTOR", "--yarn-ext-factor"},
    {"LLAMA_ARG_YARN_ORIG_CTX", "--yarn-orig-ctx"},
};

}  // namespace

const ServeFlags* find_serve_flag(std::string_view name) {
  const auto* found = std::ranges::find_if(kFlags, [&](const ServeFlags& row) { return has_word(row.names, name); });
  return found == std::end(kFlags) ? nullptr : found;
}

std::span<const FlagVariable> flag_variables() { return kVariables; }

}  // namespace hunch::cli
