// Where a chat's images stand in its prompt. While the messages are adapted to the template, an image is a tag in
// their text. Tags and markers count only in trusted bytes, so a request's text can neither forge nor move an image.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/image_settings.h"
#include "text/jinja/text.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch::text {

// A member of an image's part: its index among the chat's ImageShapes.
inline constexpr char kImageNumberKey[] = "image_number";

// All that a prompt needs to know of an image.
struct ImageShape {
  std::string place;  // its name in errors
  int positions;      // that each of its tiles takes
  int columns = 0;    // of the grid that the first tiles form, row by row; the last tile is the whole picture
  int rows = 0;
};

// How a family writes an image, as its processor in transformers does.
struct ImageStyle {
  static ImageStyle of(ImageSettings::Family family, const Tokenizer& tokenizer);

  std::string_view marker;  // what its chat template writes for an image
  std::string_view before;  // the whole picture's positions
  std::string_view after;
  bool trims_text = false;  // its template trims the text on each side of an image
  Token stand_in = 0;       // at each position of a tile
};

jinja::Text image_tag(size_t image);

struct TextOrImage {
  jinja::Text text;  // for an image, its tag
  std::optional<size_t> image;
};

// No piece is empty.
std::vector<TextOrImage> split_at_images(const jinja::Text& text);
// Whether the text has a tag.
bool has_image(const jinja::Text& text);

struct TilePlace {
  size_t image;
  size_t tile;
};

// A prompt is a row of these: a text, and then the positions of a tile.
struct PromptPiece {
  jinja::Text text;
  std::optional<TilePlace> tile;  // absent in the last piece
};

// Replaces each tag in a rendered prompt by what its family writes. So it does with the markers, which stand for the
// other images of `order`, the messages' own. Throws unless each of those appears once.
std::vector<PromptPiece> place_images(const jinja::Text& prompt, std::vector<size_t> order,
                                      std::span<const ImageShape> shapes, const ImageStyle& style);

}  // namespace hunch::text
