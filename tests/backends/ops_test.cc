// Each op on every instruction set against the reference, and the reference against plain mathematics.

#include <cfenv>
#include <cmath>
#include <latch>
#include <numeric>

#include "backends/cpu/work_queue.h"
#include "backends/fixture.h"
#include "backends/reference/reference_ops.h"
#include "backends/scalar_math.h"

namespace hunch::test {
namespace {

std::vector<float> apply(Stage& stage, int width, std::span<const float> rows) {
  return stage.extend({}, {.blocks = {{"x", {width, {rows.begin(), rows.end()}}}}}).get().blocks.at("y").data;
}

Graph linear_graph(const gguf::Tensor& weight) {
  Graph g;
  g.output("y", g.linear(g.input("x", static_cast<int>(weight.width())), weight));
  return g;
}

// Blocks that are plain, zero, tiny, dominated by an outlier, or all at the extremes, where sums could saturate.
std::vector<float> hard_values(Random& random, size_t count) {
  std::vector<float> values = random.normals(count);
  for (size_t first = 0; first + 32 <= count; first += 32) {
    const int kind = random.below(10);
    for (float& value : std::span(values).subspan(first, 32)) {
      if (kind == 0) value = 0;
      if (kind == 1) value *= 1e-38f;
      if (kind == 2) value = random.one_in(2) ? 3 : -3;
      if (kind == 3) value = 2;
      if (kind == 4) value = static_cast<float>(random.between(-256, 256)) / 2;  // ties in rounding
      if (kind == 5 && random.one_in(16)) value *= 300;
    }
  }
  return values;
}

class EachType : public testing::TestWithParam<TensorType> {
 protected:
  const gguf::Format& format = gguf::format_of(GetParam());
  // Awkward, but more than one block. 11 blocks of 32 are packed as 8 and 3, and a grid's 24 are expanded as 16 and 8.
  const int inputs = format.block_weights == 1     ? 75
                     : format.grid != nullptr      ? 768
                     : format.block_weights == 256 ? 512
                                                   : 11 * format.block_weights;
  const TempDir folder;
  Random random{1};
};

INSTANTIATE_TEST_SUITE_P(, EachType, testing::ValuesIn(all_types()),
                         [](const auto& each) { return gguf::type_name(each.param); });

TEST_P(EachType, LinearGivesTheReferenceBitsForEveryRowCountThreadCountAndInstructionSet) {
  const int outputs = 67;
  const int most_rows = 125;
  const std::vector<float> x = hard_values(random, most_rows * inputs);
  for (const bool has_any_bits : {false, true}) {
    if (has_any_bits ? !format.coding_id : format.encode == nullptr) continue;
    const Graph graph =
        linear_graph(stored(folder, "w", format.type, inputs, hard_values(random, inputs * outputs), has_any_bits));
    const std::vector<float> expected = apply(*ReferenceBackend().compile(graph), inputs, x);  // row by row

    for (const auto& [name, kernels] : kernel_sets()) {
      for (const int threads : {1, 2, 5}) {
        CpuBackend backend(*kernels, threads);
        const auto stage = backend.compile(graph);
        for (int rows = 1; rows <= most_rows; rows += rows < 33 ? 1 : 92) {
          if (threads != 1 && rows > 4 && rows != 33) continue;  // threads change the staging, and not the tiles
          const int first = random.between(0, most_rows - rows);
          ASSERT_TRUE(SameBits(apply(*stage, inputs, std::span(x).subspan(first * inputs, rows * inputs)),
                               std::span(expected).subspan(first * outputs, rows * outputs)))
              << name << ", " << threads << " threads, " << rows << " rows";
        }
      }
    }
  }
}

TEST_P(EachType, APackedTableGivesBackItsRows) {
  const gguf::Tensor table =
      stored(folder, "w", format.type, inputs, random.normals(inputs * 37), format.coding_id.has_value());
  Graph g;
  g.output("y", g.embed(table));
  std::vector<Token> tokens(37);
  std::iota(tokens.begin(), tokens.end(), 0);
  const std::vector<Node> nodes = chain(0, 37);
  const Segment segment{0, nodes, 37};
  for (const auto& [name, kernels] : kernel_sets()) {
    CpuBackend backend(*kernels, 1);
    EXPECT_TRUE(SameBits(backend.compile(g)->extend({&segment, 1}, {.tokens = tokens}).get().blocks.at("y").data,
                         table.read_floats()))
        << name;
  }
}

#ifdef HUNCH_EXPECTS_NEON
TEST(Arm, TheEmulatorRunsBothKernelSets) { EXPECT_TRUE(isa_available(Isa::neon) && isa_available(Isa::neon_i8mm)); }
#endif

TEST(Linear, ReferenceIsWithinTheRoundingOfItsActivations) {
  const TempDir folder;
  Random random(2);
  for (const TensorType type : all_types()) {
    const gguf::Tensor tensor = stored(folder, "w", type, 256, random.normals(256 * 20));
    const std::vector<float> weights = tensor.read_floats();
    const std::vector<float> x = random.normals(256);
    const std::vector<float> y = apply(*ReferenceBackend().compile(linear_graph(tensor)), 256, x);
    // Activations are below 3, so a step is at most 3 / 128. An error is even over one step, or two for a limited pair.
    const double deviation = gguf::format_of(type).block_weights == 1 ? 1e-6 : 2 * (3.0 / 128) / std::sqrt(12.0);
    for (int output = 0; output < 20; ++output) {
      double exact = 0;
      for (int i = 0; i < 256; ++i) exact += static_cast<double>(weights[output * 256 + i]) * x[i];
      EXPECT_NEAR(y[output], exact, 4 * deviation * std::sqrt(256.0)) << gguf::type_name(type);
    }
  }
}

TEST(Quantize, KeepsTheExtremeExactAndEveryPairWithinTheLimit) {
  Random random(3);
  const std::vector<float> x = hard_values(random, 32 * 500);
  for (size_t first = 0; first < x.size(); first += 32) {
    const auto [scale, values] = scalar::quantize(&x[first], true);
    if (scale == 0) continue;
    for (int i = 0; i < 32; ++i) {
      const int8_t other = values[i ^ 1];
      const bool is_even_pair = values[i] % 2 == 0 && other % 2 == 0;
      ASSERT_TRUE(std::abs(values[i] + other) <= contract::kPairLimit || is_even_pair);
      const double steps = values[i] >= 126 ? 2 : is_even_pair ? 1 : 0.5;  // 128 itself is out of range
      ASSERT_NEAR(x[first + i] / scale, values[i], steps + 1e-4);
    }
    ASSERT_EQ(*std::min_element(values.begin(), values.end()), -128);
  }
}

TEST(Exp, IsAccurateAndTheSameInEveryLane) {
  std::vector<float> x(20000);
  for (int i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i) * -0.00471f;
  x.push_back(-INFINITY);
  std::vector<float> expected;
  for (const float value : x) {
    expected.push_back(scalar::exp(value));
    ASSERT_NEAR(expected.back(), std::exp(static_cast<double>(value)),
                2e-7 * std::exp(static_cast<double>(value)) + 2e-38);
  }
  for (const auto& [name, kernels] : kernel_sets()) {
    std::vector<float> weights = x;
    weights.resize(x.size() + 16);
    cpu::SoftmaxSums sums{};
    kernels->exponentiate(weights.data(), 0, 1, static_cast<int>(x.size()), &sums);
    EXPECT_TRUE(SameBits(std::span(weights).first(x.size()), expected)) << name;
  }
}

TEST(Activations, GiveTheReferenceBitsAtTheExtremes) {
  Random random(4);
  std::vector<float> gate = random.normals(4096, 40);
  std::ranges::copy(std::array{0.0f, -0.0f, 1e30f, -1e30f, 1e-42f, 87.0f, -88.0f}, gate.begin());
  const std::vector<float> up = random.normals(gate.size());
  for (const auto& [name, kernels] : kernel_sets()) {
    std::vector<float> y(gate.size());
    for (const Activation kind : {Activation::silu, Activation::gelu, Activation::sigmoid, Activation::clamped_silu,
                                  Activation::relu, Activation::identity, Activation::gelu_erf}) {
      kernels->gate(kind, gate.data(), up.data(), static_cast<int>(y.size()), y.data());
      EXPECT_TRUE(SameBits(y, reference::gated(kind, gate, up))) << name << ", " << static_cast<int>(kind);
    }
    kernels->soft_cap(gate.data(), 30, static_cast<int>(y.size()), y.data());
    EXPECT_TRUE(SameBits(y, reference::soft_cap(gate, 30))) << name;
  }
}

// Values with several readers, and matrices of mixed types, keep each op from being fused.
TEST(Plan, UnfusedOpsGiveTheReferenceBits) {
  const TempDir folder;
  Random random(6);
  const auto matrix = [&](const char* name, TensorType type, int inputs, int outputs) {
    gguf::Tensor tensor = stored(folder, name, type, inputs, random.normals(inputs * outputs, 0.2f));
    tensor.factor = 0.7f;
    return tensor;
  };
  Graph g;
  const Value x = g.input("x", 40);
  const Value normed = g.rms_norm(x, matrix("gain", TensorType::f32, 40, 1), 1e-5f);
  const Value rotated = g.rope(g.add(normed, g.scale(x, 0.3f)), {20, {1, 0.1, 0.01}});
  const Value attended = g.attention(rotated, g.kv_write(rotated, rotated, 2), 2);
  const Value first = g.linear(attended, matrix("a", TensorType::f16, 40, 64));
  const Value second = g.linear(attended, matrix("b", TensorType::f16, 40, 64));
  const Value wide = g.add(g.add(first, second), g.linear(normed, matrix("c", TensorType::bf16, 40, 64)));
  const Value ffn = g.gated_ffn(wide, matrix("gate", TensorType::q4_0, 64, 96), matrix("up", TensorType::q8_0, 64, 96),
                                matrix("down", TensorType::f32, 96, 64));
  g.output("y", g.select_rows(g.add(ffn, ffn)));
  g.output("tap", wide);
  g.output("tap again", wide);
  g.output("x", x);

  std::vector<Node> nodes = chain(0, 7);
  nodes[2].wants_output = false;
  const Segment segment{0, nodes, 3};
  const Values input{.blocks = {{"x", {40, random.normals(7 * 40)}}}};
  const Values expected = ReferenceBackend().compile(g)->extend({&segment, 1}, input).get();
  EXPECT_EQ(expected.blocks.at("y").count(), 6);
  for (const auto& [name, kernels] : kernel_sets()) {
    CpuBackend backend(*kernels, 3);
    const Values output = backend.compile(g)->extend({&segment, 1}, input).get();
    for (const auto& [block, rows] : expected.blocks)
      EXPECT_TRUE(SameBits(output.blocks.at(block).data, rows.data)) << name << ", " << block;
  }
}

TEST(WorkQueue, IsFinishedWithoutAThreadThatIsHeldUp) {
  cpu::ThreadPool pool(3);
  std::array<cpu::WorkQueue, 50> queues;
  for (cpu::WorkQueue& queue : queues) queue.reset(7, pool.size());
  std::array<int, 7> turns{};
  std::latch finished(1);
  pool.run_on_all([&](int thread) {
    if (thread == 2) finished.wait();
    for (int turn = 0; turn < queues.size(); ++turn)
      queues[turn].finish(pool, thread,
                          [&](int item) { turns[(item + turn) % 7] += turns[(item + turn) % 7] == turn ? 1 : 0; });
    if (thread == 0) finished.count_down();
  });
  EXPECT_THAT(turns, testing::Each(50));
}

TEST(ThreadPool, BorrowedWorkersJoinJobsUntilTheyAreDismissed) {
  cpu::ThreadPool pool(3, cpu::ThreadPool::Workers::borrowed);
  for (int round = 0; round < 20; ++round) {
    std::atomic<bool> is_over = false;
    std::vector<std::thread> guests;
    for (const int thread : {1, 2}) guests.emplace_back([&, thread] { pool.assist(thread, is_over); });
    std::atomic<int> sum = 0;
    for (int job = 0; job < round % 3; ++job) pool.run_on_all([&](int thread) { sum += 1 << thread; });
    pool.dismiss(is_over);
    for (std::thread& guest : guests) guest.join();
    EXPECT_EQ(sum, round % 3 * 0b111);
    pool.assist(1, is_over);  // one that comes too late returns at once
  }
}

TEST(ThreadPool, NoWorkerRunsAJobTwiceOrAfterItsEnd) {
  for (const int threads : {2, 9}) {
    cpu::ThreadPool pool(threads);
    for (int job = 0; job < 3000; ++job) {
      std::vector<int> runs(threads);
      pool.run([&](int thread) { ++runs[thread]; });
      ASSERT_EQ(runs[0], 1);
      ASSERT_THAT(runs, testing::Each(testing::Le(1)));
    }
  }
}

TEST(ThreadPool, RunsInTheDefaultFloatModeWhateverTheHostSet) {
  std::fesetround(FE_UPWARD);
  std::array<int, 3> modes{};
  cpu::ThreadPool(3).run_on_all([&](int thread) { modes[thread] = std::fegetround(); });
  const int host_mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(modes, testing::Each(FE_TONEAREST));
  EXPECT_EQ(host_mode, FE_UPWARD);
}

}  // namespace
}  // namespace hunch::test
