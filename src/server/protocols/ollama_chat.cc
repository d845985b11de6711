// Ollama's /api/chat and /api/generate.

#include <fmt/core.h>

#include "server/common_fields.h"
#include "server/http/syntax.h"
#include "server/protocols/llama_wire.h"
#include "server/protocols/ollama_fields.h"
#include "server/protocols/ollama_wire.h"
#include "server/protocols/transcript.h"
#include "server/routes.h"
#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr Unsupported kUnsupportedForOllama[] = {
    {"template", "send the whole prompt with 'raw', or start the server with --chat-template-file"},
    {"_debug_render_only", "use /apply-template"},
};

// Go's clients write an absent string as an empty one.
bool has_text(const Field& field) {
  if (field && !field.json().is_string()) field.refuse("must be a string");
  return field && !field.is_empty_string();
}

OutputFormat read_ollama_format(const Field& format) {
  if (!format || format.is_empty_string()) return {};
  if (format.json() == "json" || format.json() == Json::object()) return {OutputFormat::Kind::json_object};
  if (!format.json().is_object()) format.refuse("must be \"json\" or a JSON schema");
  return {OutputFormat::Kind::json_schema, write_json(format.json())};
}

bool asks_to_think(const Field& think) {
  const Json& value = think.json();
  if (!think || value.is_boolean()) return value == true;
  if (value != "low" && value != "medium" && value != "high" && value != "max")
    think.refuse(R"(must be true, false, "low", "medium", "high" or "max")");
  return true;
}

// As in Ollama, the images come before the text.
Json content_with_images(const Field& text, const Field& images) {
  Json parts = Json::array();
  for (const Field& image : images.items()) parts.push_back(image_part(image.text(), image.path()));
  if (parts.empty()) return text.string().value_or("");
  parts.push_back(text.string().value_or(""));
  return parts;
}

Json read_ollama_message(const Field& message) {
  Json json = {{"role", lower_case(message["role"].text())}};
  json["content"] = content_with_images(message["content"], message["images"]);
  if (has_text(message["thinking"])) json["reasoning_content"] = message["thinking"].json();
  if (has_text(message["tool_name"])) json["name"] = message["tool_name"].json();
  if (has_text(message["tool_call_id"])) json["tool_call_id"] = message["tool_call_id"].json();
  for (const Field& call : message["tool_calls"].items()) {
    const Field arguments = call["function"]["arguments"];
    if (arguments && !arguments.json().is_object()) arguments.refuse("must be an object");
    json["tool_calls"].push_back(past_call(call["id"].string().value_or(""), read_tool_name(call["function"]["name"]),
                                           arguments ? arguments.json() : Json::object()));
  }
  return json;
}

std::string read_ollama_tools(const Field& given) {
  Json tools = Json::array();
  for (const Field& tool : given.items()) {
    if (has_text(tool["type"]) && tool["type"].text() != "function")
      tool["type"].refuse("is not supported: only functions are");
    const Field function = tool["function"];
    tools.push_back(function_tool(read_tool_name(function["name"]), function["description"].string().value_or(""),
                                  function["parameters"], std::nullopt));
  }
  return tools.empty() ? "" : write_json(tools);
}

// With `format` and `think`.
Call templated_call(const Visit& visit, Chat chat) {
  const Served& served = visit.served;
  const Field think = visit.body["think"];
  if (asks_to_think(think) && !knows_thinking(served.chat.source()))
    think.refuse(fmt::format("cannot be obeyed: {} does not support thinking", served.settings.name));
  if (think.json().is_string()) {
    // The template of gpt-oss takes any word, but the model knows none above "high".
    const bool is_above_highest = think.json() == "max" && served.chat.name() == "gpt-oss";
    chat.template_kwargs_json =
        write_json({{"enable_thinking", true}, {"reasoning_effort", is_above_highest ? "high" : think.text()}});
  }
  chat.output = read_ollama_format(visit.body["format"]);
  PreparedChat prepared = prepare_chat(visit, std::move(chat));
  return {std::move(prepared.request), std::move(prepared.parser)};
}

Call call_of_messages(const Visit& visit) {
  Transcript transcript;
  for (const Field& message : visit.body["messages"].items()) transcript.add(read_ollama_message(message));
  return templated_call(
      visit, {.messages_json = std::move(transcript).take(), .tools_json = read_ollama_tools(visit.body["tools"])});
}

bool is_raw(const Field& body) { return body["raw"].boolean().value_or(false); }
bool skips_template(const Field& body) { return is_raw(body) || has_text(body["suffix"]); }

std::vector<Token> prompt_with_gap(const Visit& visit) {
  const Served& served = visit.served;
  const Field suffix = visit.body["suffix"];
  if (is_raw(visit.body)) suffix.refuse("cannot be combined with 'raw'");
  std::vector<Token> tokens = served.tokenizer.encode("");
  std::erase_if(tokens, [&](Token token) { return token != token_for(served.tokenizer, "bos"); });
  const auto add = [&](std::string_view role, const Field& text) {
    const std::optional<Token> marker = token_for(served.tokenizer, role);
    if (!marker) suffix.refuse(fmt::format("cannot be obeyed: {} does not support insert", served.settings.name));
    tokens.push_back(*marker);
    if (!has_text(text)) return;
    const std::vector<Token> more = read_prompt(served, text, {.add_special = false, .parse_special = false});
    tokens.insert(tokens.end(), more.begin(), more.end());
  };
  const Json nothing;
  add("fim_pre", visit.body["prompt"]);
  add("fim_suf", suffix);
  add("fim_mid", Field(nothing));
  return tokens;
}

