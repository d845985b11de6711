#pragma once

#include <utility>

#include "backends/cpu/kernels/grid_expansion.h"
#include "backends/cpu/kernels/pair_products.h"
#include "backends/cpu/kernels/panel_reader.h"

namespace hunch::cpu {

// The quantised kernels, written once for all codings and instruction sets. A few tokens' integer sums fill the
// registers. Their float accumulators stay in L1, unless the machine has registers left for them.
template <class M, int kCodingIndex>
struct QuantizedTile {
  using Reader = PanelReader<M, kCodingIndex>;
  using Floats = typename M::Floats;

  // Up to this many tokens leave registers for the floats too, if there is nothing to unpack.
  static constexpr int kRoomyTokens = [] {
    if constexpr (requires { M::kRoomyTokens; }) return Reader::kCoding.bits == 8 ? M::kRoomyTokens : 0;
    return 0;
  }();

  // What M::sum_run asks of any source of weights.
  struct BlockTraits {
    static constexpr gguf::Coding kCoding = Reader::kCoding;
    static constexpr InputFormat kInput = Reader::kInput;
    static constexpr int kRunSteps = Reader::kRunSteps;

    static HUNCH_INLINE const InputBlock& input(const std::byte* inputs, int token) {
      return Reader::input(inputs, token);
    }
  };

  // What a Reader gave for one block.
  struct Unpacked : BlockTraits {
    typename M::Words words[kSteps][M::kStrips];
    typename Reader::RunScales runs[Reader::kRuns];

    HUNCH_INLINE typename M::Words weights(int step, int strip) const { return words[step][strip]; }
    HUNCH_INLINE const auto& scales(int run) const { return runs[run]; }
    HUNCH_INLINE void prefetch(int /*step*/) const {}
  };

  // A Reader that keeps what it gives.
  struct Recorder : BlockTraits {
    Reader& reader;
    Unpacked& kept;

    HUNCH_INLINE typename M::Words weights(int step, int strip) const {
      return kept.words[step][strip] = reader.weights(step, strip);
    }
    HUNCH_INLINE auto scales(int run) const {
      const typename Reader::RunScales read = reader.scales(run);
      HUNCH_UNROLL
      for (int strip = 0; strip < M::kStrips; ++strip) {
        kept.runs[run].scales[strip] = read.scales[strip];
        if constexpr (Reader::kCoding.has_minimums) kept.runs[run].minimums[strip] = read.minimums[strip];
      }
      return read;
    }
    HUNCH_INLINE void prefetch(int step) const { reader.prefetch(step); }
  };

  template <int kTokens, bool kInRegisters = false, class Block>
  static HUNCH_INLINE void add_block(Block& block, const std::byte* inputs, Floats* out) {
    HUNCH_UNROLL
    for (int run = 0; run < Reader::kRuns; ++run) {
      if constexpr (!kInRegisters) HUNCH_KEEP_IN_MEMORY(out);
      typename M::Ints sums[kTokens][M::kStrips];
      M::sum_run(block, inputs, run, sums);
      const typename Reader::RunScales& of_run = block.scales(run);
      // The scales first and the minimums after, so that each stays in a register. No store comes between the loads.
      Floats values[kTokens][M::kStrips];
      HUNCH_UNROLL
      for (int i = 0; i < kTokens * M::kStrips; ++i) {
        const int token = i / M::kStrips, strip = i % M::kStrips;
        values[token][strip] = M::fma(__builtin_convertvector(sums[token][strip], Floats),
                                      of_run.scales[strip] * Reader::input(inputs, token).scale, out[i]);
      }
      if constexpr (Reader::kCoding.has_minimums) {
        HUNCH_UNROLL
        for (int i = 0; i < kTokens * M::kStrips; ++i) {
          const int token = i / M::kStrips, strip = i % M::kStrips;
          values[token][strip] = M::fma(of_run.minimums[strip], Reader::input(inputs, token).runs[run].total - Floats{},
                                        values[token][strip]);
        }
      }
      HUNCH_UNROLL
      for (int i = 0; i < kTokens * M::kStrips; ++i) out[i] = values[i / M::kStrips][i % M::kStrips];
    }
  }

  // Unpacks the weights in registers, on the way.
  template <int kTokens>
  static void few(const Tile& tile) {
    constexpr bool kInRegisters = kTokens <= kRoomyTokens;
    Floats held[kTokens * M::kStrips];
    Floats* const result = reinterpret_cast<Floats*>(tile.out);
    Floats* const out = kInRegisters ? held : result;
    HUNCH_UNROLL
    for (int i = 0; i < kTokens * M::kStrips; ++i) out[i] = tile.accumulates ? result[i] : Floats{};
    Reader reader(tile);
    const std::byte* inputs = tile.inputs;
    for (int left = tile.blocks; left > 0; --left, inputs += kTokens * Reader::kInputBytes, reader.next_block())
      add_block<kTokens, kInRegisters>(reader, inputs, out);
    HUNCH_UNROLL
    for (int i = 0; kInRegisters && i < kTokens * M::kStrips; ++i) result[i] = held[i];
  }

