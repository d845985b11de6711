#include "hub/convert/special_tokens.h"

#include "base/error.h"

namespace hunch::hub {
namespace {

// The tokens that the post-processor puts around every text.
struct Frame {
  std::optional<Token> before;
  std::optional<Token> after;
};

// Nothing if the post-processor has no template.
std::optional<Frame> read_frame(const Json& processor, const Vocabulary& vocabulary) {
  const std::string type = processor["type"].string_or("ByteLevel");
  if (type == "ByteLevel") return std::nullopt;  // it only trims offsets
  if (type == "Sequence") {
    for (size_t i = 0; i < processor["processors"].size(); ++i) {
      if (const auto frame = read_frame(processor["processors"].at(i), vocabulary)) return frame;
    }
    return std::nullopt;
  }
  const Json pieces = processor["single"];
  const size_t count = pieces.size();
  Frame frame;
  if (count > 1) {
    frame = {vocabulary.find(pieces.at(0)["SpecialToken"]["id"]),
             vocabulary.find(pieces.at(count - 1)["SpecialToken"]["id"])};
  }
  if (type != "TemplateProcessing" || count != 1 + frame.before.has_value() + frame.after.has_value()) {
    fail(ErrorKind::unsupported, "the tokenizer's post-processor is not supported: {}", processor.excerpt());
  }
  return frame;
}

}  // namespace

void set_special_tokens(const Vocabulary& vocabulary, const TokenizerFiles& files, const SpecialDefaults& defaults,
                        gguf::Metadata& metadata) {
  const std::optional<Frame> frame = read_frame(files.tokenizer["post_processor"], vocabulary);
  const auto set = [&](std::string_view role, std::optional<Token> id) {
    if (id) metadata.set_u32(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
  };
  const auto stated = [&](const std::string& role, std::optional<Token> fallback) -> std::optional<Token> {
    if (const auto id = vocabulary.find(files.settings[role + "_token"])) return id;
    for (const Json* source : {&files.config, &files.generation}) {
      const std::vector<Token> ids = vocabulary.valid_ids((*source)[role + "_token_id"]);
      if (!ids.empty()) return ids.front();
    }
    return fallback;
  };
  const std::optional<Token> bos = frame && frame->before ? frame->before : stated("bos", defaults.bos);
  const std::optional<Token> eos = frame && frame->after ? frame->after : stated("eos", defaults.eos);
  set("bos", bos);
  set("eos", eos);
  set("unknown", stated("unk", defaults.unknown));
  set("padding", stated("pad", std::nullopt));
  metadata.set_flag(
      "tokenizer.ggml.add_bos_token",
      frame ? frame->before.has_value() : bos && files.settings["add_bos_token"].flag_or(defaults.adds_bos));
  metadata.set_flag("tokenizer.ggml.add_eos_token",
                    frame ? frame->after.has_value() : eos && files.settings["add_eos_token"].flag_or(false));

  // A reply may end at any of several tokens, and GGUF has two more keys that end one.
  const Json& source = files.generation["eos_token_id"] ? files.generation : files.config;
  std::vector<Token> ends = vocabulary.valid_ids(source["eos_token_id"]);
  std::erase(ends, eos);
  if (!ends.empty()) set("eot", ends[0]);
  if (ends.size() > 1) set("eom", ends[1]);
}

}  // namespace hunch::hub
