// Plain C++, for a CPU that has none of the other instruction sets.

#include "backends/cpu/kernels/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backends/cpu/kernels/float_kernels.h"
#include "backends/cpu/kernels/quantized_tile.h"
#include "backends/scalar_math.h"
#include "base/half.h"

namespace hunch::cpu::portable {
namespace {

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
  void store_i16(int16_t* to) const { std::transform(lanes.begin(), lanes.end(), to, scalar::round_to_short); }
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

void quantize(const InputFormat& format, const float* row, int blocks, std::byte* out, size_t stride) {
  for (int index = 0; index < blocks; ++index, row += contract::kBlock, out += stride) {
    const auto [scale, values] = scalar::quantize(row, format.limits_pairs);
    auto* block = reinterpret_cast<InputBlock*>(out);
    std::copy(values.begin(), values.end(), block->values);
    block->scale = scale;
    for (int run = 0; run * format.run < contract::kBlock; ++run) {
      const int sum = std::accumulate(values.begin() + run * format.run, values.begin() + (run + 1) * format.run, 0);
      block->runs[run] = {-format.offset * sum, scale * static_cast<float>(sum)};
    }
  }
}

struct Machine {
  using Words = uint32_t __attribute__((vector_size(16)));
  using Ints = int32_t __attribute__((vector_size(16)));
  using Floats = float __attribute__((vector_size(16)));
  using Shorts = int16_t __attribute__((vector_size(16)));
  using Bytes = uint8_t __attribute__((vector_size(16)));
  static constexpr int kStrips = 4;
  static constexpr int kTokens = 1;
  static constexpr bool kIsSigned = false;

  static consteval InputFormat adapt(InputFormat format, const gguf::Coding& /*coding*/) { return format; }

  template <class Lanes, class LaneValue>
  static Lanes of(LaneValue lane) {
    Lanes result{};
    for (int i = 0; i < sizeof result / sizeof result[0]; ++i) result[i] = lane(i);
    return result;
  }
  [[gnu::noinline]] static Floats load_f16(const std::byte* from) {
    return of<Floats>([=](int i) { return f16_to_float(reinterpret_cast<const uint16_t*>(from)[i]); });
  }
  static Ints load_i8(const std::byte* from) {
    return of<Ints>([=](int i) { return (std::to_integer<int>(from[i]) ^ 128) - 128; });
  }
  [[gnu::noinline]] static Floats fma(Floats a, Floats b, Floats c) {
    return of<Floats>([&](int i) { return std::fma(a[i], b[i], c[i]); });
  }
  [[gnu::noinline]] static Words look_up(const uint8_t* table, Words codes) {
    return std::bit_cast<Words>(of<Bytes>([&](int i) { return table[std::bit_cast<Bytes>(codes)[i]]; }));
  }

  template <class Index>
  [[gnu::noinline]] static Words gather(const uint32_t* table, const Index* indices) {
    return gather_by_lanes<Machine>(table, indices);
  }
  static Ints broadcast(const void* four_bytes) {
    int32_t word = 0;
    std::memcpy(&word, four_bytes, sizeof word);
    return Ints{} + word;
  }
  [[gnu::noinline]] static Ints load_pairs(const int8_t* from) {
    return std::bit_cast<Ints>(of<Shorts>([=](int i) { return static_cast<int16_t>(from[i]); }));
  }
  [[gnu::noinline]] static Ints dot_pairs(Ints sum, Ints pairs, Ints factors) {
    const auto a = std::bit_cast<Shorts>(pairs), b = std::bit_cast<Shorts>(factors);
    return sum + of<Ints>([&](int i) { return a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1]; });
  }

  [[gnu::noinline]] static Ints dot(Ints sum, Words weights, const int8_t* values) {
    for (int i = 0; i < kGroupBytes; ++i) sum += std::bit_cast<Ints>(weights >> 8 * i & 255) * values[i];
    return sum;
  }

  template <class Block>
  static void sum_run(const Block& block, const std::byte* inputs, int run, Ints (&sums)[1][kStrips]) {
    const InputBlock& input = Block::input(inputs, 0);
    for (int strip = 0; strip < kStrips; ++strip) {
      sums[0][strip] = Ints{} + input.runs[run].start;
      for (int step = run * Block::kRunSteps; step < (run + 1) * Block::kRunSteps; ++step)
        sums[0][strip] = dot(sums[0][strip], block.weights(step, strip), input.values + kGroupBytes * step);
    }
  }
};

}  // namespace

const Kernels& kernels() {
  static constexpr Kernels kKernels = FloatKernels<Vector>::with(quantized_kernels_of<Machine>(quantize));
  return kKernels;
}

}  // namespace hunch::cpu::portable
