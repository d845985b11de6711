#include "text/chat/images.h"

#include <algorithm>
#include <charconv>

#include "text/jinja/strings.h"

namespace hunch::text {
namespace {

using jinja::Text;

constexpr std::string_view kImageTagStart = "hunch-image-5c1e";
constexpr size_t kImageTagDigits = 8;
constexpr std::string_view kBetweenTiles = "<fake_token_around_image>";

// Of the next `word` that no request has written, or npos.
size_t find_trusted(const Text& text, std::string_view word, size_t from) {
  for (; (from = jinja::find(text.view(), word, from)) != std::string_view::npos; from += word.size()) {
    if (text.origin(from, word.size()) == jinja::Origin::trusted) break;
  }
  return from;
}

Token token_or_padding(std::string_view spelling, const Tokenizer& tokenizer) {
  const std::vector<Token> tokens = tokenizer.encode(spelling, {.add_special = false});
  if (tokens.size() == 1 && tokenizer.text(tokens[0]) == spelling) return tokens[0];
  return tokenizer.token_for(Role::padding).value_or(0);
}

void write_image(size_t image, const ImageShape& shape, const ImageStyle& style, std::vector<PromptPiece>& pieces) {
  size_t tile = 0;
  const auto write_tile = [&](std::string_view before) {
    pieces.back().text.append(before);
    pieces.back().tile = {image, tile++};
    pieces.emplace_back();
  };
  for (int row = 1; row <= shape.rows; ++row) {
    for (int column = 1; column <= shape.columns; ++column)
      write_tile(fmt::format("{}<row_{}_col_{}>", kBetweenTiles, row, column));
    pieces.back().text.append(row < shape.rows ? "\n" : "\n\n");
  }
  write_tile(style.before);
  pieces.back().text.append(style.after);
}

}  // namespace

// Gemma's stand-in is its padding: Gemma 3's GGUF files lack the image token, and Gemma 4 embeds padding for each
// layer.
ImageStyle ImageStyle::of(ImageSettings::Family family, const Tokenizer& tokenizer) {
  using enum ImageSettings::Family;
  if (family == smolvlm) {
    return {"<image>", "<fake_token_around_image><global-img>", kBetweenTiles, false,
            token_or_padding("<image>", tokenizer)};
  }
  if (family == qwen35) {
    return {"<|vision_start|><|image_pad|><|vision_end|>", "<|vision_start|>", "<|vision_end|>", false,
            token_or_padding("<|image_pad|>", tokenizer)};
  }
  const Token padding = token_or_padding("<pad>", tokenizer);
  if (family == gemma3) return {"<start_of_image>", "\n\n<start_of_image>", "<end_of_image>\n\n", true, padding};
  return {"<|image|>", "<|image>", "<image|>", true, padding};
}

Text image_tag(size_t image) { return Text(fmt::format("{}{:0{}}", kImageTagStart, image, kImageTagDigits)); }

bool has_image(const Text& text) { return find_trusted(text, kImageTagStart, 0) != std::string_view::npos; }

std::vector<TextOrImage> split_at_images(const Text& text) {
  std::vector<TextOrImage> pieces;
  size_t done = 0;
  for (size_t at = 0; (at = find_trusted(text, kImageTagStart, done)) != std::string_view::npos;) {
    if (at > done) pieces.push_back({text.substr(done, at - done)});
    const std::string_view digits = text.view().substr(at + kImageTagStart.size(), kImageTagDigits);
    size_t image = SIZE_MAX;  // if a template has cut the tag
    std::from_chars(digits.data(), digits.data() + digits.size(), image);
    done = at + kImageTagStart.size() + digits.size();
    pieces.push_back({text.substr(at, done - at), image});
  }
  if (done < text.size()) pieces.push_back({text.substr(done)});
  return pieces;
}

std::vector<PromptPiece> place_images(const Text& prompt, std::vector<size_t> order, std::span<const ImageShape> shapes,
                                      const ImageStyle& style) {
  const auto refuse = [] { jinja::reject("the chat template writes an image that the messages do not have there"); };
  if (std::ranges::any_of(order, [&](size_t image) { return image >= shapes.size(); })) refuse();
  const std::vector<TextOrImage> written = split_at_images(prompt);
  for (const TextOrImage& piece : written) {
    if (piece.image && std::erase(order, *piece.image) != 1) refuse();
  }

  std::vector<PromptPiece> pieces(1);
  auto next = order.begin();
  for (const auto& [text, image] : written) {
    if (image) {
      write_image(*image, shapes[*image], style, pieces);
      continue;
    }
    size_t done = 0;
    for (size_t at = 0; (at = find_trusted(text, style.marker, done)) != std::string_view::npos; ++next) {
      if (next == order.end()) refuse();
      pieces.back().text.append(text, done, at - done);
      write_image(*next, shapes[*next], style, pieces);
      done = at + style.marker.size();
    }
    pieces.back().text.append(text, done);
  }
  if (next != order.end())
    jinja::reject("the chat template leaves out {} of the images, so the model would not see all", order.end() - next);
  return pieces;
}

}  // namespace hunch::text
