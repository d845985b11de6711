#pragma once

#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/unroll.h"

namespace hunch::cpu {

// The float kernels, written once over `V`: an instruction set's vector of 16 logical lanes. Each instruction set's V
// is local to its source file, and so are the functions made from it. See avx2/vector.h for what V provides.
template <class V>
struct FloatKernels {
  static constexpr int kLanes = contract::kLanes;
  static constexpr int kMaxRows = 6;  // of a product tile; 12 accumulators on AVX2

  struct F32 {
    using Element = float;
    static HUNCH_INLINE V load(const float* from) { return V::load(from); }
  };
  struct F16 {
    using Element = uint16_t;
    static HUNCH_INLINE V load(const uint16_t* from) { return V::load_f16(from); }
  };
  struct Bf16 {
    using Element = uint16_t;
    static HUNCH_INLINE V load(const uint16_t* from) { return V::load_bf16(from); }
  };

  static constexpr Kernels with(const QuantizedKernels& quantized) {
    return {quantized, product<F32>,   product<F16>,  product<Bf16>, rms_norm,      layer_norm,
            add_rows,  scale,          gate,          soft_cap,      convolve,      delta_step,
            replay<2>, scan_step,      replay<1>,     exponentiate,  merge_softmax, to_f16,
            from_f16,  round_to_limit, round_weights, try_peaks};
  }

  template <class Type, int kRows, int kBlocks>
  static void product_tile(const Product& p, int first_row, int first_block, Lookahead& lookahead) {
    using Element = typename Type::Element;
    constexpr int kStepBytes = kBlocks * kLanes * sizeof(Element);
    const size_t a_stride = p.a_stride;
    const size_t b_step = p.b_step;
    const size_t b_block = p.b_block;
    const float* a = p.a + first_row * a_stride;
    const Element* b = static_cast<const Element*>(p.b) + first_block * b_block;
    float* c = p.c + first_row * p.c_stride + first_block * kLanes;
    const std::byte* ahead = lookahead.next;
    const size_t pace = kStepBytes < 64 ? lookahead.pace / 2 : lookahead.pace;

    V sums[kRows][kBlocks];
    HUNCH_UNROLL
    for (int i = 0; i < kRows * kBlocks; ++i) {
      const int row = i / kBlocks, block = i % kBlocks;
      sums[row][block] = p.accumulate ? V::load(c + row * p.c_stride + block * kLanes) : V::all(0);
    }
    for (const float* end = a + p.depth; a != end; ++a, b += b_step) {
      HUNCH_UNROLL
      for (int line = 0; line < kStepBytes; line += 64, ahead += pace) __builtin_prefetch(ahead, 0, 2);
      V column[kBlocks];
      HUNCH_UNROLL
      for (int block = 0; block < kBlocks; ++block) column[block] = Type::load(b + block * b_block);
      HUNCH_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const V factor = V::all(a[row * a_stride]);
        HUNCH_UNROLL
        for (int block = 0; block < kBlocks; ++block) sums[row][block] = fma(factor, column[block], sums[row][block]);
      }
    }
    HUNCH_UNROLL
    for (int i = 0; i < kRows * kBlocks; ++i) {
      const int row = i / kBlocks, block = i % kBlocks;
      sums[row][block].store(c + row * p.c_stride + block * kLanes);
    }
    lookahead.next = ahead;
  }

  // An output is one chain, so few rows need several blocks at once to hide the latency of the FMA.
  static constexpr int blocks_for(int rows) {
    return 4 * rows <= V::kAccumulators ? 4 : 2 * rows <= V::kAccumulators ? 2 : 1;
  }

  template <class Type, int... kIndex>
  static void product_in_tiles(const Product& p, std::integer_sequence<int, kIndex...> /*row counts - 1*/) {
    using TileKernel = void (*)(const Product&, int, int, Lookahead&);
    constexpr TileKernel kWide[] = {product_tile<Type, kIndex + 1, blocks_for(kIndex + 1)>...};
    constexpr TileKernel kNarrow[] = {product_tile<Type, kIndex + 1, 1>...};

    // More than 6 rows split into tiles of 3 to 6, which all have the same best width.
    static_assert(blocks_for(3) == blocks_for(kMaxRows));
    const int tiles = (p.rows + kMaxRows - 1) / kMaxRows;
    const int wide = blocks_for(tiles == 1 ? p.rows : kMaxRows);
    Lookahead lookahead{static_cast<const std::byte*>(p.prefetch), 2 * ((32 + tiles - 1) / tiles)};
    for (int block = 0; block < p.blocks;) {
      const bool is_wide = block + wide <= p.blocks;
      for (int tile = 0, row = 0; tile < tiles; ++tile) {
        const int rows = (p.rows + tile) / tiles;
        (is_wide ? kWide : kNarrow)[rows - 1](p, row, block, lookahead);
        row += rows;
      }
      block += is_wide ? wide : 1;
    }
  }

