#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "hunch/chat.h"
#include "support/files.h"
#include "support/random_model.h"
#include "text/tiny_vocabulary.h"

namespace hunch::test {

inline constexpr char kHello[] = R"([{"role": "user", "content": "hi"}])";
inline constexpr char kTools[] = R"([
  {"type": "function", "function": {"name": "tide", "parameters": {
    "type": "object", "required": ["port", "days"], "additionalProperties": false,
    "properties": {"port": {"$ref": "#/$defs/port"}, "days": {"type": "integer", "minimum": 1, "maximum": 7}},
    "$defs": {"port": {"type": "string", "enum": ["Brest", "12"]}}}}},
  {"type": "function", "function": {"name": "now"}}])";

// Each format by what its templates mention, and a call of `tide` in it.
struct Dialect {
  std::string name;
  std::string mentions;
  std::string call;
  std::string answer_header;
};

inline std::string dsml_call(std::string_view space, std::string_view section) {
  return fmt::format(
      "<{0}{1}>\n<{0}invoke name=\"tide\">\n<{0}parameter name=\"port\" string=\"true\">12</{0}parameter>\n"
      "<{0}parameter name=\"days\" string=\"false\">2</{0}parameter>\n</{0}invoke>\n</{0}{1}>",
      "｜DSML｜" + std::string(space), section);
}

