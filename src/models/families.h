#pragma once

#include "models/architecture.h"

// One file for each. registry.cc gives their names.
namespace hunch {

std::unique_ptr<Architecture> open_bert(const gguf::Reader& file);
std::unique_ptr<Architecture> open_llama(const gguf::Reader& file);
std::unique_ptr<Architecture> open_qwen3(const gguf::Reader& file);
std::unique_ptr<Architecture> open_qwen35(const gguf::Reader& file);
std::unique_ptr<Architecture> open_gemma3(const gguf::Reader& file);
std::unique_ptr<Architecture> open_gemma4(const gguf::Reader& file);
std::unique_ptr<Architecture> open_gpt_oss(const gguf::Reader& file);
std::unique_ptr<Architecture> open_deepseek2(const gguf::Reader& file);
std::unique_ptr<Architecture> open_deepseek4(const gguf::Reader& file);
std::unique_ptr<Architecture> open_glm4moe(const gguf::Reader& file);
std::unique_ptr<Architecture> open_granite(const gguf::Reader& file);
std::unique_ptr<Architecture> open_lfm2(const gguf::Reader& file);
std::unique_ptr<Architecture> open_muse_glimmer(const gguf::Reader& file);
std::unique_ptr<Architecture> open_nemotron_h(const gguf::Reader& file);
std::unique_ptr<Architecture> open_qwen4exp(const gguf::Reader& file);

}  // namespace hunch
