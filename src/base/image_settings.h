#pragma once

namespace hunch {

// What a model's image processor does before the encoder: from a picture to tiles, and to markers in the prompt.
struct ImageSettings {
  enum class Family { smolvlm, gemma3, gemma4, qwen35 };

  Family family;
  int cell;      // a tile's sides are multiples of this, and each such square becomes one position of the prompt
  int side = 0;  // of every tile, for SmolVLM and Gemma 3
  int longest_edge = 0;  // SmolVLM scales a picture to this, and then cuts it into tiles
  // Bounds on the cells of a tile, for the families that keep a picture's proportions.
  int min_cells = 1;
  int max_cells = 0;
};

}  // namespace hunch
