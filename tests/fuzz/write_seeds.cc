// write_seeds NAME FOLDER writes small valid inputs for the fuzzer NAME, if its format is too strict to find by chance.
#include <fmt/core.h>

#include <cstdio>
#include <exception>
#include <random>
#include <stdexcept>

#include "base/bytes.h"
#include "gguf/ollama/templates.h"
#include "gguf/writer.h"
#include "hub/tiny_sentencepiece.h"
#include "text/chat/tool_format.h"

namespace hunch::test {
namespace {

namespace fs = std::filesystem;

void save(const fs::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

void save_gguf(const fs::path& path, const gguf::Metadata& metadata, const std::vector<gguf::TensorInfo>& tensors) {
  std::mt19937 random(1);
  gguf::Writer writer(path, metadata, tensors);
  for (const gguf::TensorInfo& tensor : tensors) {
    std::vector<std::byte> bytes(tensor.bytes());
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    writer.write_bytes(bytes);
  }
  writer.commit();
}

// Each architecture that is translated, with the keys and the tensors that any translation looks for.
void write_ollama_seeds(const fs::path& folder) {
  const std::vector<std::vector<const char*>> tensor_names = {
      {"token_embd.weight", "output.weight", "output_norm.weight", "blk.0.ffn_gate.weight", "blk.0.layer_scalar"},
      {"blk.0.attn_qkv.weight", "blk.0.attn_qkv.bias", "blk.0.ffn_gate_up_exps", "blk.0.ffn_gate_up_exps.bias"},
      {"mtp.layers.0.attn_q.weight", "mtp.layers.1.final_layernorm.weight", "mtp.norm.weight",
       "mtp.layers.0.mlp.experts.0.up_proj.weight", "mtp.layers.0.mlp.experts.1.up_proj.weight",
       "blk.0.ffn_latent_in.weight"},
      {"v.patch_embed.weight", "v.blk.0.norm1.weight", "mm.mm_input_projection.weight"}};
  for (const std::string name :
       {"gemma3", "gemma4", "glm4moelite", "gptoss", "lfm2", "mistral3", "nemotron_h_omni", "qwen35"}) {
    gguf::Metadata keys;
    keys.set_string("general.architecture", name);
    keys.set_u32("general.alignment", 8);
    for (const char* key : {"block_count", "attention.key_length", "attention.head_count", "rope.scaling_beta",
                            "rope.scaling.original_context_length", "vision.patch_size"})
      keys.set_u32(fmt::format("{}.{}", name, key), 1);
    if (name == "gptoss") keys.set_u32("gptoss.attention.head_count_kv", 1);
    if (name != "gptoss") keys.set_i32s(name + ".attention.head_count_kv", {0, 1});
    keys.set_flag("tokenizer.ggml.add_padding_token", false);
    keys.set_string("tokenizer.ggml.model", "llama");
    keys.set_strings("tokenizer.ggml.tokens", {"\u2581", "<0x00>", "<start_of_turn>", "[PAD0]"});
    keys.set_i32s("tokenizer.ggml.token_type", {1, 6, 1, 4});
    for (size_t group = 0; group < tensor_names.size(); ++group) {
      std::vector<gguf::TensorInfo> tensors;
      for (const std::string tensor : tensor_names[group]) {
        std::vector<int64_t> shape = {2, 3};
        if (tensor.ends_with("qkv.bias")) shape = {3};
        if (tensor.ends_with("exps")) shape = {2, 2, 2};
        if (tensor.starts_with("v.patch")) shape = {1, 1, 2, 3};
        tensors.push_back({tensor, gguf::TensorType::f16, shape});
      }
      save_gguf(folder / fmt::format("seed-{}-{}", name, group), keys, tensors);
    }
  }
}

void write_gguf_seeds(const fs::path& folder) {
  write_ollama_seeds(folder);
  for (const gguf::Format* format : gguf::all_formats()) {
    save_gguf(folder / fmt::format("seed-{}", format->name), {}, {{"t", format->type, {format->block_weights, 2}}});
  }
  gguf::Metadata metadata;
  metadata.set_u32("general.alignment", 8);
  metadata.set_i32("split.count", 1);
  metadata.set_f32("real", 0.5f);
  metadata.set_flag("flag", true);
  metadata.set_string("text", "abc");
  metadata.set_i32s("integers", {1, -2});
  metadata.set_strings("texts", {"a", ""});
  metadata.set("reals", {gguf::ValueType::f64, true, gguf::Value::Reals{1, 2}});
  save_gguf(folder / "seed-keys", metadata,
            {{"a.weight", gguf::TensorType::f16, {2, 1, 2, 2}}, {"a.scale", gguf::TensorType::f32, {1}}});
}

// EXIF data alone, in both byte orders. The second has its values apart from their entry. seeds/image has whole files.
void write_image_seeds(const fs::path& folder) {
  using namespace std::string_view_literals;
  save(folder / "seed-exif", "II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0"sv);
  save(folder / "seed-exif-far", "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\4\0\0\0\2\0\0\0\x16\0\0\0\5"sv);
}

// Layers 1 and 2 of each family, unchanged and with a key changed. layers_fuzzer.cc has the format.
void write_layers_seeds(const fs::path& folder) {
  constexpr char kFamilies = 22, kWithMemory = '\xc6', kLayers = 1 + 8 * 3;
  for (char family = 0; family < kFamilies; ++family) {
    save(folder / fmt::format("seed-{:d}", family), std::string{family, kWithMemory, kLayers, 0});
    save(folder / fmt::format("seed-{:d}-changed", family), std::string{family, 0, kLayers, 0, 5, 0, family, 3});
  }
}

void write_modelfile_seeds(const fs::path& folder) {
  const auto layer = [](const char* kind, char blob) {
    return fmt::format(R"({{"mediaType":"application/vnd.ollama.image.{}","digest":"sha256:{}"}})", kind,
                       std::string(64, blob));
  };
  std::string layers = layer("model", '1');
  for (const char* kind : {"system", "adapter", "projector", "draft"}) layers += "," + layer(kind, '1');
  const std::string manifest = fmt::format(R"({{"config":{},"layers":[{},{},{},{}]}})", layer("config", '2'), layers,
                                           layer("template", '3'), layer("params", '4'), layer("messages", '5'));
  const std::string rest =
      R"("{{ range .Messages }}<start_of_turn>USER: {{ .Content }}\n[/INST]{{ end }}",)"
      R"({"temperature":0.5,"top_k":3,"stop":["a"],"seed":1,"num_predict":2,"num_ctx":9,"mirostat":0},)"
      R"([{"role":"user","content":"u"}])";
  save(folder / "seed-template", fmt::format(R"([{},"s",{{}},{}])", manifest, rest));
  save(folder / "seed-renderer", fmt::format(R"([{},"s",{{"renderer":"gemma4"}},{}])", manifest, rest));
}

// The first byte sets the size of the pieces.
void write_http_seeds(const fs::path& folder) {
  save(folder / "seed-length",
       "\1POST /a?b HTTP/1.0\r\nHost: c\r\n d\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}");
  save(folder / "seed-chunks",
       "\2POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;a=\"b\"\r\n{\r\n1\r\n}\r\n0\r\nC: d\r\n\r\n");
}

void write_grammar_seeds(const fs::path& folder) {
  save(folder / "seed-gbnf", R"(root ::= sum ("," sum){0,3} [^a-c\u00e9]? # comment
sum ::= sum "+" term | term
term ::= [0-9]+ | "<" sum ">" | "\x61" .*)");
  save(folder / "seed-object",
       R"({"type":"object","required":["a"],"additionalProperties":{"type":["null","boolean"]},
"propertyNames":{"maxLength":3},"properties":{"a":{"type":"integer","minimum":-5,"exclusiveMaximum":120},
"b":{"$ref":"#"},"c":{"enum":[1.5,"x",[{"a":null}]]},"d":{"type":"number","maximum":0.25}}})");
  save(folder / "seed-strings",
       R"({"prefixItems":[{"format":"date"},{"pattern":"^(?!b)[a-c]{1,3}(\\d|x)*$","maxLength":5}],
"items":{"anyOf":[{"const":1},{"allOf":[{"minLength":1},{"$ref":"#/$defs/s"}]}]},"minItems":1,"maxItems":4,
"$defs":{"s":{"oneOf":[{"type":"string"},{"required":["a"],"type":"object"}]}}})");
}

void write_jinja_seeds(const fs::path& folder) {
  for (const char* renderer : {"gemma3", "gemma4-small", "harmony", "mistral-v13", "qwen3.5", "glm-4.7", "lfm2"})
    save(folder / fmt::format("seed-{}", renderer), gguf::ollama::built_in_template({}, renderer).value_or(""));
}

void write_safetensors_seeds(const fs::path& folder) {
  const std::string header = R"({"__metadata__":{"format":"pt"},)"
                             R"("a":{"dtype":"F32","shape":[],"data_offsets":[0,4]},)"
                             R"("b":{"dtype":"F16","shape":[2,3],"data_offsets":[4,16]},)"
                             R"("c":{"dtype":"BF16","shape":[1,2,1,2],"data_offsets":[16,24]}})";
  const std::string content = header + std::string(32, '\0');
  save(folder / "seed-without-length", content);
  std::string length;
  put<uint64_t>(length, header.size());
  save(folder / "seed-file", length + content);
}

void write_sentencepiece_seeds(const fs::path& folder) { save(folder / "seed", TinySentencePiece().bytes()); }

void write_reply_seeds(const fs::path& folder) {
  const std::string object = R"({"s": "a\n\ud83d\ude00", "n": [-1.5e3, true, {'k': None}]})";
  const std::string call = R"({"name": "f", "arguments": )" + object + "}";
  const std::string replies[] = {
      "<think>a</think>b<tool_call>\n" + call + "\n</tool_call>",
      "<tool_call>\n<function=f>\n<parameter=s>\ntext\n</parameter>\n<parameter=n>\n" + object +
          "\n</parameter>\n</function>\n</tool_call>",
      "<|python_tag|>" + call + "; " + call,
      R"(<|tool_call>call:f{n:[1],s:<|"|>a<|"|>}<tool_call|>)",
      "<|channel|>analysis<|message|>a<|end|><|start|>assistant to=functions.f<|channel|>commentary<|message|>" +
          object,
      R"(<tool_call>[{"arguments": "{\"n\": 1}", "name": "f"}]</tool_call>)" + call,
      "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n" + object +
          "\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
      "<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>" + object +
          "<|tool_call_end|><|tool_calls_section_end|>",
      ("<tool_call>f<arg_key>s</arg_key><arg_value>text</arg_value><arg_key>n</arg_key><arg_value>1</arg_value>"
       "</tool_call>"),
      ("<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"f\">\n<｜DSML｜parameter name=\"s\" "
       "string=\"true\">text</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>"),
      "<|tool_call_start|>[f(s='it's \\x41', n=" + object + "), f()]<|tool_call_end|>",
      (" to=self<|message|>a<|eom|><|start|>assistant to=f<|message|><atem:function_calls>\n<atem:invoke "
       "name=\"f\">\n<atem:parameter name=\"s\">text</atem:parameter>\n</atem:invoke>\n</atem:function_calls>")};
  // The first byte picks the format. The fuzzer keeps the pairs that reach new code.
  for (size_t format = 0; format < text::all_tool_formats().size(); ++format) {
    for (size_t i = 0; i < std::size(replies); ++i)
      save(folder / fmt::format("seed-{}-{}", format, i), std::string{static_cast<char>(format), 0} + replies[i]);
  }
}

