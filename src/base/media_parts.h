#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace hunch {

// What a part of a message holds, such as "image", if that is not text. `type` is the part's, under any API's name.
// `source_type` is that of its `source`, which Anthropic's documents have.
inline std::optional<std::string_view> media_kind(std::string_view type, std::string_view source_type) {
  static constexpr std::pair<std::string_view, std::string_view> kKinds[] = {
      {"image", "image"},        {"image_url", "image"},    {"input_image", "image"},
      {"image_file", "image"},   {"image_embeds", "image"}, {"computer_screenshot", "image"},
      {"audio", "audio"},        {"audio_url", "audio"},    {"input_audio", "audio"},
      {"output_audio", "audio"}, {"video", "video"},        {"video_url", "video"},
      {"input_video", "video"},  {"file", "file"},          {"input_file", "file"},
      {"file_url", "file"},      {"document_url", "file"},  {"container_upload", "file"},
  };
  if (type == "document" && source_type != "text" && source_type != "content") return "document";
  for (const auto& [name, kind] : kKinds) {
    if (type == name) return kind;
  }
  return std::nullopt;
}

// Follows the place of such a part in an error, with its kind.
inline constexpr std::string_view kMediaComplaint = "is not text ({}), and the model cannot see audio, video or files";

// A member of an image's part, with the name that errors give it: its place in a request, or its file.
inline constexpr char kImagePlaceKey[] = "place";
// The members that may hold its data, in the shapes of OpenAI, Anthropic, MCP and transformers.
inline constexpr const char* kImageDataKeys[] = {"image_url", "source", "data", "url", "image", "path"};

// The rest works on nlohmann's values, const or not.

template <class Json>
std::string type_of_part(const Json& part) {
  const auto type = part.find("type");
  return type != part.end() && type->is_string() ? type->template get<std::string>() : "";
}

// The string that holds a part's image, or null.
template <class Json>
Json* image_string_in(Json& part) {
  for (const char* key : kImageDataKeys) {
    const auto member = part.find(key);
    if (member == part.end()) continue;
    if (member->is_string()) return &*member;
    if (Json* inner = image_string_in(*member)) return inner;
  }
  return nullptr;
}

// Calls `visit(part, place, is_result)` for each image in a list of messages, or of parts, whose own place is given.
template <class Json, class Visit>
void for_each_image(Json& list, const std::string& place, bool is_result, const Visit& visit) {
  if (!list.is_array()) return;
  for (size_t i = 0; i < list.size(); ++i) {
    Json& item = list[i];
    const std::string type = type_of_part(item), own = place + '[' + std::to_string(i) + ']';
    if (media_kind(type, "") == "image") {
      const auto named = item.find(kImagePlaceKey);
      visit(item, named != item.end() && named->is_string() ? named->template get<std::string>() : own, is_result);
      continue;
    }
    const bool holds_result = is_result || type == "tool_result" ||
                              (item.contains("role") && (item["role"] == "tool" || item["role"] == "function"));
    if (item.contains("content")) for_each_image(item["content"], own + ".content", holds_result, visit);
    if (type == "document" && item.contains("source") && item["source"].contains("content"))
      for_each_image(item["source"]["content"], own + ".source.content", holds_result, visit);
  }
}

}  // namespace hunch
