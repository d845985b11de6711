#include "engine/prompt_images.h"

#include <openssl/evp.h>

#include <algorithm>

#include "base/error.h"

namespace hunch {
namespace {

PromptImages::Digest digest_of(const ImageTile& tile, uint64_t encoder) {
  const std::array<uint64_t, 3> header = {encoder, static_cast<uint64_t>(tile.width),
                                          static_cast<uint64_t>(tile.height)};
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  PromptImages::Digest digest{};
  if (!state || EVP_DigestInit_ex(state.get(), EVP_sha256(), nullptr) != 1 ||
      EVP_DigestUpdate(state.get(), header.data(), sizeof(header)) != 1 ||
      EVP_DigestUpdate(state.get(), tile.rgb.data(), tile.rgb.size()) != 1 ||
      EVP_DigestFinal_ex(state.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) != 1)
    fail(ErrorKind::io, "OpenSSL cannot compute an image's SHA-256");
  return digest;
}

}  // namespace

PromptImages::PromptImages(std::span<const PromptImage> images, const ImageLayout& layout, uint64_t encoder)
    : has_grid_positions_(layout.has_grid_positions) {
  int shift = 0;
  for (const auto& [first, tile] : images) {
    const int size = layout.positions(*tile), before = shift;
    if (has_grid_positions_) shift += std::max(layout.columns(*tile), layout.rows(*tile)) - size;
    if (layout.is_joint) largest_joint_tile_ = std::max(largest_joint_tile_, size);
    tiles_.push_back({{first, first + size}, tile, digest_of(*tile, encoder), layout.columns(*tile), before, shift});
  }
}

std::span<const PromptImages::Tile> PromptImages::begun_by(int position) const {
  return {tiles_.begin(), std::ranges::upper_bound(tiles_, position, {}, &Tile::first)};
}

const PromptImages::Tile* PromptImages::tile_at(int position) const {
  const std::span<const Tile> begun = begun_by(position);
  return !begun.empty() && position < begun.back().end ? &begun.back() : nullptr;
}

// The stand-in token counts too, since Gemma 4's later layers read it.
void PromptImages::extend_key(std::span<const Token> context) {
  for (int position = static_cast<int>(key_.size()); !empty() && position < std::ssize(context); ++position) {
    auto key = static_cast<uint32_t>(context[position]);
    const std::span<const Tile> begun = begun_by(position);
    for (auto tile = begun.rbegin(); tile != begun.rend() && position < key_end(*tile); ++tile)
      key = (key ^ tile->digest[(position - tile->first) % tile->digest.size()]) | 1U << 31;
    key_.push_back(static_cast<Token>(key));
  }
}

int PromptImages::proven(int length) const {
  const std::span<const Tile> begun = begun_by(length - 1);
  for (auto tile = begun.rbegin(); tile != begun.rend() && length < tile->first + kProofPositions; ++tile)
    length = tile->first;
  return length;
}

int PromptImages::checkpoint_within(int length) const {
  while (true) {
    const Tile* divided = joint_tile_across(length);
    const int shorter = proven(divided != nullptr ? divided->first : length);
    if (shorter == length) return length;
    length = shorter;
  }
}

const PromptImages::Tile* PromptImages::joint_tile_across(int length) const {
  const Tile* tile = largest_joint_tile_ > 0 ? tile_at(length) : nullptr;
  return tile != nullptr && tile->first < length ? tile : nullptr;
}

// All of a tile's rows have the time of its first, and add their row or column to it for the other two axes. The text
// after it goes on from the greatest of those.
Offsets PromptImages::offsets_at(int position) const {
  const std::span<const Tile> begun = begun_by(position);
  if (!has_grid_positions_ || begun.empty()) return {};
  const Tile& tile = begun.back();
  if (position >= tile.end) return {tile.shift_after, tile.shift_after, tile.shift_after};
  const int index = position - tile.first, time = tile.shift_before - index;
  return {time, time + index / tile.columns, time + index % tile.columns};
}

int PromptImages::ahead_of(int position) const {
  const Tile* tile = joint_tile_across(position + 1);
  return tile != nullptr ? tile->end - 1 - position : 0;
}

const PromptImages::Tile* PromptImages::first_unencoded(int position) const {
  const auto tile = std::find_if(std::ranges::upper_bound(tiles_, position, {}, &Tile::end), tiles_.end(),
                                 [&](const Tile& each) { return !rows_.contains(each.end); });
  return tile != tiles_.end() ? &*tile : nullptr;
}

int PromptImages::held_rows() const {
  int count = 0;
  for (const auto& [end, rows] : rows_) count += rows->count();
  return count;
}

std::span<const float> PromptImages::row_at(int position) const {
  const Tile* tile = tile_at(position);
  return tile != nullptr ? rows_.at(tile->end)->row(position - tile->first) : std::span<const float>();
}

}  // namespace hunch
