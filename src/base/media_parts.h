#pragma once

#include <optional>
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
inline constexpr std::string_view kMediaComplaint = "is not text ({}), and the model cannot see images, audio or files";

}  // namespace hunch
