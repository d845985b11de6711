#include "hub/convert/tokenizer.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "hub/convert/architecture.h"
#include "hub/convert/pre_tokenizer.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxTemplateBytes = 1 << 20;

// GGUF's token types.
constexpr int64_t kNormal = 1;
constexpr int64_t kControl = 3;
constexpr int64_t kUserDefined = 4;
constexpr int64_t kUnused = 5;

struct Vocabulary {
  gguf::Value::Strings texts;
  gguf::Value::Integers types;

  // `token` is a text, an object that holds one, or null.
  std::optional<Token> find(const Json& token) const {
    if (!token) return std::nullopt;
    const auto match = std::ranges::find(texts, (token.is_object() ? token["content"] : token).string());
    if (match == texts.end()) return std::nullopt;
    return static_cast<Token>(match - texts.begin());
  }

  // `ids` is an id, a list of them, or null. Some models write -1 for "none".
  std::vector<Token> valid_ids(const Json& ids) const {
    std::vector<Token> valid;
    const size_t count = ids.is_array() ? ids.size() : 1;
    for (size_t i = 0; i < count; ++i) {
      const int64_t id = (ids.is_array() ? ids.at(i) : ids).integer_or(-1, INT32_MIN, INT32_MAX);
      if (id >= 0 && id < std::ssize(texts)) valid.push_back(static_cast<Token>(id));
    }
    return valid;
  }
};

// Many models forget to flag their markers as special. llama.cpp goes by the look too, and ids must agree with its.
bool looks_like_marker(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with("|>")) || (text.starts_with("<｜") && text.ends_with("｜>"));
}

Vocabulary read_vocabulary(const Json& tokenizer, int size) {
  Vocabulary vocabulary{gguf::Value::Strings(size), gguf::Value::Integers(size, kUnused)};
  const auto put = [&](const Json& number, const std::string& text, int64_t type) {
    const int64_t id = number.integer(0, INT32_MAX);
    if (id >= size)
      fail(ErrorKind::bad_file, "the tokenizer has the id {}, but the model's vocab_size is {}", id, size);
    if (type == kNormal && vocabulary.types[id] == kNormal) {
      fail(ErrorKind::bad_file, "the tokenizer gives the id {} to two tokens", id);
    }
    vocabulary.texts[id] = text;
    vocabulary.types[id] = type;
  };
  tokenizer["model"]["vocab"].for_each_member([&](const std::string& text, const Json& id) { put(id, text, kNormal); });
  const Json added = tokenizer["added_tokens"];
  for (size_t i = 0; i < added.size(); ++i) {
    const Json token = added.at(i);
    const std::string text = token["content"].string();
    put(token["id"], text, token["special"].flag_or(false) || looks_like_marker(text) ? kControl : kUserDefined);
  }
  // Embedding tables are often padded to a round size.
  for (int id = 0; id < size; ++id) {
    if (vocabulary.types[id] == kUnused) vocabulary.texts[id] = fmt::format("[PAD{}]", id);
  }
  return vocabulary;
}

// Older files hold a merge as "left right", and newer ones as a pair.
gguf::Value::Strings read_merges(const Json& merges) {
  gguf::Value::Strings texts(merges.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    const Json merge = merges.at(i);
    texts[i] = merge.is_array() ? merge.at(0).string() + ' ' + merge.at(1).string() : merge.string();
    if (std::ranges::count(texts[i], ' ') != 1) {
      fail(ErrorKind::bad_file, "the tokenizer's merge {} is not two byte-level tokens", merge.excerpt());
    }
  }
  return texts;
}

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

void set_special_tokens(const Vocabulary& vocabulary, const std::optional<Frame>& frame, const Json& settings,
                        const Json& config, const Json& generation, gguf::Metadata& metadata) {
  const auto set = [&](std::string_view role, std::optional<Token> id) {
    if (id) metadata.set_u32(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
  };
  const auto stated = [&](const std::string& role) -> std::optional<Token> {
    if (const auto id = vocabulary.find(settings[role + "_token"])) return id;
    for (const Json* source : {&config, &generation}) {
      const std::vector<Token> ids = vocabulary.valid_ids((*source)[role + "_token_id"]);
      if (!ids.empty()) return ids.front();
    }
    return std::nullopt;
  };
  const std::optional<Token> bos = frame && frame->before ? frame->before : stated("bos");
  const std::optional<Token> eos = frame && frame->after ? frame->after : stated("eos");
  set("bos", bos);
  set("eos", eos);
  set("unknown", stated("unk"));
  set("padding", stated("pad"));
  metadata.set_flag("tokenizer.ggml.add_bos_token",
                    frame ? frame->before.has_value() : bos && settings["add_bos_token"].flag_or(false));
  metadata.set_flag("tokenizer.ggml.add_eos_token",
                    frame ? frame->after.has_value() : eos && settings["add_eos_token"].flag_or(false));

  // A reply may end at any of several tokens, and GGUF has two more keys that end one.
  std::vector<Token> ends = vocabulary.valid_ids((generation["eos_token_id"] ? generation : config)["eos_token_id"]);
  std::erase(ends, eos);
  if (!ends.empty()) set("eot", ends[0]);
  if (ends.size() > 1) set("eom", ends[1]);
}

// The file wins over the setting, as in transformers. The setting may be a list of named templates.
void set_chat_template(const std::filesystem::path& folder, const Json& setting, gguf::Metadata& metadata) {
  const std::string key = "tokenizer.chat_template";
  if (is_file(folder / kChatTemplateFile)) {
    metadata.set_string(key, read_text(folder / kChatTemplateFile, kMaxTemplateBytes));
  } else if (setting.is_string()) {
    metadata.set_string(key, setting.string());
  } else {
    for (size_t i = 0; i < setting.size(); ++i) {
      const std::string name = setting.at(i)["name"].string();
      if (name == "default") metadata.set_string(key, setting.at(i)["template"].string());
      if (name == "tool_use") metadata.set_string(key + ".tool_use", setting.at(i)["template"].string());
    }
  }
}

}  // namespace

void convert_tokenizer(const std::filesystem::path& folder, const Json& config, const Json& generation,
                       gguf::Metadata& metadata) {
  const Json tokenizer = Json::load(folder / kTokenizerFile);
  const Json settings = Json::load_optional(folder / kTokenizerConfigFile);
  metadata.set_string("tokenizer.ggml.model", "gpt2");
  metadata.set_string("tokenizer.ggml.pre", pre_tokenizer_name(tokenizer));
  Vocabulary vocabulary = read_vocabulary(tokenizer, vocabulary_size(config));
  set_special_tokens(vocabulary, read_frame(tokenizer["post_processor"], vocabulary), settings, config, generation,
                     metadata);
  metadata.set_strings("tokenizer.ggml.tokens", std::move(vocabulary.texts));
  metadata.set_i32s("tokenizer.ggml.token_type", std::move(vocabulary.types));
  metadata.set_strings("tokenizer.ggml.merges", read_merges(tokenizer["model"]["merges"]));
  set_chat_template(folder, settings["chat_template"], metadata);
}

}  // namespace hunch::hub
