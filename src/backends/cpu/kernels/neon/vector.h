#pragma once

#include <arm_neon.h>

#include <cstdint>

#include "backends/cpu/kernels/unroll.h"

namespace hunch::cpu::neon {

HUNCH_INLINE float32x4_t widen_halves(const void* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(static_cast<const uint16_t*>(from))));
}

// The 16 logical lanes in four registers; the counterpart of avx2::Vector.
struct Vector {
  static constexpr int kAccumulators = 4;
  float32x4_t quarters[4];

  template <class Quarter>
  static HUNCH_INLINE Vector of(Quarter quarter) {
    return {{quarter(0), quarter(1), quarter(2), quarter(3)}};
  }
  HUNCH_INLINE float32x4_t operator[](int i) const { return quarters[i]; }

  static HUNCH_INLINE Vector all(float value) {
    return of([=](int) { return vdupq_n_f32(value); });
  }
  static HUNCH_INLINE Vector load(const float* from) {
    return of([=](int i) { return vld1q_f32(from + 4 * i); });
  }
  static HUNCH_INLINE Vector load_f16(const uint16_t* from) {
    return of([=](int i) { return widen_halves(from + 4 * i); });
  }
  static HUNCH_INLINE Vector load_bf16(const uint16_t* from) {
    return of([=](int i) { return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from + 4 * i), 16)); });
  }
  HUNCH_INLINE void store(float* to) const {
    HUNCH_UNROLL
    for (int i = 0; i < 4; ++i) vst1q_f32(to + 4 * i, quarters[i]);
  }
  HUNCH_INLINE void store_f16(uint16_t* to) const {
    HUNCH_UNROLL
    for (int i = 0; i < 4; ++i) vst1_u16(to + 4 * i, vreinterpret_u16_f16(vcvt_f16_f32(quarters[i])));
  }
  HUNCH_INLINE void store_i16(int16_t* to) const {
    HUNCH_UNROLL
    for (int i = 0; i < 4; ++i) vst1_s16(to + 4 * i, vqmovn_s32(vcvtnq_s32_f32(quarters[i])));
  }
  HUNCH_INLINE float largest() const {
    return vmaxvq_f32(vmaxq_f32(vmaxq_f32(quarters[0], quarters[1]), vmaxq_f32(quarters[2], quarters[3])));
  }
};

HUNCH_INLINE Vector operator+(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return a[i] + b[i]; });
}
HUNCH_INLINE Vector operator-(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return a[i] - b[i]; });
}
HUNCH_INLINE Vector operator*(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return a[i] * b[i]; });
}
HUNCH_INLINE Vector operator/(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return a[i] / b[i]; });
}
HUNCH_INLINE Vector max(const Vector& a, const Vector& b) {
  return Vector::of([&](int i) { return vmaxq_f32(a[i], b[i]); });
}
HUNCH_INLINE Vector fma(const Vector& a, const Vector& b, const Vector& c) {
  return Vector::of([&](int i) { return vfmaq_f32(c[i], a[i], b[i]); });
}
HUNCH_INLINE Vector if_less(const Vector& a, const Vector& b, const Vector& then, const Vector& otherwise) {
  return Vector::of([&](int i) { return vbslq_f32(vcltq_f32(a[i], b[i]), then[i], otherwise[i]); });
}
HUNCH_INLINE Vector power_of_two(const Vector& rounded) {
  return Vector::of([&](int i) { return vreinterpretq_f32_u32((vreinterpretq_u32_f32(rounded[i]) + 127) << 23); });
}

}  // namespace hunch::cpu::neon