  template <class Type>
  static void product(const Product& p) {
    product_in_tiles<Type>(p, std::make_integer_sequence<int, kMaxRows>());
  }

  // For arguments up to kExpHigh. The polynomial is one long chain, so several vectors take each step together.
  template <int kCount>
  static HUNCH_INLINE void exp_in_place(V (&x)[kCount]) {
    using namespace contract;
    V r[kCount], polynomial[kCount];
    HUNCH_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const V rounded = fma(x[i], V::all(kLog2E), V::all(kRounder));
      const V n = rounded - V::all(kRounder);
      r[i] = fma(n, V::all(-kLn2Low), fma(n, V::all(-kLn2High), x[i]));
      polynomial[i] = V::all(kExpTerms[0]);
    }
    HUNCH_UNROLL
    for (size_t term = 1; term < sizeof kExpTerms / sizeof(float); ++term) {
      HUNCH_UNROLL
      for (int i = 0; i < kCount; ++i) polynomial[i] = fma(polynomial[i], r[i], V::all(kExpTerms[term]));
    }
    HUNCH_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const V power = power_of_two(fma(x[i], V::all(kLog2E), V::all(kRounder)));
      x[i] = if_less(x[i], V::all(kExpLow), V::all(0), polynomial[i] * power);
    }
  }

  static HUNCH_INLINE V exp(V x) {
    V bounded[] = {if_less(V::all(contract::kExpHigh), x, V::all(contract::kExpHigh), x)};
    exp_in_place(bounded);
    return bounded[0];
  }

  static HUNCH_INLINE float fold_sum(V vector) {
    float lanes[kLanes];
    vector.store(lanes);
    HUNCH_UNROLL
    for (int i = 0; i < 8; ++i) lanes[i] += lanes[i + 8];
    HUNCH_UNROLL
    for (int i = 0; i < 4; ++i) lanes[i] += lanes[i + 4];
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
  }

  static void rms_norm(const float* x, const float* gain, float epsilon, int width, float* out) {
    const int body = width / kLanes * kLanes;
    V squares = V::all(0);
    for (int i = 0; i < body; i += kLanes) squares = fma(V::load(x + i), V::load(x + i), squares);
    float tail[kLanes] = {};
    for (int i = body; i < width; ++i) tail[i - body] = x[i];
    squares = fma(V::load(tail), V::load(tail), squares);

    const float factor = 1 / __builtin_sqrtf(fold_sum(squares) / static_cast<float>(width) + epsilon);
    for (int i = 0; i < body; i += kLanes) (V::load(x + i) * V::all(factor) * V::load(gain + i)).store(out + i);
    for (int i = body; i < width; ++i) out[i] = x[i] * factor * gain[i];
  }

  static void layer_norm(const float* x, const float* gain, const float* bias, float epsilon, int width, float* out) {
    const int body = width / kLanes * kLanes;
    V sums = V::all(0), squares = V::all(0);
    float tail[kLanes] = {};
    for (int i = 0; i < body; i += kLanes) sums = sums + V::load(x + i);
    for (int i = body; i < width; ++i) tail[i - body] = x[i];
    const float mean = fold_sum(sums + V::load(tail)) / static_cast<float>(width);
    const auto centred = [&](int i) { return V::load(x + i) - V::all(mean); };
    for (int i = 0; i < body; i += kLanes) squares = fma(centred(i), centred(i), squares);
    for (int i = body; i < width; ++i) tail[i - body] -= mean;
    squares = fma(V::load(tail), V::load(tail), squares);

    const float factor = 1 / __builtin_sqrtf(fold_sum(squares) / static_cast<float>(width) + epsilon);
    for (int i = 0; i < body; i += kLanes)
      fma(centred(i) * V::all(factor), V::load(gain + i), V::load(bias + i)).store(out + i);
    for (int i = body; i < width; ++i) out[i] = __builtin_fmaf(tail[i - body] * factor, gain[i], bias[i]);
  }

  static void add_rows(const RowSum& sum) {
    const auto [a, a_stride, b, b_stride, out, out_stride, rows, width] = sum;
    for (int row = 0; row < rows; ++row) {
      const float* own = a + row * a_stride;
      if (b == nullptr) {
        map(own, own, width, out + row * out_stride, [](V x, V /*the same*/) { return x; });
      } else {
        map(own, b + row * b_stride, width, out + row * out_stride, [](V x, V y) { return x + y; });
      }
    }
  }

  static void scale(const float* x, float factor, float divisor, int count, float* out) {
    map(x, x, count, out, [=](V value, V /*the same*/) { return value * V::all(factor) / V::all(divisor); });
  }

  // out = function(a, b), lane by lane.
  template <class Function>
  static HUNCH_INLINE void map(const float* a, const float* b, int count, float* out, Function function) {
    const int body = count / kLanes * kLanes;
    for (int i = 0; i < body; i += kLanes) function(V::load(a + i), V::load(b + i)).store(out + i);
    if (body == count) return;
    float tails[2][kLanes] = {};
    for (int i = body; i < count; ++i) tails[0][i - body] = a[i], tails[1][i - body] = b[i];
    function(V::load(tails[0]), V::load(tails[1])).store(tails[0]);
    for (int i = body; i < count; ++i) out[i] = tails[0][i - body];
  }

  // x sigmoid(slope)
  static HUNCH_INLINE V damp(V x, V slope) { return x / (V::all(1) + exp(V::all(0) - slope)); }

  static HUNCH_INLINE V gelu(V x) {
    using namespace contract;
    const V zero = V::all(0), size = if_less(x, zero, zero - x, x);
    const V t = V::all(1) / fma(size, V::all(kTailSlope), V::all(1));
    V polynomial = V::all(kTailTerms[0]);
    HUNCH_UNROLL
    for (size_t term = 1; term < sizeof kTailTerms / sizeof(float); ++term)
      polynomial = fma(polynomial, t, V::all(kTailTerms[term]));
    V density[] = {size * size * V::all(-0.5f)};
    exp_in_place(density);
    return if_less(x, zero, zero, x) - size * (t * polynomial * density[0]);
  }

  static void gate(Activation activation, const float* gates, const float* values, int count, float* out) {
    if (values != nullptr) return gate_values(activation, gates, values, count, out);
    constexpr int kRun = 16 * kLanes;
    float ones[kRun];
    for (int i = 0; i < kRun; i += kLanes) V::all(1).store(ones + i);
    for (int i = 0; i < count; i += kRun)
      gate_values(activation, gates + i, ones, count - i < kRun ? count - i : kRun, out + i);
  }

  static void gate_values(Activation activation, const float* gates, const float* values, int count, float* out) {
    using namespace contract;
    switch (activation) {
      case Activation::silu:
        return map(gates, values, count, out, [](V g, V u) { return damp(g, g) * u; });
      case Activation::gelu:
        return map(gates, values, count, out,
                   [](V g, V u) { return damp(g, g * fma(g * g, V::all(kGeluCubic), V::all(kGeluLinear))) * u; });
      case Activation::gelu_erf:
        return map(gates, values, count, out, [](V g, V u) { return gelu(g) * u; });
      case Activation::sigmoid:
        return map(gates, values, count, out, [](V g, V u) { return damp(u, g); });
      case Activation::relu:
        return map(gates, values, count, out, [](V g, V u) { return if_less(g, V::all(0), V::all(0), g) * u; });
      case Activation::identity:
        return map(gates, values, count, out, [](V g, V u) { return g * u; });
      case Activation::clamped_silu:
        return map(gates, values, count, out, [](V g, V u) {
          const V high = V::all(kClampedLimit), low = V::all(-kClampedLimit);
          g = if_less(high, g, high, g);
          return damp(g, g * V::all(kClampedSlope)) * (if_less(u, low, low, if_less(high, u, high, u)) + V::all(1));
        });
    }
  }

  static void soft_cap(const float* x, float limit, int count, float* out) {
    map(x, x, count, out, [limit](V value, V /*the same*/) {
      const V power = exp(value * V::all(-2 / limit));
      return (V::all(1) - power) / (V::all(1) + power) * V::all(limit);
    });
  }

  static void convolve(const float* const* inputs, const float* weights, int taps, int channels, float* out) {
    for (int i = 0; i < channels; i += kLanes) {
      V sum = V::all(0);
      for (int tap = 0; tap < taps; ++tap)
        sum = fma(V::load(weights + tap * channels + i), V::load(inputs[tap] + i), sum);
      damp(sum, sum).store(out + i);
    }
  }

  // Both products with the state have a chain for even and one for odd channels, which hides the FMA's latency. So an
  // index into four sums is a parity and a half of the strip, which is also the order of two channels in memory.
  static void delta_step(const DeltaUpdate& update) {
    const float* from = update.from;
    const float* key = update.key;
    const int keys = update.keys;
    V sums[4] = {V::all(0), V::all(0), V::all(0), V::all(0)};
    for (int i = 0; i < keys; i += 2) {
      HUNCH_UNROLL
      for (int j = 0; j < 4; ++j)
        sums[j] = fma(V::all(key[i + j / 2]), V::load(from + i * kStripColumns + j * kLanes), sums[j]);
    }
    const V decay = V::all(update.decay);
    // A half at a time, since AVX2 lacks the registers for both.
    HUNCH_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int first = half * kLanes;
      const V change =
          V::all(update.strength) * (V::load(update.value + first) - decay * (sums[half] + sums[half + 2]));
      change.store(update.change + first);
      update_columns<kStripColumns>(update, first, change).store(update.out + first);
    }
  }

  // Of 16 columns of a strip. Returns the query's products with them.
  template <int kColumns>
  static HUNCH_INLINE V update_columns(const DeltaUpdate& update, int first, V change) {
    const float *from = update.from + first, *key = update.key, *query = update.query;
    float* to = update.to + first;
    const V decay = V::all(update.decay);
    V outs[2] = {V::all(0), V::all(0)};
    for (int i = 0, keys = update.keys; i < keys; i += 2) {
      HUNCH_UNROLL
      for (int j = 0; j < 2; ++j) {
        const V next = fma(V::all(key[i + j]), change, decay * V::load(from + (i + j) * kColumns));
        next.store(to + (i + j) * kColumns);
        outs[j] = fma(V::all(query[i + j]), next, outs[j]);
      }
    }
    return outs[0] + outs[1];
  }

  static void scan_step(const DeltaUpdate& update) {
    const V change = V::all(update.strength) * V::load(update.value);
    change.store(update.change);
    const V recalled = update_columns<kLanes>(update, 0, change);
    fma(V::all(update.skip), V::load(update.value), recalled).store(update.out);
  }

  template <int kVectors>
  static void replay(const DeltaUpdate& update) {
    const V decay = V::all(update.decay);
    V changes[kVectors];
    HUNCH_UNROLL
    for (int i = 0; i < kVectors; ++i) changes[i] = V::load(update.change + i * kLanes);
    const float* from = update.from;
    float* to = update.to;
    for (const float *key = update.key, *end = key + update.keys; key != end; ++key) {
      HUNCH_UNROLL
      for (int i = 0; i < kVectors; ++i, from += kLanes, to += kLanes)
        fma(V::all(*key), changes[i], decay * V::load(from)).store(to);
    }
  }

  template <int kCount>
  static HUNCH_INLINE void weigh_scores(float* scores, V maximum, V& totals) {
    V weights[kCount];
    HUNCH_UNROLL
    for (int i = 0; i < kCount; ++i) weights[i] = V::load(scores + i * kLanes) - maximum;
    exp_in_place(weights);
    HUNCH_UNROLL
    for (int i = 0; i < kCount; ++i) {
      weights[i].store(scores + i * kLanes);
      totals = totals + weights[i];
    }
  }

  // All maxima come first, so that no row's arithmetic waits for its own.
  static void exponentiate(float* scores, size_t stride, int rows, int count, SoftmaxSums* sums) {
    const int padded = (count + kLanes - 1) / kLanes * kLanes;
    for (int row = 0; row < rows; ++row) {
      float* const own = scores + row * stride;
      for (int i = count; i < padded; ++i) own[i] = -__builtin_inff();  // weighs exactly 0
      V highest = V::load(own);
      for (int i = kLanes; i < padded; i += kLanes) highest = max(highest, V::load(own + i));
      sums[row].maximum = highest.largest();
    }
    constexpr int kTogether = 2;
    for (int row = 0; row < rows; ++row, scores += stride) {
      const V maximum = V::all(sums[row].maximum);
      V totals = V::all(0);
      int i = 0;
      for (; i + kTogether * kLanes <= padded; i += kTogether * kLanes)
        weigh_scores<kTogether>(scores + i, maximum, totals);
      for (; i < padded; i += kLanes) weigh_scores<1>(scores + i, maximum, totals);
      sums[row].total = fold_sum(totals);
    }
  }

  static void merge_softmax(const SoftmaxMerge& merge) {
    const auto [rows, width, added, added_sums, weighted, sums] = merge;
    constexpr int kHalf = kLanes / 2;
    for (int first = 0; first < rows; first += kHalf) {
      const int count = rows - first < kHalf ? rows - first : kHalf;
      float factors[kLanes] = {};  // for the earlier sums, and then for the added ones
      for (int i = 0; i < count; ++i) {
        const float earlier = sums[first + i].maximum, later = added_sums[first + i].maximum;
        const float maximum = sums[first + i].maximum = earlier < later ? later : earlier;
        factors[i] = earlier - maximum;
        factors[kHalf + i] = later - maximum;
      }
      exp(V::load(factors)).store(factors);
      for (int i = 0, row = first; i < count; ++i, ++row) {
        const float keep = factors[i], take = factors[kHalf + i];
        sums[row].total = sums[row].total * keep + added_sums[row].total * take;
        for (int c = row * width; c < (row + 1) * width; c += kLanes)
          (V::load(weighted + c) * V::all(keep) + V::load(added + c) * V::all(take)).store(weighted + c);
      }
    }
  }

  static void to_f16(const float* values, int count, uint16_t* out) {
    for (int i = 0; i < count; i += kLanes) V::load(values + i).store_f16(out + i);
  }

  static void from_f16(const uint16_t* values, int count, float* out) {
    for (int i = 0; i < count; i += kLanes) V::load_f16(values + i).store(out + i);
  }

  static float round_to_limit(const float* values, int count, float limit, int16_t* out) {
    V highest = V::all(0);
    for (int i = 0; i < count; i += kLanes)
      highest = max(max(V::all(0) - V::load(values + i), V::load(values + i)), highest);
    const float largest = __builtin_fabsf(highest.largest());  // never -0
    const V factor = V::all(largest > contract::kTinyActivation ? limit / largest : 0);
    for (int i = 0; i < count; i += kLanes) (V::load(values + i) * factor).store_i16(out + i);
    return largest / limit;
  }

  static float round_weights(const WeightRounding& rounding) {
    const auto [weights, weights_stride, rows, scales, positions, out, out_stride] = rounding;
    V highest = V::all(0);
    for (int i = 0; i < positions; i += kLanes) highest = max(highest, V::load(scales + i));
    const float largest = highest.largest();
    const V factor = V::all(largest > 0 ? contract::kMaxShort / largest : 0);
    for (int i = 0; i < positions; i += kLanes) {
      const V scale = V::load(scales + i) * factor;
      for (int row = 0; row < rows; ++row)
        (V::load(weights + row * weights_stride + i) * scale).store_i16(out + row * out_stride + i);
    }
    return largest / contract::kMaxShort;
  }

  // A lane is a trial.
  static void try_peaks(const float* magnitudes, int count, float* products, float* squares) {
    using namespace contract;
    V product = V::all(0), square = V::all(0);
    for (int i = 0; i < count; ++i) {
      const V magnitude = V::all(magnitudes[i]), scaled = magnitude * V::load(kTrialPeaks);
      V level = V::all(kNibbleLevels[0]);
      HUNCH_UNROLL
      for (size_t step = 0; step < sizeof kNibbleBounds / sizeof(float); ++step)
        level = if_less(V::all(kNibbleBounds[step]), scaled, V::all(kNibbleLevels[step + 1]), level);
      product = fma(magnitude, level, product);
      square = fma(level, level, square);
    }
    product.store(products);
    square.store(squares);
  }
};

}  // namespace hunch::cpu
