#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/image_encoder.h"
#include "speculate/stand_ins.h"

namespace hunch {

// The tiles in one request's prompt: where they stand, what they mean to the caches and to the nodes of a pass, and
// their rows from when they are encoded until they are sent.
class PromptImages {
 public:
  using Digest = std::array<uint32_t, 8>;  // SHA-256

  struct Tile : PositionRange {
    std::shared_ptr<const ImageTile> pixels;
    Digest digest;  // of its size, its pixels and the encoder
    int columns;
    int shift_before;  // what the earlier tiles add to a rotary position
    int shift_after;   // the same with this one
  };

  PromptImages() = default;
  // The images have passed ImageQueue::check. `encoder` is a hash of the weights that will encode them.
  PromptImages(std::span<const PromptImage> images, const ImageLayout& layout, uint64_t encoder);

  bool empty() const { return tiles_.empty(); }
  StandIns stand_ins() const { return StandIns({tiles_.begin(), tiles_.end()}); }

  // What the caches know the context by: its tokens, but for negative numbers from the digest at a tile's positions.
  std::span<const Token> key(std::span<const Token> context) const { return empty() ? context : key_; }
  // Call it whenever the context has grown.
  void extend_key(std::span<const Token> context);
  // How many positions of a match of keys are sure to hold the same pictures. Too few of a tile's do not prove that.
  int proven(int length) const;
  // The greatest length, up to this one, at which a checkpoint can be taken and used.
  int checkpoint_within(int length) const;
  // The least proven length that has all the tiles.
  int end() const { return empty() ? 0 : key_end(tiles_.back()); }

  // The tile that a pass would divide if it ended at `length`, although its rows must share a pass; or null.
  const Tile* joint_tile_across(int length) const;
  int largest_joint_tile() const { return largest_joint_tile_; }
  Offsets offsets_at(int position) const;
  int ahead_of(int position) const;

  // The first tile without rows that has a position from `position` on, or null.
  const Tile* first_unencoded(int position) const;
  void hold_rows(const Tile& tile, std::shared_ptr<const Rows> rows) { rows_[tile.end] = std::move(rows); }
  // Gives up the rows of the tiles that lie within the first `length` positions.
  void release_rows(int length) { rows_.erase(rows_.begin(), rows_.upper_bound(length)); }
  int held_rows() const;
  // Empty for a position that holds a token. Otherwise its tile's rows must be held.
  std::span<const float> row_at(int position) const;

 private:
  // A key has 31 bits of the digest at each position, and so many make a collision infeasible. A tile that has fewer
  // positions marks those after it too.
  static constexpr int kProofPositions = 6;

  static int key_end(const Tile& tile) { return std::max(tile.end, tile.first + kProofPositions); }
  // The tiles that start at or before the position.
  std::span<const Tile> begun_by(int position) const;
  const Tile* tile_at(int position) const;

  std::vector<Tile> tiles_;
  bool has_grid_positions_ = false;
  int largest_joint_tile_ = 0;  // in positions; 0 unless the layout is joint
  std::vector<Token> key_;
  std::map<int, std::shared_ptr<const Rows>> rows_;  // by the tile's end
};

}  // namespace hunch
