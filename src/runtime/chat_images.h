#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json_reader.h"
#include "hunch/chat.h"
#include "text/chat/chat_template.h"

namespace hunch {

// For Chat::messages_json; they are the server's.
inline constexpr JsonRules kMessagesJsonRules{
    .max_depth = 96, .max_values = 4'000'000, .max_key_comparisons = 50'000'000, .repairs_surrogates = true};

// The images of a chat, taken out of its messages. Errors name an image by its place, and never quote it.
class ChatImages {
 public:
  // Reads only the images' headers. Throws past a limit, for a URL or a path, and if the model does not see, except
  // for an image in a tool's result, which then becomes a note. Both arguments outlive this object.
  ChatImages(const Chat& chat, const Model& model);

  // The same chat, in which an image's part has its number in place of its data.
  const Chat& chat() const { return lightened_ ? *lightened_ : given_; }
  std::span<const text::ImageShape> shapes() const { return shapes_; }

  // Decodes the images that a prompt has.
  std::vector<PromptImage> tiles_in(std::span<const std::pair<int, text::TilePlace>> places) const;

 private:
  void add(std::string_view url, const std::string& place);

  const Chat& given_;
  const Model& model_;
  std::optional<Chat> lightened_;
  std::vector<text::ImageShape> shapes_;
  std::vector<std::string> files_;  // as PNG, JPEG or the like
  int64_t pixels_ = 0;
};

}  // namespace hunch
