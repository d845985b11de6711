#include "cli/request_body.h"

#include <openssl/evp.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "cli/batch_file.h"
#include "server/chat_fields.h"
#include "server/common_fields.h"
#include "server/output_fields.h"
#include "server/protocols/anthropic_chat.h"
#include "server/protocols/openai_chat.h"
#include "server/protocols/openai_wire.h"
#include "server/protocols/responses_chat.h"
#include "server/protocols/responses_wire.h"
#include "server/protocols/transcript.h"

namespace hunch::cli {
namespace {

using server::Field;

template <class Read>
auto reading_body(const Read& read) {
  try {
    return read();
  } catch (const server::Refusal& refusal) {
    fail(ErrorKind::invalid_argument, "{}", refusal.what());
  }
}

bool has_member(const server::Json& object, const char* key, std::initializer_list<std::string_view> values) {
  const auto member = object.find(key);
  return member != object.end() && member->is_string() && std::ranges::count(values, member->get<std::string>()) > 0;
}

bool type_contains(const server::Json& object, std::string_view text) {
  const auto type = object.find("type");
  return type != object.end() && type->is_string() && type->get<std::string>().find(text) != std::string::npos;
}

// Whether the body has something that only the reader of Anthropic's API takes.
bool is_anthropics(const Field& body) {
  if (body["output_config"] || body["output_format"].json().is_object()) return true;
  if (has_member(body["tool_choice"].json(), "type", {"auto", "any", "tool", "none"})) return true;
  for (const server::Json& tool : body["tools"].json()) {
    if (tool.contains("input_schema") || type_contains(tool, "_20")) return true;  // its own tools' types have a date
  }
  for (const Field& message : body["messages"].items()) {
    for (const server::Json& block : message["content"].json()) {
      if (has_member(block, "type", {"compaction"}) || type_contains(block, "_tool_")) return true;
    }
  }
  return false;
}

}  // namespace

// The bytes tell their own media type.
ImageFile::ImageFile(std::string file) : path(std::move(file)), url("data:;base64,") {
  constexpr size_t kMaxFileBytes = 64 << 20;
  if (path.starts_with("http://") || path.starts_with("https://"))
    fail(ErrorKind::invalid_argument, "hunch fetches no image from a URL: download it, and name the file");
  const std::string bytes = read_file(path, kMaxFileBytes);
  const size_t start = url.size();
  url.resize(start + (bytes.size() + 2) / 3 * 4 + 1);
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(&url[start]), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  url.pop_back();  // the terminator
}

RequestBody::RequestBody(std::string_view json)
    : json_(reading_body([&] { return json.empty() ? server::Json::object() : server::read_json(json, "the line"); })) {
}

void RequestBody::add(const Message& message, std::span<const ImageFile> images) {
  server::Json& added = json_["messages"].emplace_back(server::Json{{"role", message.role}});
  for (const ImageFile& image : images) added["content"].push_back(server::image_part(image.url, image.path));
  if (images.empty()) {
    added["content"] = message.content;
  } else {
    added["content"].push_back(message.content);
  }
}

void RequestBody::set_default_system(const std::string& text) {
  const Field body(json_);
  const bool has_input = !json_.contains("messages");
  if (const Field own = body[has_input ? "instructions" : "system"]; own && !own.is_empty_string()) return;
  server::Json& messages = json_[has_input ? "input" : "messages"];
  if (messages.is_string()) messages = server::Json::array({{{"role", "user"}, {"content", messages}}});
  if (!messages.empty() && has_member(messages[0], "role", {"system"})) return;
  messages.insert(messages.begin(), server::Json{{"role", "system"}, {"content", text}});
}

Chat RequestBody::chat(std::optional<bool> thinks) const {
  return reading_body([&] {
    const Field body(json_);
    server::Toolbox tools;
    Chat chat = !body["messages"]     ? server::read_responses_chat(body, tools)
                : is_anthropics(body) ? server::read_anthropic_chat(body)
                                      : server::read_openai_chat(body);
    return server::with_chat_options(body, {.reasoning = thinks}, std::move(chat));
  });
}

std::string RequestBody::raw_text() const {
  const Field body(json_);
  for (const char* key : {"input", "system", "tools"}) {
    if (!body[key].json().empty() && !body[key].is_empty_string())
      fail(ErrorKind::invalid_argument, "\"{}\" needs the chat template, which --raw skips", key);
  }
  return reading_body([&] {
    std::string text;
    for (const Field& message : body["messages"].items()) text += message["content"].text();
    return text;
  });
}

OutputFormat RequestBody::output_format() const {
  return reading_body([&] { return server::read_output_format(Field(json_)); });
}

void RequestBody::adjust(Request& request, const Tokenizer& tokenizer,
                         const std::vector<std::string>& default_stop) const {
  reading_body([&] {
    const Field body(json_);
    const server::Settings settings{
        .sampling = request.sampling, .seed = request.seed, .max_tokens = request.max_tokens, .stop = default_stop};
    server::read_options(body, settings, tokenizer, request);
    const Field asked = body["logprobs"];
    const bool is_count = asked.json().is_number();  // as in /v1/completions
    if (asked.json() != true && !is_count) return;
    request.log_probs = true;
    request.top_logprobs = (is_count ? asked : body["top_logprobs"]).count().value_or(request.top_logprobs);
  });
}

std::unique_ptr<server::Wire> RequestBody::wire(std::string_view url, const Request& request,
                                                const Tokenizer& tokenizer, const std::string& model) const {
  return reading_body([&] {
    const Field body(json_);
    if (url == kResponsesUrl) {
      server::Toolbox tools;
      if (!body["messages"]) server::read_responses_chat(body, tools);
      return server::responses_wire(model, body, std::move(tools));
    }
    const auto response = std::make_shared<server::OpenAiResponse>(tokenizer, model, body, 1);
    const server::Call call{request};
    return url == kCompletionsUrl ? server::text_wire(response, call) : server::chat_wire(response, call);
  });
}

}  // namespace hunch::cli