// Each body goes to each route, which the first byte picks.
void write_request_seeds(const fs::path& folder) {
  const std::string schema =
      R"({"type":"object","properties":{"port":{"type":"string"},"days":{"type":"array","items":{"enum":[1,2]}}},)"
      R"("required":["port"]})";
  const std::string png =  // of 4 by 1 pixels
      R"("data:image/png;base64,)"
      R"(iVBORw0KGgoAAAANSUhEUgAAAAQAAAABCAAAAADcV1ARAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII=")";
  const std::string bodies[] = {
      R"({"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":)" + png +
          R"(}},{"type":"text","text":"u"}]}]})",
      R"({"max_tokens":9,"messages":[{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"tide","input":{}}]},)"
      R"({"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":[{"type":"image","source":)"
      R"({"type":"base64","data":)" +
          png + R"(}}]},{"type":"document","source":{"type":"text","data":"d"}}]}]})",
      R"({"input":[{"role":"user","content":[{"type":"input_image","image_url":)" + png + "}]}]}",
      R"({"model":"m","prompt":"p","system":"s","context":[1],"logprobs":true,"stream":false,"images":[)" + png + "]}",
      R"({"model":"m","prompt":"p","suffix":"s","raw":false,"keep_alive":0})",
      R"({"model":"m","messages":[{"role":"user","content":"u","images":[)" + png +
          R"(]},{"role":"assistant","thinking":"r","tool_calls":[{"function":{"name":"tide","arguments":{}}}]},)"
          R"({"role":"tool","tool_name":"tide","content":"t"}],"tools":[{"function":{"name":"tide","parameters":)" +
          schema + "}}]}",
      R"({"messages":[{"role":"system","content":"s"},{"role":"user","content":[{"type":"text","text":"u"},)"
      R"({"type":"image_url"}]},{"role":"assistant","reasoning_content":"r","tool_calls":[{"id":"c","function":)"
      R"({"name":"tide","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c","content":"t"}],"tool_choice":"required",)"
      R"("logprobs":true,"top_logprobs":2,"show_drafts":true,"stream":true,"stream_options":{"include_usage":true},)"
      R"("chat_template_kwargs":{"enable_thinking":true},"tools":[{"function":{"name":"tide","parameters":)" +
          schema + "}}]}",
      R"({"messages":[{"role":"user","content":"u"},{"role":"assistant","content":"a"}],"reasoning_effort":"low",)"
      R"("prediction":{"content":"p"},"response_format":{"type":"json_schema","json_schema":{"schema":)" +
          schema + "}}}",
      R"({"system":[{"type":"text","text":"x-anthropic-billing-header: cch=12345;"}],"max_tokens":9,"stream":true,)"
      R"("messages":[{"role":"assistant","content":[{"type":"thinking","thinking":"r"},{"type":"tool_use","id":"c",)"
      R"("name":"tide","input":{}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"t"}]}],)"
      R"("thinking":{"type":"enabled","budget_tokens":4},"stop_sequences":["t"],"tool_choice":{"type":"any"},)"
      R"("tools":[{"name":"tide","input_schema":)" +
          schema + "}]}",
      R"({"instructions":"s","input":[{"role":"user","content":[{"type":"input_text","text":"u"}]},{"type":)"
      R"("function_call","call_id":"c","name":"tide","arguments":"{}"},{"type":"function_call_output","call_id":"c",)"
      R"("output":"t"}],"stream":true,"reasoning":{"effort":"low"},"tools":[{"type":"custom","name":"patch"},)"
      R"({"type":"namespace","name":"sea","tools":[{"type":"function","name":"tide","parameters":)" +
          schema + "}]}]}",
      // NOLINTNEXTLINE(bugprone-suspicious-missing-comma)
      R"({"prompt":["a",98],"n_predict":5,"n_probs":2,"logprobs":2,"seed":1,"stop":["b"],"temperature":0.5,"top_k":3,)"
      R"("samplers":["top_k","temperature"],"logit_bias":[[1,false],["a",2]],"grammar":"root ::= [a-z]+",)"
      R"("speculative":{"n_max":0},"timings_per_token":true,"response_fields":["timings/prompt_n"]})",
      R"({"input_prefix":"a","input_suffix":"b","prompt":"c","input_extra":[{"filename":"f","text":"t"}],"n_indent":2,)"
      R"("t_max_predict_ms":1,"logit_bias":{"1":-100},"content":"text","with_pieces":true,"tokens":[1,257]})",
      R"({"model":"m","messages":[{"role":"user","content":"u"}],"prompt":"p","think":"max","format":"json",)"
      R"("keep_alive":"1h3s","context":[1],"options":{"num_ctx":99,"num_predict":5,"stop":["b"]}})",
      R"({"model":"m","input":["a","b"],"dimensions":3,"encoding_format":"base64","embd_normalize":3,"query":"q",)"
      R"("documents":["a",{"text":"b"}],"top_n":1,"return_documents":true,"input_type":"query","truncate":true})",
      R"({"content":[[1,2],"a"],"query":{"text":"q"},"texts":["abcdef"],"raw_scores":true,"truncate_prompt_tokens":6})",
  };
  for (size_t body = 0; body < std::size(bodies); ++body) {
    for (char route = 0; route < 21; ++route)
      save(folder / fmt::format("seed-{}-{:d}", body, route), std::string{route, '\0'} + bodies[body]);
  }
}

