#pragma once

#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/unroll.h"

namespace hunch::cpu {

// The two products of attention over a quantised cache. A tile is up to M::kTokens queries, which share each load of
// the cache, by M::kStrips vectors of columns.
template <class M>
class PairProducts {
 public:
  static void score_keys(const KeyScoring& job) {
    in_tiles(job, [&]<int kRows>(int row, Lookahead& lookahead) { score_tile<kRows>(job, row, lookahead); });
  }
  static void weigh_values(const ValueWeighing& job) {
    in_tiles(job, [&]<int kRows>(int row, Lookahead& lookahead) { weigh_tile<kRows>(job, row, lookahead); });
  }

  static void unpack_nibbles(const NibbleUnpacking& job) {
    using Words = typename M::Words;
    constexpr size_t kPiece = sizeof(Words) < 32 ? sizeof(Words) : 32;  // which lies within one run
    const auto [nibbles, bytes, run, levels] = job;
    const auto* const table = reinterpret_cast<const uint8_t*>(contract::kNibbleLevels);
    for (size_t at = 0; at < bytes; at += sizeof(Words)) {
      Words packed;
      __builtin_memcpy(&packed, nibbles + at, sizeof packed);
      const Words low = M::look_up(table, packed & 0x0f0f0f0f), high = M::look_up(table, packed >> 4 & 0x0f0f0f0f);
      HUNCH_UNROLL
      for (size_t piece = 0; piece < sizeof(Words); piece += kPiece) {
        int8_t* const out = levels + at + piece + ((at + piece) & ~(run - 1));
        __builtin_memcpy(out, reinterpret_cast<const std::byte*>(&low) + piece, kPiece);
        __builtin_memcpy(out + run, reinterpret_cast<const std::byte*>(&high) + piece, kPiece);
      }
    }
  }

 private:
  using Ints = typename M::Ints;
  using Floats = typename M::Floats;
  static constexpr int kLanes = sizeof(Ints) / sizeof(int32_t);
  static constexpr int kColumns = M::kStrips * kLanes;

  // Splits the rows into near-equal tiles.
  template <class Run>
  static HUNCH_INLINE void in_tiles(const PairProduct& job, Run run) {
    const int tiles = (job.rows + M::kTokens - 1) / M::kTokens;
    Lookahead lookahead{job.prefetch.next, (job.prefetch.pace + tiles - 1) / tiles};
    for (int tile = 0, row = 0; tile < tiles; ++tile) {
      const int rows = (job.rows + tile) / tiles;
      [&]<int... kIndex>(std::integer_sequence<int, kIndex...> /*row counts - 1*/) {
        ((rows == kIndex + 1 ? run.template operator()<kIndex + 1>(row, lookahead) : void()), ...);
      }
      (std::make_integer_sequence<int, M::kTokens>());
      row += rows;
    }
  }

  // `terms` is a multiple of kTermsATurn, and `b_step` the bytes from one pair of them to the next.
  template <int kRows>
  static HUNCH_INLINE void add_terms(const int16_t* a, size_t a_stride, const int8_t* b, size_t b_step, int terms,
                                     Ints (&sums)[kRows][M::kStrips], const std::byte*& ahead, size_t pace) {
    for (const int16_t* end = a + terms; a != end; a += kTermsATurn) {
      HUNCH_UNROLL
      for (int pair = 0; pair < kTermsATurn / 2; ++pair, b += b_step) {
        if (pair * 2 * kColumns % 64 == 0) {
          __builtin_prefetch(ahead, 0, 2);
          ahead += pace;
        }
        Ints levels[M::kStrips];
        HUNCH_UNROLL
        for (int strip = 0; strip < M::kStrips; ++strip) levels[strip] = M::load_pairs(b + 2 * kLanes * strip);
        HUNCH_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const Ints factors = M::broadcast(a + row * a_stride + 2 * pair);
          HUNCH_UNROLL
          for (int strip = 0; strip < M::kStrips; ++strip)
            sums[row][strip] = M::dot_pairs(sums[row][strip], levels[strip], factors);
        }
      }
    }
  }

  template <int kRows>
  [[gnu::noinline]] static void score_tile(const KeyScoring& job, int first_row, Lookahead& lookahead) {
    constexpr int kBlock = contract::kBlock;
    const size_t a_stride = job.a_stride, out_stride = job.out_stride;
    const int16_t* const a = job.a + first_row * a_stride;
    const std::byte* ahead = lookahead.next;
    for (int column = 0; column < job.columns; column += kColumns) {
      Floats scores[kRows][M::kStrips];
      HUNCH_UNROLL
      for (int i = 0; i < kRows * M::kStrips; ++i) scores[i / M::kStrips][i % M::kStrips] = Floats{};
      for (int block = 0; block < job.blocks; ++block) {
        Ints sums[kRows][M::kStrips] = {};
        add_terms(a + block * kBlock, a_stride, job.levels + block * kBlock * kPagePositions + 2 * column,
                  2 * kPagePositions, kBlock, sums, ahead, lookahead.pace);
        auto* kept = scores;
        HUNCH_KEEP_IN_MEMORY(kept);
        HUNCH_UNROLL
        for (int strip = 0; strip < M::kStrips; ++strip) {
          const Floats scale = M::load_f16(
              reinterpret_cast<const std::byte*>(job.scales + block * kPagePositions + column + strip * kLanes));
          HUNCH_UNROLL
          for (int row = 0; row < kRows; ++row)
            kept[row][strip] = M::fma(__builtin_convertvector(sums[row][strip], Floats), scale, kept[row][strip]);
        }
      }
      float* const out = job.out + first_row * out_stride + column;
      const float* const row_scales = job.row_scales + first_row;
      HUNCH_UNROLL
      for (int i = 0; i < kRows * M::kStrips; ++i) {
        const int row = i / M::kStrips, strip = i % M::kStrips;
        const Floats score = scores[row][strip] * row_scales[row];
        __builtin_memcpy(out + row * out_stride + strip * kLanes, &score, sizeof score);
      }
    }
    lookahead.next = ahead;
  }

  template <int kRows>
  [[gnu::noinline]] static void weigh_tile(const ValueWeighing& job, int first_row, Lookahead& lookahead) {
    const size_t a_stride = job.a_stride, channels = job.columns;
    const std::byte* ahead = lookahead.next;
    for (size_t column = 0; column < channels; column += kColumns) {
      int32_t* const kept = job.sums + first_row * channels + column;
      Ints sums[kRows][M::kStrips];
      HUNCH_UNROLL
      for (int i = 0; i < kRows * M::kStrips; ++i)
        sums[i / M::kStrips][i % M::kStrips] =
            reinterpret_cast<Ints*>(kept + i / M::kStrips * channels)[i % M::kStrips];
      add_terms(job.a + column / contract::kBlock * job.a_block + first_row * a_stride, a_stride,
                job.levels + 2 * column, 2 * channels, job.positions, sums, ahead, lookahead.pace);
      HUNCH_UNROLL
      for (int i = 0; i < kRows * M::kStrips; ++i)
        reinterpret_cast<Ints*>(kept + i / M::kStrips * channels)[i % M::kStrips] =
            sums[i / M::kStrips][i % M::kStrips];
    }
    lookahead.next = ahead;
  }
};

}  // namespace hunch::cpu
