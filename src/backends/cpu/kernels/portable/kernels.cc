// Plain C++, for a CPU that has none of the other instruction sets.

#include "backends/cpu/kernels/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backends/cpu/kernels/float_kernels.h"
#include "backends/cpu/kernels/panel_reader.h"
#include "backends/scalar_math.h"
#include "base/half.h"

namespace hunch::cpu::portable {
namespace {

constexpr int kPanelRows = 16;

struct Vector {
  static constexpr int kAccumulators = 1;
  std::array<float, contract::kLanes> lanes;

  template <class LaneValue>
  static Vector of(LaneValue lane) {
    Vector result;
    for (int i = 0; i < contract::kLanes; ++i) result.lanes[i] = lane(i);
    return result;
  }

  static Vector all(float value) {
    return of([=](int) { return value; });
  }
  static Vector load(const float* from) {
    return of([=](int i) { return from[i]; });
  }
  static Vector load_f16(const uint16_t* from) {
    return of([=](int i) { return f16_to_float(from[i]); });
  }
  static Vector load_bf16(const uint16_t* from) {
    return of([=](int i) { return bf16_to_float(from[i]); });
  }
  void store(float* to) const { std::copy(lanes.begin(), lanes.end(), to); }
  void store_f16(uint16_t* to) const { std::transform(lanes.begin(), lanes.end(), to, float_to_f16); }
  float largest() const { return *std::max_element(lanes.begin(), lanes.end()); }
  float operator[](int i) const { return lanes[i]; }
};

Vector operator+(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return a[i] + b[i]; });
}
Vector operator-(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return a[i] - b[i]; });
}
Vector operator*(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return a[i] * b[i]; });
}
Vector operator/(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return a[i] / b[i]; });
}
Vector max(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return std::max(a[i], b[i]); });
}

[[gnu::noinline]] Vector fma(const Vector& a, const Vector& b, const Vector& c) {
  return Vector::of([&](int i) { return std::fma(a[i], b[i], c[i]); });
}

Vector if_less(const Vector& a, const Vector& b, const Vector& then, const Vector& otherwise) {
  return Vector::of([&](int i) { return a[i] < b[i] ? then[i] : otherwise[i]; });
}

Vector power_of_two(const Vector& rounded) {
  return Vector::of([&](int i) { return std::bit_cast<float>((std::bit_cast<uint32_t>(rounded[i]) + 127) << 23); });
}

template <int kBits>
void quantize(const float* row, int blocks, std::byte* out, size_t stride) {
  for (int index = 0; index < blocks; ++index, row += contract::kBlock, out += stride) {
    const auto [scale, values] = scalar::quantize(row, kBits == 8);
    auto* block = reinterpret_cast<InputBlock*>(out);
    std::copy(values.begin(), values.end(), block->values);
    block->scale = scale;
    block->correction = -(1 << (kBits - 1)) * std::accumulate(values.begin(), values.end(), 0);
  }
}

template <int kBits>
void tile_of_one(const Tile& tile) {
  PanelReader<kBits, kPanelRows, Vector> panel(tile);
  const auto* input = reinterpret_cast<const InputBlock*>(tile.inputs);
  Vector out = Vector::all(0);
  for (int block = 0; block < tile.blocks; ++block, ++input, panel.next_block()) {
    const Vector scales = Vector::load_f16(panel.scales());
    std::array<int, kPanelRows> sums{};
    for (int group = 0; group < kBits; ++group) {
      const auto* weights = reinterpret_cast<const uint8_t*>(panel.group(group));
      const int8_t* values = input->values + group * kGroupBytes;
      for (int& sum : sums) {
        HUNCH_UNROLL
        for (int i = 0; i < kGroupBytes; ++i) {
          sum +=
              kBits == 8 ? weights[i] * values[i] : (weights[i] & 15) * values[i] + (weights[i] >> 4) * values[i + 16];
        }
        weights += kGroupBytes;
      }
    }
    const Vector products = Vector::of([&](int row) { return static_cast<float>(sums[row] + input->correction); });
    out = fma(products, scales * Vector::all(input->scale), out);
  }
  out.store(tile.out);
}

template <int kBits>
constexpr QuantizedKernels kQuantized{1, sizeof(InputBlock), quantize<kBits>, {tile_of_one<kBits>}};

}  // namespace

const Kernels& kernels() {
  static constexpr Kernels kKernels = FloatKernels<Vector>::with(kPanelRows, kQuantized<8>, kQuantized<4>);
  return kKernels;
}

}  // namespace hunch::cpu::portable
