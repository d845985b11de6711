#pragma once

#include <cstdint>
#include <span>

#include "backends/contract.h"

// The arithmetic of a Q4_0 KV cache, as docs/exactness.md describes it.
namespace hunch::scalar {

// An orthogonal map that spreads each channel of a head over the others, so that no outlier sets a block's scale.
void hadamard_rotate(std::span<float> head);
void hadamard_unrotate(std::span<float> head);

// For each of the contract's trial peaks, rounds the magnitudes times the peak to levels, and sums the levels' products
// with the magnitudes and with themselves.
void try_peaks(const float* magnitudes, int count, float* products, float* squares);

// Gives up to a block of values their indices into contract::kNibbleLevels, and returns the levels' scale. The last
// argument lets a back end supply a faster `try_peaks`.
float round_to_nibbles(std::span<const float> values, uint8_t* nibbles, decltype(&try_peaks) trials = try_peaks);

}  // namespace hunch::scalar
