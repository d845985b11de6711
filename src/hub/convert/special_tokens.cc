#include "hub/convert/special_tokens.h"

#include "base/error.h"
#include "gguf/tokenizer_keys.h"
#include "hub/convert/tokenizer_json.h"

namespace hunch::hub {
namespace {

// The tokens that the post-processor puts around every text.
struct Frame {
  std::optional<Token> before;
  std::optional<Token> after;
};

// Nothing if the post-processor has no template.
std::optional<Frame> read_frame(const Json& processors, const Vocabulary& vocabulary) {
  std::vector<Json> steps = flatten_steps(processors, "processors");
  // That one only trims offsets.
  std::erase_if(steps, [](const Json& step) { return step["type"].string_or("ByteLevel") == "ByteLevel"; });
  if (steps.empty()) return std::nullopt;
  const Json& processor = steps.back();
  if (const std::string type = processor["type"].string(); type == "BertProcessing" || type == "RobertaProcessing") {
    const auto id_of = [&](const Json& text_and_id) -> std::optional<Token> {
      const std::vector<Token> ids = text_and_id ? vocabulary.valid_ids(text_and_id.at(1)) : std::vector<Token>();
      return ids.size() == 1 ? std::optional(ids[0]) : std::nullopt;
    };
    const Frame frame{id_of(processor["cls"]), id_of(processor["sep"])};
    if (steps.size() == 1 && frame.before && frame.after) return frame;
  }
  const auto token_of = [&](const Json& piece) -> std::optional<Token> {
    const Json name = piece["SpecialToken"]["id"];
    if (!name) return std::nullopt;
    const Json stated = processor["special_tokens"][name.string()]["ids"];
    if (!stated) return vocabulary.find(name);
    const std::vector<Token> ids = vocabulary.valid_ids(stated);
    return ids.size() == 1 && stated.size() == 1 ? std::optional(ids[0]) : std::nullopt;
  };
  const Json pieces = processor["single"];
  const size_t count = pieces.size();
  Frame frame;
  if (count > 1) frame = {token_of(pieces.at(0)), token_of(pieces.at(count - 1))};
  if (steps.size() > 1 || processor["type"].string() != "TemplateProcessing" ||
      count != 1 + frame.before.has_value() + frame.after.has_value()) {
    fail(ErrorKind::unsupported, "the tokenizer's post-processor is not supported: {}", processors.excerpt());
  }
  return frame;
}

bool is_set_to_null(const Json& settings, std::string_view name) {
  bool is_null = false;
  if (settings)
    settings.for_each_member([&](const std::string& key, const Json& value) { is_null |= key == name && !value; });
  return is_null;
}

}  // namespace

bool TokenizerFiles::settings_change_steps() const {
  if (!has_vocab(tokenizer)) return true;
  const std::string name = settings["tokenizer_class"].string_or("");
  return !name.starts_with("PreTrainedTokenizer") && name != "TokenizersBackend" && !name.starts_with("Gemma") &&
         config["model_type"].string_or("") != "phi3";
}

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
  const bool lacks_bos = !(frame && frame->before) && is_set_to_null(files.settings, "bos_token");
  if (lacks_bos) metadata.set_flag(gguf::tokenizer_keys::kLacksBos, true);
  set("bos", bos);
  set("eos", eos);
  set("unknown", stated("unk", defaults.unknown));
  set("padding", stated("pad", std::nullopt));
  metadata.set_flag("tokenizer.ggml.add_bos_token",
                    frame ? frame->before.has_value()
                          : bos && !lacks_bos && files.settings["add_bos_token"].flag_or(defaults.adds_bos));
  metadata.set_flag("tokenizer.ggml.add_eos_token",
                    frame ? frame->after.has_value() : eos && files.settings["add_eos_token"].flag_or(false));

  // A reply may end at any of several tokens. llama.cpp has keys for only two more than EOS.
  const Json& source = files.generation["eos_token_id"] ? files.generation : files.config;
  std::vector<Token> ends = vocabulary.valid_ids(source["eos_token_id"]);
  if (!ends.empty()) metadata.set_i32s(gguf::tokenizer_keys::kEndIds, {ends.begin(), ends.end()});
  std::erase(ends, eos);
  if (!ends.empty()) set("eot", ends[0]);
  if (ends.size() > 1) set("eom", ends[1]);
}

}  // namespace hunch::hub
