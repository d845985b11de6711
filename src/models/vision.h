#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "base/image_settings.h"
#include "graph/backend.h"
#include "graph/image_encoder.h"
#include "models/keys.h"

namespace hunch {

// A vision transformer and its projector, from a file in the form of llama.cpp's mmproj. Patches are ordered cell by
// cell, so the patches that become one row of the prompt are neighbours, and merging them is only a change of shape.
class Vision {
 public:
  // The blocks that its graphs take.
  static constexpr const char* kPatches = "patches";             // [colour][y][x]
  static constexpr const char* kPlaces = "places";               // rows of the table of positions
  static constexpr const char* kPlaceWeights = "place weights";  // for each of those

  // Checks the keys and the tensors' shapes, and reads no matrix. The text model has rows of `text_width`.
  Vision(gguf::Reader file, int text_width);

  const gguf::Reader& file() const { return file_; }
  const ImageSettings& settings() const { return settings_; }
  const ImageLayout& layout() const { return layout_; }
  // Throws unless the tile has a size that the encoder takes.
  void check(const ImageTile& tile) const;
  // The memory that the largest tile takes while it is encoded, beside the weights.
  uint64_t working_bytes() const;

  // In order: from the blocks above to kHidden, each layer, and from a cell's rows side by side to the prompt's row.
  std::vector<Graph> graphs() const;
  // Its weights are read as the first tile passes. This object and the back end outlive the result.
  std::unique_ptr<ImageEncoder> load(Backend& backend) const;
  // The first graph's input, and a node for each patch.
  std::pair<Values, std::vector<Node>> patches_of(const ImageTile& tile) const;
  int patches_a_cell() const { return merge_ * merge_; }

 private:
  using Family = ImageSettings::Family;

  void read_sizes(Keys& keys);
  void refuse_unused_tensors(const std::vector<Graph>& graphs) const;
  void add_places(int x, int y, int columns, int rows, Values& input) const;
  int places_a_patch() const;
  Graph entry() const;
  Graph layer(int index) const;
  Graph projector() const;

  gguf::Reader file_;
  ImageSettings settings_;
  ImageLayout layout_;
  int layers_;
  int width_;
  int heads_;
  int patch_;       // pixels
  int merge_;       // patches along a cell's side
  int table_side_;  // of the grid of learned positions; for Gemma 4, the length of each axis's table
  float epsilon_;
  std::array<float, 3> mean_;
  std::array<float, 3> deviation_;
};

}  // namespace hunch