  // The first tokens unpack each block, and leave it in L1 for the others.
  static void many(const Tile& tile) {
    constexpr int kFirstTokens = M::kTokens < 4 ? M::kTokens : 4;  // leaves registers for unpacking
    auto* const out = reinterpret_cast<Floats*>(tile.out);
    Floats* const end = out + tile.tokens * M::kStrips;
    for (Floats* each = out; each != end; ++each) *each = Floats{};
    Reader reader(tile);
    Unpacked scratch;
    const std::byte* inputs = tile.inputs;
    for (int left = tile.blocks; left > 0; --left, reader.next_block()) {
      Recorder recorder{{}, reader, scratch};
      add_block<kFirstTokens>(recorder, inputs, out);
      Floats* group = out + kFirstTokens * M::kStrips;
      inputs += kFirstTokens * Reader::kInputBytes;
      const auto add_groups = [&]<int kTokens>() __attribute__((always_inline)) {
        for (; end - group >= kTokens * M::kStrips;
             group += kTokens * M::kStrips, inputs += kTokens * Reader::kInputBytes) {
          const Unpacked* block = &scratch;
          HUNCH_KEEP_IN_MEMORY(block);
          add_block<kTokens>(*block, inputs, group);
        }
      };
      add_groups.template operator()<M::kTokens>();
      if constexpr (M::kTokens > 4) add_groups.template operator()<4>();
      if constexpr (M::kTokens > 3) add_groups.template operator()<3>();
      if constexpr (M::kTokens > 2) add_groups.template operator()<2>();
      if constexpr (M::kTokens > 1) add_groups.template operator()<1>();
    }
  }

  static int64_t probe() {
    constexpr int kTurns = 1 << 12;
    const Unpacked zeros{};
    const InputBlock no_inputs[M::kTokens] = {};
    for (int turn = 0; turn < kTurns; ++turn) {
      const Unpacked* block = &zeros;
      typename M::Ints sums[M::kTokens][M::kStrips];
      asm volatile("" : "+r"(block) : "r"(no_inputs), "r"(sums) : "memory");
      M::sum_run(*block, reinterpret_cast<const std::byte*>(no_inputs), 0, sums);
      asm volatile("" : : "r"(sums) : "memory");
    }
    return int64_t{kTurns} * M::kTokens * Reader::kRows * contract::kBlock;
  }

  template <int... kIndex>
  static consteval QuantizedKernel kernel(std::integer_sequence<int, kIndex...> /*token counts - 1*/) {
    QuantizedKernel result{Reader::kInput,
                           Reader::kInputBytes,
                           {few<kIndex + 1>...},
                           nullptr,
                           kRoomyTokens > 0 ? kRoomyTokens : M::kTokens};
    if constexpr (Reader::kCoding.bits < 8) result.many = many;
    return result;
  }
};

template <class M>
consteval QuantizedKernels quantized_kernels_of(decltype(QuantizedKernels::quantize) quantize) {
  static_assert(PanelReader<M, 0>::kRows <= kMaxPanelRows);
  return [=]<int... kIndex, int... kGrid>(std::integer_sequence<int, kIndex...> /*codings*/,
                                          std::integer_sequence<int, kGrid...> /*grids*/) {
    constexpr auto kCounts = std::make_integer_sequence<int, M::kTokens>();
    return QuantizedKernels{PanelReader<M, 0>::kRows,
                            M::kTokens,
                            quantize,
                            {QuantizedTile<M, kIndex>::kernel(kCounts)...},
                            {GridExpander<M, kGrid>::expand...},
                            PairProducts<M>::score_keys,
                            PairProducts<M>::weigh_values,
                            PairProducts<M>::unpack_nibbles,
                            QuantizedTile<M, static_cast<int>(gguf::CodingId::q4_1)>::probe,
                            PanelReader<M, 0>::kPrefetch};
  }
  (std::make_integer_sequence<int, gguf::kCodingCount>(), std::make_integer_sequence<int, gguf::kGridCount>());
}

// `sum_run` for an instruction set whose `dot` adds 4 products of unsigned and signed bytes to each 32-bit lane.
template <class M, class Block, int kTokens>
HUNCH_INLINE void sum_run_by_dots(const Block& block, const std::byte* inputs, int run,
                                  typename M::Ints (&sums)[kTokens][M::kStrips]) {
  HUNCH_UNROLL
  for (int step = run * Block::kRunSteps; step < (run + 1) * Block::kRunSteps; ++step) {
    block.prefetch(step);
    const typename M::Words weights[] = {block.weights(step, 0), block.weights(step, 1)};
    HUNCH_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const InputBlock& input = Block::input(inputs, token);
      const auto values = M::broadcast(input.values + kGroupBytes * step);
      HUNCH_UNROLL
      for (int strip = 0; strip < M::kStrips; ++strip) {
        auto& sum = sums[token][strip];
        sum = M::dot(step % Block::kRunSteps == 0 ? M::broadcast(&input.runs[run].start) : sum, weights[strip], values);
      }
    }
  }
}

}  // namespace hunch::cpu
