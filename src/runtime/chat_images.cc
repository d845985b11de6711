#include "runtime/chat_images.h"

#include <openssl/evp.h>

#include <algorithm>
#include <map>

#include "base/media_parts.h"
#include "image/tiles.h"
#include "runtime/message_json.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

constexpr size_t kMaxChatImages = 128;
constexpr int64_t kMaxChatPixels = 2'000'000'000;  // so many photos of 12 megapixels, with room to spare
constexpr size_t kMaxImageUrlBytes = 128 << 20;    // as the server's body; the decoder has its own, lower limit

// Takes both alphabets, with any blanks and line ends, and with or without the padding.
std::optional<std::string> from_loose_base64(std::string_view text) {
  std::string digits;
  digits.reserve(text.size() + 3);
  for (const char byte : text.substr(0, text.find_last_not_of("= \t\r\n") + 1)) {
    if (byte == '=') return std::nullopt;
    if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n') continue;
    digits += byte == '-' ? '+' : byte == '_' ? '/' : byte;
  }
  const size_t size = digits.size() * 3 / 4;
  digits.append((4 - digits.size() % 4) % 4, 'A');  // zeros
  std::string bytes(digits.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(digits.data()), static_cast<int>(digits.size())) < 0) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

// Of a data URL or of bare Base64. The media type is often wrong, and the bytes tell it anyway.
std::string file_in_url(std::string_view url) {
  constexpr std::string_view kScheme = "data:";
  if (url.size() > kMaxImageUrlBytes)
    fail(ErrorKind::invalid_argument, "its data is longer than {} MiB", kMaxImageUrlBytes >> 20);
  url.remove_prefix(std::min(url.find_first_not_of(" \t\r\n"), url.size()));
  const bool is_data = std::ranges::equal(url.substr(0, kScheme.size()), kScheme, {},
                                          [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
  if (is_data) url.remove_prefix(url.find(',') + 1);
  std::optional<std::string> bytes = from_loose_base64(url);
  if (!bytes && is_data) fail(ErrorKind::invalid_argument, "its data is not Base64");
  if (!bytes) {
    fail(ErrorKind::invalid_argument,
         "hunch fetches no URL and reads no path, so send the image itself, as data:image/png;base64,...");
  }
  if (bytes->empty()) fail(ErrorKind::invalid_argument, "it has no data; send the image itself, in Base64");
  return std::move(*bytes);
}

template <class Read>
auto naming_image(const std::string& place, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail(ErrorKind::invalid_argument, "the image '{:.200}' cannot be used: {}", place, error.what());
  }
}

bool may_hold_images(std::string_view json) {
  return json.find("image") != std::string_view::npos || json.find("screenshot") != std::string_view::npos;
}

}  // namespace

ChatImages::ChatImages(const Chat& chat, const Model& model) : given_(chat), model_(model) {
  if (!may_hold_images(chat.messages_json)) return;
  auto messages = parse_json<OrderedJson>(chat.messages_json, "messages", kMessagesJsonRules);
  bool has_any = false;
  for_each_image(messages, "messages", false, [&](OrderedJson& part, const std::string& place, bool is_result) {
    has_any = true;
    if (!model.sees_images() && !is_result) {
      fail(ErrorKind::unsupported, "'{:.200}' is not text (image), and the model cannot see images: {}", place,
           model.why_no_images());
    }
    part.erase(text::kImageNumberKey);
    const OrderedJson* url = image_string_in(part);
    if (model.sees_images() && (url != nullptr || !is_result)) {
      add(url != nullptr ? std::string_view(url->get_ref<const std::string&>()) : "", place);
      part[text::kImageNumberKey] = shapes_.size() - 1;
    }
    for (const char* key : kImageDataKeys) part.erase(key);
    part.erase(kImagePlaceKey);
    part["type"] = "image";
  });
  if (!has_any) return;
  lightened_ = chat;
  lightened_->messages_json = json_text(messages);
  lightened_->messages_json.shrink_to_fit();
}

void ChatImages::add(std::string_view url, const std::string& place) {
  if (shapes_.size() == kMaxChatImages)
    fail(ErrorKind::invalid_argument, "a chat may have {} images, and '{:.200}' is one more", kMaxChatImages, place);
  const ImageSettings& settings = model_.parts().vision->settings();
  const image::TilePlan plan = naming_image(place, [&] {
    files_.push_back(file_in_url(url));
    return image::plan_of(files_.back(), settings);
  });
  if ((pixels_ += plan.pixels) > kMaxChatPixels) {
    fail(ErrorKind::invalid_argument, "a chat's images may have {} megapixels together, and '{:.200}' is past that",
         kMaxChatPixels / 1'000'000, place);
  }
  shapes_.push_back({place, plan.positions / plan.tiles, plan.columns, plan.rows});
}

std::vector<PromptImage> ChatImages::tiles_in(std::span<const std::pair<int, text::TilePlace>> places) const {
  std::map<std::string_view, image::Tiling> tilings;  // by file, since agents send the same screenshot again
  std::vector<PromptImage> images;
  for (const auto& [position, place] : places) {
    const std::string& file = files_[place.image];
    auto tiling = tilings.find(file);
    if (tiling == tilings.end()) {
      const auto decode = [&] { return image::tiles_of(file, model_.parts().vision->settings()); };
      tiling = tilings.emplace(file, naming_image(shapes_[place.image].place, decode)).first;
    }
    images.push_back({position, tiling->second.tiles.at(place.tile)});
  }
  return images;
}

}  // namespace hunch
