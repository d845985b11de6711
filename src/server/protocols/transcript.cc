#include "server/protocols/transcript.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/media_parts.h"

namespace hunch::server {
namespace {

constexpr size_t kMaxNameBytes = 256;

std::optional<std::string_view> media_in(const Json& part) {
  return media_kind(type_of_part(part), part.contains("source") ? type_of_part(part["source"]) : "");
}

bool is_opaque(std::string_view key) {
  return key == "id" || key == "signature" || key == "fingerprint" || key == "cache_control" ||
         key.starts_with("encrypted_");
}

Json without_opaque_data(const Json& value) {
  if (const auto kind = media_in(value)) return fmt::format("[{} omitted]", *kind);
  if (!value.is_structured()) return value;
  Json kept = value.is_array() ? Json::array() : Json::object();
  for (const auto& member : value.items()) {
    if (value.is_array()) {
      kept.push_back(without_opaque_data(member.value()));
    } else if (!is_opaque(member.key()) && !member.value().is_null()) {
      kept[member.key()] = without_opaque_data(member.value());
    }
  }
  return kept;
}

// Its other members stay, for a template that reads them.
Json read_image(const Field& part) {
  const Json& given = part.json();
  const Json* url = image_string_in(given);
  Json image = image_part(url != nullptr ? *url : Json(), part.path());
  for (const auto& member : given.items()) {
    if (member.key() != "type" && std::ranges::count(kImageDataKeys, member.key()) == 0)
      image[member.key()] = member.value();
  }
  return image;
}

}  // namespace

Json image_part(Json url, std::string_view place) {
  Json part = {{"type", "image_url"}, {kImagePlaceKey, place}};
  part["image_url"]["url"] = std::move(url);
  return part;
}

// Within a JSON string a quote is escaped, so no text can pass for the start of an image.
size_t image_bytes_in(std::string_view messages_json) {
  constexpr std::string_view kStart = R"("image_url":{"url":")";
  size_t bytes = 0;
  for (size_t at = 0; (at = messages_json.find(kStart, at)) != std::string_view::npos;) {
    at += kStart.size();
    bytes += std::min(messages_json.find('"', at), messages_json.size()) - at;
  }
  return bytes;
}

void Transcript::add(const Json& message) { json_.append(json_.empty() ? "[" : ",").append(write_json(message)); }

void Transcript::add(std::string_view role, Json content) { add({{"role", role}, {"content", std::move(content)}}); }

void Transcript::add_result(const Field& call_id, Json content) {
  add({{"role", "tool"}, {"tool_call_id", call_id.string().value_or("")}, {"content", std::move(content)}});
}

std::string Transcript::take() && { return json_.empty() ? "[]" : std::move(json_ += ']'); }

Json read_parts(const Field& content, bool is_result) {
  if (!content.json().is_array()) {
    const bool is_scalar = content.json().is_number() || content.json().is_boolean();
    if (is_scalar && !is_result) content.refuse("must be a string, a list of parts or null");
    return content.json();
  }
  Json parts = Json::array();
  for (const Field& part : content.items()) parts.push_back(read_part(part, is_result));
  return parts;
}

Json read_part(const Field& part, bool is_result) {
  const std::string type = type_of_part(part.json());
  if (type.empty()) return part.json();
  if (const auto kind = media_in(part.json())) {
    if (kind == "image") return read_image(part);
    if (!is_result) part.refuse(fmt::format(kMediaComplaint, *kind));
    return {{"type", type}};
  }
  if (type == "text" || type == "input_text" || type == "output_text") part["text"].required();
  if (type == "tool_use") part["name"].required();
  Json copy = part.json();
  if (type == "tool_result") copy["content"] = read_parts(part["content"], true);
  if (type == "document" && part["source"]["content"])
    copy["source"]["content"] = read_parts(part["source"]["content"], is_result);
  return copy;
}

std::string hosted_record(const Field& item) {
  const std::string type = item["type"].text();
  Json record = without_opaque_data(item.json());
  record.erase("type");
  if (type == "image_generation_call") record["result"] = "[image omitted]";
  return fmt::format("[{}] {}", type, write_json(record));
}

Json past_call(const std::string& id, const std::string& name, Json arguments) {
  return {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", std::move(arguments)}}}};
}

void add_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

std::string read_tool_name(const Field& name) {
  std::string text = name.text();
  if (text.empty() || text.size() > kMaxNameBytes)
    name.refuse(fmt::format("must have from 1 to {} bytes", kMaxNameBytes));
  return text;
}

Json function_tool(const std::string& name, const std::string& description, const Field& parameters,
                   std::optional<bool> is_strict) {
  if (parameters && !parameters.json().is_object()) parameters.refuse("must be an object");
  Json function = {{"name", name}};
  if (!description.empty()) function["description"] = description;
  if (parameters) function["parameters"] = parameters.json();
  if (is_strict) function["strict"] = *is_strict;
  return {{"type", "function"}, {"function", std::move(function)}};
}

}  // namespace hunch::server