Call untemplated_call(const Visit& visit) {
  const Field& body = visit.body;
  const std::string complaint = fmt::format("cannot be combined with '{}'", is_raw(body) ? "raw" : "suffix");
  if (has_text(body["system"])) body["system"].refuse(complaint);
  for (const Field& list : {body["context"], body["images"]}) {
    if (!list.json().empty()) list.refuse(complaint);
  }
  if (asks_to_think(body["think"])) body["think"].refuse(complaint);
  return {
      .request = {.prompt = has_text(body["suffix"]) ? prompt_with_gap(visit) : read_raw_prompt(visit, body["prompt"]),
                  .constraint = constrain(visit.served.model, read_ollama_format(body["format"]))}};
}

// As in Ollama, the new turn is rendered as a conversation of its own, and follows the earlier tokens.
void put_context_first(const Visit& visit, Request& request) {
  std::vector<Token>& prompt = request.prompt;
  const Field context = visit.body["context"];
  if (context && !context.json().is_array()) context.refuse("must be the list of token ids that a reply gave");
  if (context.json().empty()) return;
  std::vector<Token> tokens = read_prompt(visit.served, context);
  const bool has_bos = !prompt.empty() && prompt[0] == token_for(visit.served.tokenizer, "bos") &&
                       !visit.served.tokenizer.encode("").empty();
  tokens.insert(tokens.end(), prompt.begin() + (has_bos ? 1 : 0), prompt.end());
  for (PromptImage& image : request.images) image.position += static_cast<int>(tokens.size() - prompt.size());
  prompt = std::move(tokens);
}

Call call_of_prompt(const Visit& visit) {
  const Field& body = visit.body;
  if (skips_template(body)) return untemplated_call(visit);
  Transcript transcript;
  if (has_text(body["system"])) transcript.add("system", body["system"].json());
  transcript.add("user", content_with_images(body["prompt"], body["images"]));
  Call call = templated_call(visit, {.messages_json = std::move(transcript).take()});
  put_context_first(visit, call.request);
  return call;
}

void generate_for_ollama(const Visit& visit, OllamaRoute route, const Stopwatch& since_arrival) {
  const bool is_chat = route == OllamaRoute::chat;
  Call call = is_chat ? call_of_messages(visit) : call_of_prompt(visit);
  read_ollama_options(visit, call.request);
  call.streams = visit.body["stream"].boolean().value_or(true);
  // Token ids cannot carry an image to the next request.
  const bool gives_context = !is_chat && !skips_template(visit.body) && call.request.images.empty();
  auto wire = ollama_wire(route, visit.served, call.request, gives_context, since_arrival);
  answer(visit, std::move(call), std::move(wire));
}

// An empty request only loads the model, or with a `keep_alive` of 0 unloads it.
void receive_from_ollama(const Arrival& arrival, OllamaRoute route, bool is_empty) {
  const Stopwatch since_arrival;
  const Field body = arrival.body();
  refuse_unsupported(body, kUnsupportedForOllama);
  const std::optional<KeepAlive> keep_alive = read_keep_alive(body["keep_alive"]);
  const std::optional<Purpose> purpose = is_empty ? std::nullopt : std::optional(Purpose::generation);
  const std::string model = find_ollama_model(arrival, purpose);
  if (is_empty && keep_alive == KeepAlive::zero()) {
    arrival.catalog.release(model, arrival.tenant);
    return arrival.exchange->respond({.body = write_json(empty_ollama_reply(route, model, "unload"))});
  }
  const auto run = [=](const Visit& visit) {
    if (is_empty) return respond(visit, empty_ollama_reply(route, model, "load"));
    generate_for_ollama(visit, route, since_arrival);
  };
  arrival.with_model(model, purpose, run, keep_alive);
}

}  // namespace

void ollama_chat(const Arrival& arrival) {
  const Field body = arrival.body();
  const Field messages = body["messages"];
  if (messages && !messages.json().is_array()) messages.refuse("must be an array");
  if (messages.json().empty() && has_text(body["prompt"])) body["prompt"].refuse("belongs to /api/generate");
  if (!body["images"].json().empty()) body["images"].refuse("belongs in a message");
  receive_from_ollama(arrival, OllamaRoute::chat, messages.json().empty());
}

void ollama_generate(const Arrival& arrival) {
  const Field body = arrival.body();
  const bool is_empty = !has_text(body["prompt"]) && !has_text(body["suffix"]) && body["images"].json().empty();
  if (is_empty && !body["messages"].json().empty()) body["messages"].refuse("belongs to /api/chat");
  receive_from_ollama(arrival, OllamaRoute::generate, is_empty);
}

}  // namespace hunch::server