// For WordPiece and Unigram, each as llama.cpp's file and as a converted one. tokenizer_fuzzer.cc has the format.
void write_tokenizer_seeds(const fs::path& folder) {
  constexpr char kBert = 24, kT5 = 25;
  std::string map;  // of one rule, from "A" to "a"
  constexpr uint32_t kUnits[] = {('A' ^ 1) << 10, 3 << 10 | 0x100 | 'A', 1U << 31};
  put<uint32_t>(map, sizeof kUnits);
  for (const uint32_t unit : kUnits) put(map, unit);
  map += std::string("a\0\x1d", 3);
  std::string fields;
  for (const char* field : {"3[UNK]", "1\u2581a", "9\u2581ab", "1b", "1\u2581", "4<x>"})
    fields += fmt::format("{}\x1e", field);
  fields += "Ab  abb, \u6f22e\u0301<x> \uac00\u11a8\u1100\u1161\u11a7\ufdfa\u0130\u0323\u0301\u200d\U0001f1e6";
  for (char step = 0; step < 16; ++step) {
    const std::string steps{step, static_cast<char>(128 + step), '\x1c'};
    save(folder / fmt::format("seed-step-{:d}", step),
         std::string{kT5, '\x43'}.append(steps).append(map).append(fields));
  }
  for (const char options : {'\x03', '\x43'}) {
    save(folder / fmt::format("seed-bert-{:d}", options), std::string{kBert, options} + fields);
    save(folder / fmt::format("seed-t5-{:d}", options), std::string{kT5, options}.append(map).append(fields));
  }
}

