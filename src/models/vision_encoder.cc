// From a tile's pixels to patches, and those through a vision model's stages.

#include <algorithm>

#include "graph/language_model.h"
#include "models/vision.h"

namespace hunch {
namespace {

// Each reads its weights at its first use, so that loading too lets other work go on between layers.
class LazyStages {
 public:
  LazyStages(std::vector<Graph> graphs, Backend& backend)
      : graphs_(std::move(graphs)), backend_(backend), stages_(graphs_.size()) {}

  size_t size() const { return stages_.size(); }
  Stage& at(size_t index) {
    if (!stages_.at(index)) stages_[index] = backend_.compile(graphs_[index]);
    return *stages_[index];
  }

 private:
  std::vector<Graph> graphs_;
  Backend& backend_;
  std::vector<std::unique_ptr<Stage>> stages_;
};

class StagedEncoding final : public ImageEncoding {
 public:
  StagedEncoding(LazyStages& stages, const Vision& vision, const ImageTile& tile)
      : stages_(stages), patches_a_cell_(vision.patches_a_cell()) {
    std::tie(values_, nodes_) = vision.patches_of(tile);
  }

  std::optional<Rows> advance() override {
    Stage& stage = stages_.at(next_++);
    if (next_ == stages_.size()) {
      values_.blocks[kHidden].width *= patches_a_cell_;
      return std::move(stage.extend({}, std::move(values_)).get().blocks[kHidden]);
    }
    const Segment segment{.sequence = 0, .nodes = nodes_, .certain = static_cast<int>(nodes_.size())};
    values_ = stage.extend({&segment, 1}, std::move(values_)).get();
    stage.release(segment.sequence);
    return std::nullopt;
  }

 private:
  LazyStages& stages_;
  int patches_a_cell_;
  Values values_;
  std::vector<Node> nodes_;
  size_t next_ = 0;
};

class StagedEncoder final : public ImageEncoder {
 public:
  StagedEncoder(const Vision& vision, Backend& backend) : vision_(vision), stages_(vision.graphs(), backend) {}

  std::unique_ptr<ImageEncoding> start(const ImageTile& tile) override {
    return std::make_unique<StagedEncoding>(stages_, vision_, tile);
  }

 private:
  const Vision& vision_;
  LazyStages stages_;
};

}  // namespace

std::unique_ptr<ImageEncoder> Vision::load(Backend& backend) const {
  return std::make_unique<StagedEncoder>(*this, backend);
}

// The learned position of a patch is a weighted sum of rows of the table.
void Vision::add_places(int x, int y, int columns, int rows, Values& input) const {
  const auto add = [&](int place, double weight) {
    input.blocks[kPlaces].data.push_back(static_cast<float>(place));
    input.blocks[kPlaceWeights].data.push_back(static_cast<float>(weight));
  };
  if (settings_.family == Family::gemma4) {
    add(x, 1);
    add(table_side_ + y, 1);
  } else if (settings_.family == Family::qwen35) {
    // Bilinear, with the picture's corners on the table's.
    const int last = table_side_ - 1;
    const double across = x * static_cast<double>(last) / std::max(columns - 1, 1);
    const double down = y * static_cast<double>(last) / std::max(rows - 1, 1);
    const int left = static_cast<int>(across), top = static_cast<int>(down);
    for (const int dy : {0, 1}) {
      for (const int dx : {0, 1}) {
        add(std::min(top + dy, last) * table_side_ + std::min(left + dx, last),
            (dy == 1 ? down - top : 1 - (down - top)) * (dx == 1 ? across - left : 1 - (across - left)));
      }
    }
  } else {
    add(y * table_side_ + x, 1);
  }
}

std::pair<Values, std::vector<Node>> Vision::patches_of(const ImageTile& tile) const {
  std::array<std::array<float, 256>, 3> levels{};
  for (int colour = 0; colour < 3; ++colour) {
    for (int byte = 0; byte < 256; ++byte) {
      const float level = (static_cast<float>(byte) / 255 - mean_[colour]) / deviation_[colour];
      levels[colour][byte] = settings_.family == Family::gemma4 ? 2 * level - 1 : level;
    }
  }
  Values input;
  input.blocks[kPlaces].width = input.blocks[kPlaceWeights].width = places_a_patch();
  Rows& patches = input.blocks[kPatches] = {3 * patch_ * patch_, std::vector<float>(tile.rgb.size())};
  float* out = patches.data.data();
  std::vector<Node> nodes;
  const int cells = layout_.columns(tile);
  for (int index = 0; index < patches.count(); ++index) {
    const int cell = index / patches_a_cell(), within = index % patches_a_cell();
    const int x = cell % cells * merge_ + within % merge_, y = cell / cells * merge_ + within / merge_;
    nodes.push_back({.id = index,
                     .parent = index == 0 ? kTip : index - 1,
                     .wants_output = true,
                     .offsets = {.row = y - index, .column = x - index}});
    add_places(x, y, tile.width / patch_, tile.height / patch_, input);
    for (int colour = 0; colour < 3; ++colour) {
      for (size_t line = 0; line < patch_; ++line) {
        const uint8_t* pixel = &tile.rgb[3 * ((y * patch_ + line) * tile.width + x * patch_) + colour];
        for (int i = 0; i < patch_; ++i) *out++ = levels[colour][pixel[3 * i]];
      }
    }
  }
  return {std::move(input), std::move(nodes)};
}

}  // namespace hunch
