#include "server/pool/model_card.h"

#include <algorithm>

#include "hunch/tokenizer.h"
#include "server/protocols/llama_wire.h"

namespace hunch::server {

ModelCard card_of(const Model& model, const ModelInfo& info, const ChatFormat& chat, const Sampling& sampling,
                  const std::filesystem::path& file) {
  std::error_code error;
  const uint64_t file_bytes = file_size(file, error);
  const Tokenizer tokenizer(model);
  return {.bytes = std::max(error ? 0 : file_bytes, weight_bytes(info)),  // the file may be the first part of several
          .modified_at = time_of_writing(file),
          .purpose = model.purpose(),
          .info = info,
          .chat_template = model.purpose() == Purpose::generation ? chat.source() : "",
          .system = model.modelfile().system,
          .sampling = sampling,
          .stop = model.modelfile().stop,
          .fills_in_the_middle =
              token_for(tokenizer, "fim_pre") && token_for(tokenizer, "fim_suf") && token_for(tokenizer, "fim_mid")};
}

uint64_t weight_bytes(const ModelInfo& info) {
  uint64_t bytes = 0;
  for (const TensorTypeUse& use : info.types) bytes += use.bytes;
  return bytes;
}

std::chrono::system_clock::time_point time_of_writing(const std::filesystem::path& file) {
  std::error_code error;
  const auto written = last_write_time(file, error);
  if (error) return {};
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::file_clock::to_sys(written));
}

}  // namespace hunch::server
