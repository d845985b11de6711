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

// A switch that is refused takes any words, as the command line will not run.
constexpr ServeFlags kFlags[] = {
    {obeyed, 0, "--help -h --usage"},
    {obeyed, 0, "--version"},

    // The model
    {obeyed, 1, "--model -m"},
    {obeyed, 1, "--hf-repo -hf -hfr"},
    {obeyed, 1, "--hf-file -hff"},
    {obeyed, 1, "--hf-token -hft"},
    {obeyed, 0, "--offline"},
    {obeyed, 1, "--alias -a"},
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
    {obeyed, 1, "--models-dir"},
    {obeyed, 1, "--models-max"},
    {obeyed, 0, "--models-autoload"},
    {obeyed, 0, "--no-models-autoload"},
    {obeyed, 1, "--sleep-idle-seconds"},
    {refused, kAny, "--models-preset", "all models get the command line's settings"},
    {obeyed, 1, "--lora"},
    {obeyed, kAny, "--lora-scaled"},
    {refused, kAny, "--control-vector --control-vector-scaled", "hunch applies no control vectors"},
    {refused, kAny, "--override-kv -okv", "the model's metadata is used as it is"},
    {refused, kAny,
     "-mm --mmproj -mmu --mmproj-url --image --audio --vision-gemma-4b-default --vision-gemma-12b-default",
     "hunch reads no images or sound"},
    {refused, kAny, "--embedding --embeddings --rerank --reranking --embd-gemma-default",
     "hunch has no embeddings or reranking"},
    {refused, kAny, "-mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v", "hunch makes no sound"},
    {refused, kAny, "--rope-scaling", kOwnRope},
    {refused, 1, "--rope-scale --rope-freq-scale -gan --grp-attn-n", kOwnRope, "0 1"},
    {refused, 1, "--rope-freq-base --yarn-orig-ctx", kOwnRope, "0"},
    {refused, 1, "--yarn-ext-factor --yarn-attn-factor --yarn-beta-slow --yarn-beta-fast", kOwnRope, "-1"},
    {refused, 1, "--attention", "attention is causal", "causal"},
    {granted, 0, "--no-mmproj --no-mmproj-auto"},
    {ignored, 0,
     "--mmproj-auto --mmproj-offload --no-mmproj-offload --lora-init-without-apply --check-tensors "
     "-vq --validate-quants --tts-use-guide-tokens"},
    {ignored, 1,
     "--tags -mmdev --mmproj-device --image-min-tokens --image-max-tokens --mtmd-batch-max-tokens "
     "--mtmd-kq-type -tm --threads-mtmd --video-fps --video-timestamp-interval --video-ffmpeg-dir --media-path "
     "--pooling --embd-normalize -gaw --grp-attn-w"},
    {ignored, 2, "--control-vector-layer-range"},

    // The network
    {obeyed, 1, "--host"},
    {obeyed, 1, "--port"},
    {obeyed, 1, "--api-key"},
    {obeyed, 1, "--api-key-file"},
    {obeyed, 0, "--no-auth"},
    {obeyed, 1, "--cors-origin --cors-origins"},
    {obeyed, 1, "--allowed-host"},
    {obeyed, 0, "--no-webui --no-ui"},
    {obeyed, kAny, "--webui --ui"},
    {obeyed, 1, "--sse-ping-interval"},
    {obeyed, 1, "--drain-seconds"},
    {obeyed, 0, "--log-disable"},
    {refused, kAny, "--ssl-key-file --ssl-cert-file", "hunch speaks plain HTTP; put a reverse proxy before it for TLS"},
    {refused, kAny, "--no-slots", "/slots is always on; it shows no text"},
    {refused, 1, "--api-prefix", "the routes are at the root; a reverse proxy can move them", "/"},
    {granted, 0,
     "--metrics --slots --no-cors-credentials -no-ag --no-agent --no-ui-mcp-proxy --no-webui-mcp-proxy --send-done"},
    {ignored, 0, "--props --reuse-port --cors-credentials -ag --agent --ui-mcp-proxy --webui-mcp-proxy"},
    {ignored, 1,
     "-to --timeout --threads-http --cors-methods --cors-headers --path --ui-config --webui-config --ui-config-file "
     "--webui-config-file --tools --tools-runtime --mcp-servers-config --mcp-servers-json"},

    // Sizes and caches
    {obeyed, 1, "--ctx-size -c"},
    {obeyed, 1, "--n-predict -n --predict"},
    {obeyed, 1, "--batch-size -b"},
    {obeyed, 1, "--ubatch-size -ub"},
    {obeyed, 1, "--parallel -np"},
    {obeyed, 1, "--cache-type-k -ctk"},
    {obeyed, 1, "--cache-type-v -ctv"},
    {obeyed, 1, "--cache-ram -cram"},
    {obeyed, 1, "--cache-dir"},
    {obeyed, 1, "--cache-dir-size"},
    {obeyed, 1, "--memory"},
    {obeyed, 0, "--no-memory-check"},
    {granted, 0, "-cb --cont-batching -kvu --kv-unified --cache-prompt --no-context-shift"},
    {ignored, 0,
     "-nocb --no-cont-batching -no-kvu --no-kv-unified --no-cache-prompt --cache-idle-slots --no-cache-idle-slots "
     "--swa-full --swa-compress -khad --k-cache-hadamard -vhad --v-cache-hadamard"},
    {ignored, 1,
     "--kv-unified-per-slot --keep --cache-reuse -sps --slot-prompt-similarity --slot-save-path -dt --defrag-thold "
     "-ctxcp --ctx-checkpoints --swa-checkpoints -cms --checkpoint-min-step -cpent --checkpoint-every-n-tokens "
     "-ctx-ckpt -ctx-ckpt-i --ctx-checkpoints-interval -ctx-ckpt-t --ctx-checkpoints-tolerance -ctx-ckpt-e "
     "--ctx-checkpoints-eviction -crs --cache-ram-similarity -cram-n-min --cache-ram-n-min -ictk "
     "--indexer-cache-type-k -ctk-first --cache-type-k-first -ctk-last --cache-type-k-last -ctv-first "
     "--cache-type-v-first -ctv-last --cache-type-v-last"},
    {ignored, kAny, "--context-shift"},

    // Chat
    {obeyed, 1, "--chat-template"},
    {obeyed, 1, "--chat-template-file"},
    {obeyed, 1, "--chat-template-kwargs"},
    {obeyed, 1, "--reasoning -rea"},
    {obeyed, 1, "--reasoning-budget"},
    {obeyed, 1, "--reasoning-effort"},
    {obeyed, 0, "--reasoning-preserve"},
    {obeyed, 0, "--no-reasoning-preserve"},
    {refused, 1, "--reasoning-format", kParsedReplies, "auto deepseek"},
    {refused, kAny, "--skip-chat-parsing", kParsedReplies},
    {refused, 1, "--reasoning-budget-message", "reasoning is closed without a message"},
    {refused, kAny, "--no-prefill-assistant", "a reply goes on from a last message of the assistant"},
    {refused, kAny, "-spf --system-prompt-file", "send a system message with each request"},
    {refused, kAny, "--spm-infill", "the prefix comes before the suffix"},
    {refused, kAny, "-sp --special", "replies show no control tokens"},
    {granted, 0, "--jinja --prefill-assistant --no-skip-chat-parsing -ptcall --parallel-tool-calls --peg"},
    {ignored, 0, "--no-jinja -e --escape --no-escape"},
    {ignored, 1, "--reasoning-tokens"},

    // Sampling
    {obeyed, 1, "--temp --temperature"},
    {obeyed, 1, "--top-k"},
    {obeyed, 1, "--top-p"},
    {obeyed, 1, "--min-p"},
    {obeyed, 1, "--repeat-penalty"},
    {obeyed, 1, "--repeat-last-n"},
    {obeyed, 1, "--presence-penalty"},
    {obeyed, 1, "--frequency-penalty"},
    {obeyed, 1, "--seed -s"},
    {obeyed, 1, "--logit-bias -l"},
    {obeyed, 0, "--stop-loops"},
    {refused, 1, "--dry-multiplier --xtc-probability --dynatemp-range --mirostat", kNoSampler, "0"},
    {refused, 1, "--typical --typical-p --tfs --cfg-scale", kNoSampler, "1"},
    {refused, 1, "--top-nsigma --top-n-sigma", kNoSampler, "-1 0"},
    {refused, 1, "--adaptive-target", kNoSampler, "-1"},
    {refused, kAny,
     "--banned-string-file --allowlist-unicode-rule --allowlist-pieces --allowlist-keyword --expiring-logit-bias-file",
     kNoSampler},
    {refused, 1, "--samplers --sampler-seq --sampling-seq",
     "the order is always penalties, top-k, top-p, min-p, temperature", "ekpmt kpmt"},
    {refused, kAny, "--grammar --grammar-file -j --json-schema -jf --json-schema-file -r --reverse-prompt",
     "send it with each request"},
    {refused, kAny, "--ignore-eos", "a reply ends at its end token"},
    {ignored, 0, "-bs --backend-sampling --adaptive-updt-w-cur --penalize-nl"},
    {ignored, 1,
     "--dry-base --dry-allowed-length --dry-penalty-last-n --dry-sequence-breaker --xtc-threshold --dynatemp-exp "
     "--mirostat-lr --mirostat-ent --adaptive-decay --cfg-negative-prompt --cfg-negative-prompt-file --banned-n "
     "--allowlist-keyword-delay"},

    // Stages
    {obeyed, 1, "--stage"},
    {obeyed, 1, "--spare"},
    {obeyed, 1, "--layers"},
    {obeyed, 1, "--stage-wait"},

    // Speculation
    {obeyed, 1, "--model-draft -md --spec-draft-model"},
    {obeyed, 1, "--hf-repo-draft -hfd -hfrd --spec-draft-hf"},
    {obeyed, 1, "--drafters"},
    {obeyed, 1, "--tree-size"},
    {obeyed, 1, "--tree-budget"},
    {obeyed, 1, "--tree-top-k"},
    {obeyed, 1, "--draft-temp"},
    {obeyed, 0, "--chain-seed"},
    {obeyed, 1, "--draft-passes"},
    {obeyed, 1, "--window"},
    {obeyed, 1, "--pipeline-depth"},
    {obeyed, 1, "--accept-threshold"},
    {obeyed, 1, "--split-probability"},
    {obeyed, 1, "--draft-tables"},
    {obeyed, 0, "--cold"},
    {refused, kAny, "--spec-synth-len --spec-synth-rates", "drafts are always verified"},
    {granted, 0, "--spec-default --spec-autotune"},
    {ignored, 0,
     "--spec-draft-cpu-moe -cmoed --cpu-moe-draft --spec-draft-backend-sampling --no-spec-draft-backend-sampling -mtp "
     "--multi-token-prediction -no-mtp --no-multi-token-prediction"},
    {ignored, 1,
     "--spec-type --spec-stage --draft --draft-n --draft-max --draft-min --draft-n-min --spec-draft-n-max "
     "--spec-draft-n-min --spec-draft-p-min --draft-p-min --spec-draft-p-split --draft-p-split -ps --p-split "
     "--spec-draft-n-min-adaptive --spec-draft-conf-min --spec-draft-n-ubatch --spec-ngram-size-n --spec-ngram-size-m "
     "--spec-ngram-min-hits --spec-ngram-mod-n-min --spec-ngram-mod-n-max --spec-ngram-mod-n-match "
     "--spec-ngram-simple-size-n --spec-ngram-simple-size-m --spec-ngram-simple-min-hits --spec-ngram-map-k-size-n "
     "--spec-ngram-map-k-size-m --spec-ngram-map-k-min-hits --spec-ngram-map-k4v-size-n --spec-ngram-map-k4v-size-m "
     "--spec-ngram-map-k4v-min-hits -lcs --lookup-cache-static -lcd --lookup-cache-dynamic --suffix-pattern-len "
     "--suffix-max-depth --suffix-corpus --spec-ckpt-mode --recurrent-ckpt-mode -cd --ctx-size-draft -draft "
     "--draft-params --spec-draft-threads -td --threads-draft --spec-draft-threads-batch -tbd --threads-batch-draft "
     "--spec-draft-cpu-mask -Cd --cpu-mask-draft --spec-draft-cpu-range -Crd --cpu-range-draft --spec-draft-cpu-strict "
     "--cpu-strict-draft --spec-draft-prio --prio-draft --spec-draft-poll --poll-draft --spec-draft-cpu-mask-batch "
     "-Cbd --cpu-mask-batch-draft --spec-draft-cpu-range-batch -Crbd --cpu-range-batch-draft "
     "--spec-draft-cpu-strict-batch --cpu-strict-batch-draft --spec-draft-prio-batch --prio-batch-draft "
     "--spec-draft-poll-batch --poll-batch-draft --spec-draft-type-k -ctkd --cache-type-k-draft --spec-draft-type-v "
     "-ctvd --cache-type-v-draft --spec-draft-override-tensor -otd --override-tensor-draft --spec-draft-n-cpu-moe "
     "--spec-draft-ncmoe -ncmoed --n-cpu-moe-draft --spec-draft-device -devd --device-draft --spec-draft-ngl -ngld "
     "--gpu-layers-draft --n-gpu-layers-draft"},
    {ignored, 2, "--spec-replace"},
    {ignored, kAny, "--spec-chain --spec-draft-sampling"},

    // Processors, kernels and loading
    {obeyed, 1, "--threads -t"},
    {obeyed, 1, "--isa"},
    {obeyed, 1, "--device -dev"},
    {on_device, 1, "--n-gpu-layers -ngl --gpu-layers"},
    {on_device, 0, "--cpu-moe -cmoe"},
    {on_device, 1, "--n-cpu-moe -ncmoe"},
    {on_device, 1, "--device-memory"},
    {granted, 0, "--repack -rtr --run-time-repack -thp --transparent-huge-pages -mqkv --merge-qkv"},
    {ignored, 0,
     "--mlock --mmap --no-mmap -dio --direct-io -ndio --no-direct-io -nr --no-repack --no-host --warmup --no-warmup "
     "-wb --warmup-batch -kvo --kv-offload -nkvo --no-kv-offload --op-offload --no-op-offload -no-fa "
     "--no-flash-attn -fmoe --fused-moe -no-fmoe --no-fused-moe -no-fug --no-fused-up-gate -no-mmad "
     "--no-fused-mul-multiadd -ger --grouped-expert-routing -rcache --rope-cache -gr --graph-reuse -no-gr "
     "--no-graph-reuse -dsa --dsa -fidx --fused-indexer-topk -muge --merge-up-gate-experts --defer-experts "
     "--prefetch-experts -no-ooae --no-offload-only-active-experts -smgs --split-mode-graph-scheduling -sas "
     "--scheduler-async -smf16 --split-mode-f16 -smf32 --split-mode-f32"},
    {ignored, 1,
     "-tb --threads-batch -C --cpu-mask -Cr --cpu-range --cpu-strict --prio --poll -Cb --cpu-mask-batch -Crb "
     "--cpu-range-batch --cpu-strict-batch --prio-batch --poll-batch --numa -lm --load-mode -lzm --lazy-mode "
     "-sm --split-mode -ts --tensor-split -mg --main-gpu --max-gpu --rpc -ot "
     "--override-tensor -ncffn --n-cpu-ffn -fitt --fit-target -fitc --fit-ctx --fit-margin -gfm "
     "--gpu-fit-margin -mla --mla-use -amb --attention-max-batch -dsatk --dsa-top-k -ser --smart-expert-reduction -mea "
     "--max-extra-alloc -cuda --cuda-params -op --offload-policy --prefetch-experts-threads -wgt --worst-graph-tokens "
     "-fdn --fused-delta-net -grt --graph-reduce-type -gap --graph-attn-precision -mtprot "
     "--mtp-requantize-output-tensor"},
    {ignored, kAny, "-fa --flash-attn -fit --fit"},

    // Logs, and listings in place of a server
    {refused, kAny, "-cl --cache-list", "run `hunch list`"},
    {refused, kAny, "--list-devices", "run `hunch info --devices`"},
    {refused, kAny, "--completion-bash", "use `hunch completions bash`"},
    {refused, kAny, "--dry-run", "hunch has no such listing"},
    {ignored, 0,
     "-v --verbose --log-verbose --verbose-prompt --perf --no-perf --log-jsonl --no-log-jsonl --log-prefix "
     "--no-log-prefix --log-timestamps --no-log-timestamps --log-enable --log-new --log-append --log-test --minilog "
     "-dkvc --dump-kv-cache"},
    {ignored, 1,
     "-lv --verbosity --log-verbosity --log-file --log-format --log-prompts-dir -ld --logdir --sql-save-file "
     "--sqlite-zstd-ext-file"},
    {ignored, kAny, "--log-colors"},

    // Those of ik_llama.cpp's other programs, which its server takes too
    {ignored, kAny,
     "-p --prompt -f --file -bf --binary-file --in-file --prompt-cache --prompt-cache-all --prompt-cache-ro -i "
     "--interactive -if --interactive-first -cnv --conversation -mli --multiline-input --simple-io -co --color "
     "--infill --in-prefix-bos --in-prefix --in-suffix --no-display-prompt -ptc --print-token-count -ns --sequences "
     "-nrep --n-repetitions --embd-output-format --embd-separator --chunks --perplexity --all-logits --save-all-logits "
     "--kl-divergence --kl-divergence-base --ppl-stride --ppl-output-type --no-ppl --hellaswag --hellaswag-tasks "
     "--winogrande --winogrande-tasks --multiple-choice --multiple-choice-tasks -pps -npp -ntg -npl --context-file "
     "--chunk-size --chunk-separator --chunk --from-chunk --junk --pos -o --output --output-file --output-draft "
     "--draft-output --draft-output-file --output-format -ofreq --output-frequency --save-frequency --process-output "
     "--output-tensor-name --positive-file --negative-file --pca-batch --pca-iter --method"},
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
    {"LLAMA_ARG_MIN_P", "--min-p"},
    {"LLAMA_ARG_MMPROJ", "--mmproj"},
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