// Protobuf by hand, so that this program need not link it. The field numbers are those of distributed/ring/stage.proto.
void write_stage_seeds(const fs::path& folder) {
  using std::string;
  const auto byte = [](size_t value) { return string(1, static_cast<char>(value)); };
  const auto number = [&](int field, int value) { return byte(field * 8) + byte(value); };
  const auto nested = [&](int field, const string& text) { return byte(field * 8 + 2) + byte(text.size()) + text; };
  const auto message = [&](int kind, const string& text) { return byte(kind) + byte(text.size()) + text; };
  // Ids are in zigzag form: twice their value, and 1 for the tip.
  const auto edit = [&](int kind, int target, int length) {
    return nested(2, number(1, kind) + number(3, target) + number(4, length));
  };
  const auto nodes = [&](int certain, const string& ids, const string& parents) {
    return nested(3, number(2, static_cast<int>(ids.size())) + number(3, certain)) + nested(4, ids) +
           nested(5, parents) + nested(6, string(ids.size(), 1));
  };
  const string passes = message(2, nodes(1, {2, 4, 6}, {1, 2, 2})) + message(3, "") +
                        message(2, edit(1, 4, 0) + nodes(0, {8, 10}, {4, 8})) + message(0, nested(5, number(1, 2))) +
                        message(2, edit(2, 8, 0) + edit(3, 0, 0) + edit(5, 2, 2) + edit(4, 0, 1) + edit(6, 0, 0));
  const string peer = nested(1, "127.0.0.1:1") + nested(3, string(32, 'a'));
  save(folder / "seed-last", byte(1) + passes);
  save(folder / "seed-middle", byte(2) + passes + message(1, nested(1, number(1, 4)) + nested(2, "")));
  save(folder / "seed-orders", byte(0) + message(0, nested(1, nested(1, number(1, 1)))) + message(0, nested(2, peer)) +
                                   message(0, nested(3, number(1, 1) + number(2, 2))) +
                                   message(0, nested(4, nested(1, peer) + number(2, 3))) + message(3, "") + passes);
  save(folder / "seed-supply", byte(0) + message(6, number(1, 1) + number(2, 0)) +
                                   message(7, nested(2, string(64, 'a')) + number(3, 2) + nested(4, "ab")) +
                                   message(0, nested(6, number(1, 2) + number(2, 1))));
  save(folder / "seed-replies",
       byte(0) + message(4, nested(2, number(1, 1) + number(2, 2))) + message(5, nested(1, number(1, 1))));
}

}  // namespace
}  // namespace hunch::test

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: write_seeds NAME FOLDER");
  const std::string_view name = argv[1];
  if (name == "http") hunch::test::write_http_seeds(argv[2]);
  if (name == "gguf") hunch::test::write_gguf_seeds(argv[2]);
  if (name == "image") hunch::test::write_image_seeds(argv[2]);
  if (name == "layers") hunch::test::write_layers_seeds(argv[2]);
  if (name == "modelfile") hunch::test::write_modelfile_seeds(argv[2]);
  if (name == "jinja") hunch::test::write_jinja_seeds(argv[2]);
  if (name == "reply") hunch::test::write_reply_seeds(argv[2]);
  if (name == "request") hunch::test::write_request_seeds(argv[2]);
  if (name == "stage") hunch::test::write_stage_seeds(argv[2]);
  if (name == "grammar") hunch::test::write_grammar_seeds(argv[2]);
  if (name == "safetensors") hunch::test::write_safetensors_seeds(argv[2]);
  if (name == "sentencepiece") hunch::test::write_sentencepiece_seeds(argv[2]);
  if (name == "tokenizer") hunch::test::write_tokenizer_seeds(argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
