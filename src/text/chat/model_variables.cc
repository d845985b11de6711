#include "text/chat/model_variables.h"

namespace hunch::text {

using jinja::Value;

std::string_view model_template(const gguf::Metadata& metadata, bool for_tools) {
  std::string_view source = for_tools ? metadata.string("tokenizer.chat_template.tool_use").value_or("") : "";
  if (source.empty()) source = metadata.string("tokenizer.chat_template").value_or("");
  if (source.empty()) fail(ErrorKind::unsupported, "the model has no chat template; give it a chat template file");
  return source;
}

bool has_tools(const jinja::Dict& variables) {
  const Value* tools = variables.find(Value::string("tools"));
  return tools && tools->is_true();
}

void add_token_texts(const Tokenizer& tokenizer, jinja::Dict& variables) {
  static constexpr std::pair<std::string_view, Role> kVariables[] = {
      {"bos_token", Role::bos},       {"eos_token", Role::eos},     {"unk_token", Role::unknown},
      {"sep_token", Role::separator}, {"pad_token", Role::padding}, {"mask_token", Role::mask},
  };
  for (const auto& [name, role] : kVariables) {
    const Value key = Value::string(name);
    const std::optional<Token> token = tokenizer.token_for(role);
    if (token && !variables.find(key)) variables.set(key, Value::string(tokenizer.text(*token)));
  }
}

}  // namespace hunch::text