inline const Dialect kDialects[] = {
    {"generic", "", "<tool_call>\n{\"name\": \"tide\", \"arguments\": {\"port\": \"12\", \"days\": 2}}\n</tool_call>"},
    {"qwen-json", "<think> <tool_call> tool_calls",
     "<think>a</think>\n\n<tool_call>\n{\"name\": \"tide\", \"arguments\": {\"port\": \"12\", \"days\": "
     "2}}\n</tool_call>"},
    {"qwen-xml", "<tool_call> <function= <parameter=",
     "<tool_call>\n<function=tide>\n<parameter=port>\n12\n</parameter>\n<parameter=days>\n2\n</parameter>\n</"
     "function>\n"
     "</tool_call>"},
    {"llama-3", "<|start_header_id|> tool_calls \"parameters\"",
     R"(<|python_tag|>{"name": "tide", "parameters": {"port": "12", "days": 2}})"},
    {"gemma-4", "<|tool_call> <|channel>thought",
     "<|channel>thought\na<channel|><|tool_call>call:tide{days:2,port:<|\"|>12<|\"|>}<tool_call|>"},
    {"gpt-oss", "<|channel|> <|message|>",
     "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>commentary to=functions.tide "
     R"(<|constrain|>json<|message|>{"port": "12", "days": 2})",
     "<|channel|>final<|message|>"},
    {"mistral", "[TOOL_CALLS] [ARGS] tool_calls", R"([TOOL_CALLS]tide[ARGS]{"port": "12", "days": 2})"},
    {"mistral-list", "[TOOL_CALLS] tool_calls",
     R"([TOOL_CALLS][{"name": "tide", "arguments": {"port": "12", "days": 2}}])"},
    {"smollm3", "xml_tools <tool_call>",
     "<tool_call>\n{\"name\": \"tide\", \"arguments\": {\"port\": \"12\", \"days\": 2}}\n</tool_call>"},
    {"phi-4", "<|tool|> <|/tool|>",
     R"(<|tool_call|>[{"name": "tide", "arguments": {"port": "12", "days": 2}}]<|/tool_call|>)"},
    {"deepseek-v3", "<｜tool▁calls▁begin｜> ```json",
     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>tide\n```json\n{\"port\": \"12\", \"days\": "
     "2}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
    {"deepseek-v3.1", "<｜tool▁calls▁begin｜>",
     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>tide<｜tool▁sep｜>{\"port\": \"12\", \"days\": "
     "2}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
    {"deepseek-v3.2", "｜DSML｜ function_calls", dsml_call("", "function_calls")},
    {"deepseek-v4", "｜DSML｜", dsml_call("", "tool_calls")},
    {"deepseek-v4.1", "<｜DSML｜ calls>", dsml_call(" ", "calls")},
    {"kimi-k2", "<|tool_call_argument_begin|>",
     "<|tool_calls_section_begin|><|tool_call_begin|>functions.tide:0<|tool_call_argument_begin|>{\"port\": \"12\", "
     "\"days\": 2}<|tool_call_end|><|tool_calls_section_end|>"},
    {"glm-4.5", "<tool_call> <arg_key> <arg_value>",
     "<tool_call>tide<arg_key>port</arg_key><arg_value>12</arg_value><arg_key>days</arg_key><arg_value>2</arg_value></"
     "tool_call>"},
    {"nemotron-2", "<TOOLCALL>", R"(<TOOLCALL>[{"name": "tide", "arguments": {"port": "12", "days": 2}}]</TOOLCALL>)"},
    {"lfm2", "<|im_start|> List of tools: ", "<|tool_call_start|>[tide(port='12', days=2)]<|tool_call_end|>"},
    {"granite-3", "<|start_of_role|> <|tool_call|>",
     R"(<|tool_call|>[{"name": "tide", "arguments": {"port": "12", "days": 2}}])"},
    {"muse", "<atem:function_calls> <|eom|>",
     " to=tide<|message|><atem:function_calls>\n<atem:invoke name=\"tide\">\n<atem:parameter "
     "name=\"port\">12</atem:parameter>\n<atem:parameter "
     "name=\"days\">2</atem:parameter>\n</atem:invoke>\n</atem:function_calls>",
     " to=user<|message|>"}};

inline const Dialect& dialect_named(std::string_view name) {
  return *std::ranges::find(kDialects, name, &Dialect::name);
}

// Random weights, with some of each format's markers as control tokens.
inline Model marker_model(bool has_template = true) {
  const auto edit = [&](gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
    std::vector<std::pair<std::string, text::TokenType>> extra;
    for (const char* marker : {"<|im_start|>",
                               "<|im_end|>",
                               "<think>",
                               "</think>",
                               "<|python_tag|>",
                               "<|tool_call>",
                               "<tool_call|>",
                               "<|\"|>",
                               "<|channel>",
                               "<channel|>",
                               "<|channel|>",
                               "<|message|>",
                               "[TOOL_CALLS]",
                               "[ARGS]",
                               "<｜tool▁calls▁begin｜>",
                               "<｜tool▁sep｜>",
                               "｜DSML｜",
                               "<|tool_call_begin|>",
                               "<arg_value>",
                               "<|tool_call_start|>",
                               "<|eom|>"}) {
      extra.emplace_back(marker, text::TokenType::control);
    }
    const gguf::Metadata vocabulary = tiny_vocabulary("smollm", {}, extra);
    for (const char* key : {"tokenizer.ggml.tokens", "tokenizer.ggml.token_type"})
      keys.set(key, vocabulary.entries().at(key));
    if (!has_template) keys.set_string("tokenizer.chat_template", "");
    for (gguf::TensorInfo& tensor : tensors) {
      if (tensor.name == "token_embd.weight") tensor.shape[1] = 256 + extra.size();
    }
  };
  const TempDir folder;
  RandomModel{.layers = 1, .context = 4096, .tied = true, .edit = edit}.write(folder / "m.gguf");
  return Model(folder / "m.gguf");
}

class ChatTest : public testing::Test {
 protected:
  ChatFormat format(const std::string& mentions, const std::string& ending = "") const {
    return ChatFormat(model_, "{# " + mentions + " #}{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}" +
                                  "{% if add_generation_prompt %}[assistant]" + ending + "{% endif %}");
  }

  // Null if the text is forbidden.
  std::shared_ptr<const Constraint> after(std::shared_ptr<const Constraint> place, const std::string& text) const {
    for (const Token token : model_.tokenize(text)) place = place ? place->after(token) : nullptr;
    return place;
  }

  bool allows(const ChatFormat& chat_format, const Chat& chat, const std::string& reply) const {
    return after(chat_format.prepare(chat).request.constraint, reply + "<|im_end|>") != nullptr;
  }

  Model model_ = marker_model();
};

class RealTemplates : public ChatTest {
 protected:
  void SetUp() override {
    const auto readme = shared_data("chat-templates/README.md");
    if (!readme) GTEST_SKIP() << "the real chat templates are absent";
    folder_ = readme->parent_path();
  }

  std::string read(const std::string& name) const { return read_file(folder_ / name, 16 << 20); }

  std::filesystem::path folder_;
};

}  // namespace hunch::test
