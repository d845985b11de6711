#pragma once

// The constants of the numerical contract (docs/exactness.md). Changing one changes the output. The vector kernels
// include this file, so it holds no code.
namespace hunch::contract {

// Raise it with any change to the bits that a layer gives. Machines run a model together only if theirs agree.
inline constexpr int kVersion = 2;
// Raise this to the same number, unless only a quantised cache's bits change. It tells which saved F16 prefixes are
// still right.
inline constexpr int kVersionWithF16Cache = 1;

// A sum over a row sends element j to lane j mod 16, and then folds lane i + 8, i + 4, i + 2 and i + 1 into lane i.
inline constexpr int kLanes = 16;

// Attention normalises each run of this many absolute positions by itself, and merges the runs in ascending order.
inline constexpr int kKeyChunk = 256;

// Adding this rounds a float of magnitude below 2^22 to an integer, ties to even, which then sits in the low bits.
inline constexpr float kRounder = 0x1.8p23f;

// exp(x) = 2^n * p(r), where n = round(x / ln 2), r = x - n ln 2, and p is the Taylor polynomial of degree 7.
inline constexpr float kExpLow = -87;  // below this the result is 0, so it is never subnormal
inline constexpr float kExpHigh = 88;  // larger arguments count as this, so the result is finite
inline constexpr float kLog2E = 0x1.715476p0f;
inline constexpr float kLn2High = 0x1.62e4p-1f;
inline constexpr float kLn2Low = 0x1.7f7d1cp-20f;
inline constexpr float kExpTerms[] = {1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};

// GELU's tanh approximation is x sigmoid(x (linear + cubic x^2)).
inline constexpr float kGeluLinear = 1.5957691f;
inline constexpr float kGeluCubic = 0.071354816f;
// GELU itself is max(x, 0) - |x| Q(|x|), where Q is the normal distribution's tail. Within 8e-8, that is t times a
// polynomial in t times exp(-x^2 / 2), with t = 1 / (1 + slope |x|) (Abramowitz and Stegun, 7.1.26).
inline constexpr float kTailSlope = 0.2316419f;
inline constexpr float kTailTerms[] = {0.5307027145f, -0.7265760135f, 0.7107068705f, -0.142248368f, 0.127414796f};
inline constexpr float kClampedSlope = 1.702f;
inline constexpr float kClampedLimit = 7;

// Activations are quantised in blocks of 32. A block whose largest magnitude is not above this counts as zeros.
inline constexpr int kBlock = 32;
inline constexpr float kTinyActivation = 1e-30f;

// A graph that refines does so for the first row of a text, and for all rows of a text of at most this many. With
// all-MiniLM-L6-v2 at Q8_0, that lifts the least cosine with the float model from 0.9971 to 0.9993.
inline constexpr int kShortText = 8;

// The largest magnitudes of the levels in a Q8_0 cache, and of the queries and softmax weights that multiply them.
inline constexpr float kMaxCacheLevel = 127;
inline constexpr float kMaxShort = 32767;

// The levels that the nibbles of a Q4_0 cache stand for. They are denser near zero, as rotated channels are.
inline constexpr signed char kNibbleLevels[] = {6,  19,  33,  47,  63,  81,  102,  127,
                                                -6, -19, -33, -47, -63, -81, -102, -127};
inline constexpr float kNibbleBounds[] = {12.5f, 26, 40, 55, 72, 91.5f, 114.5f};  // halfway between them
// A block is rounded with its largest magnitude at each of these, and keeps the closest result.
inline constexpr float kTrialPeaks[kLanes] = {96,  100, 104, 108, 112, 116, 120, 124,
                                              128, 132, 136, 140, 144, 148, 152, 156};
// Before a Hadamard transform, channel i changes its sign if bit i mod 64 of this is set. The bits are arbitrary.
inline constexpr unsigned long long kHadamardSigns = 0x9e3779b97f4a7c15;

// Against weights that pass 127 as unsigned numbers (Q8_0, IQ4), two neighbouring activations whose sum passes the
// limit in magnitude are rounded to even values. AVX2 multiplies them, halved, without overflowing 16 bits, and doubles
// the result for free.
inline constexpr int kMaxUnpairedWeight = 127;
inline constexpr int kPairLimit = 128;

}  // namespace hunch::contract
