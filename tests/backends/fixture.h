#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/dispatch.h"
#include "backends/reference/reference_backend.h"
#include "gguf/writer.h"
#include "models/architecture.h"
#include "support/files.h"
#include "support/random_blocks.h"
#include "support/random_model.h"

namespace hunch::cpu::emulated_avx512 {
const Kernels& kernels();
}

namespace hunch::cpu::emulated_avx_vnni {
const QuantizedKernels& quantized_kernels();
}

namespace hunch::test {

using gguf::TensorType;

inline std::vector<TensorType> all_types() {
  std::vector<TensorType> types;
  for (const gguf::Format* format : gguf::all_formats()) types.push_back(format->type);
  return types;
}

// The first three are unmixed.
inline constexpr std::array<CacheTypes, 9> kAllCacheTypes = {{{CacheType::f16, CacheType::f16},
                                                              {CacheType::q8_0, CacheType::q8_0},
                                                              {CacheType::q4_0, CacheType::q4_0},
                                                              {CacheType::q8_0, CacheType::f16},
                                                              {CacheType::f16, CacheType::q8_0},
                                                              {CacheType::q8_0, CacheType::q4_0},
                                                              {CacheType::q4_0, CacheType::f16},
                                                              {CacheType::q4_0, CacheType::q8_0},
                                                              {CacheType::f16, CacheType::q4_0}}};

struct KernelSet {
  std::string name;
  const cpu::Kernels* kernels;
};

// Every set that this CPU can run, and the newer x86 ones emulated on AVX2.
inline std::vector<KernelSet> kernel_sets() {
  std::vector<KernelSet> sets;
  for (const Isa isa : kAllIsas) {
    if (isa_available(isa)) sets.push_back({std::string(isa_name(isa)), &cpu::kernels_for(isa)});
  }
#ifdef __x86_64__
  if (!isa_available(Isa::avx2)) return sets;
  if (!isa_available(Isa::avx512)) sets.push_back({"emulated avx512", &cpu::emulated_avx512::kernels()});
  static cpu::Kernels vnni = cpu::avx2::kernels();
  vnni.quantized = cpu::emulated_avx_vnni::quantized_kernels();
  if (!isa_available(Isa::avx_vnni)) sets.push_back({"emulated avx-vnni", &vnni});
#endif
  return sets;
}

inline testing::AssertionResult SameBits(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size()) return testing::AssertionFailure() << a.size() << " values against " << b.size();
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::bit_cast<uint32_t>(a[i]) != std::bit_cast<uint32_t>(b[i])) {
      return testing::AssertionFailure() << "value " << i << " is " << a[i] << " against " << b[i];
    }
  }
  return testing::AssertionSuccess();
}

// With `has_any_bits`, or a type that hunch does not write, only the number of values counts.
inline gguf::Tensor stored(const TempDir& folder, const std::string& name, TensorType type, int width,
                           const std::vector<float>& values, bool has_any_bits = false) {
  gguf::Writer writer(folder / name, {}, {{name, type, {width, static_cast<int64_t>(values.size() / width)}}});
  if (gguf::format_of(type).encode != nullptr && !has_any_bits) {
    writer.write_rows(values);
  } else {
    Random random(values.size());
    writer.write_bytes(random_blocks(random, type, values.size(), 1, has_any_bits));
  }
  writer.commit();
  return gguf::Reader(folder / name).tensors()[0];
}

class OpenModel {
 public:
  explicit OpenModel(const RandomModel& spec) : file_((spec.write(folder_ / "m.gguf"), folder_ / "m.gguf")) {}

  const gguf::Reader& file() const { return file_; }
  const Architecture* operator->() const { return architecture_.get(); }
  const Architecture& operator*() const { return *architecture_; }
  Graph all_layers() const { return architecture_->layers(0, architecture_->shape().layers); }

 private:
  TempDir folder_;
  gguf::Reader file_;
  std::unique_ptr<Architecture> architecture_ = open_architecture(file_);
};

inline std::vector<Token> random_tokens(Random& random, int count) {
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = random.below(RandomModel::kVocabulary);
  return tokens;
}

// A chain from the tip, in which every node wants output.
inline std::vector<Node> chain(NodeId first, int count) {
  std::vector<Node> nodes(count);
  for (int i = 0; i < count; ++i) nodes[i] = {first + i, i == 0 ? kTip : first + i - 1, true};
  return nodes;
}

inline Rows extend(Stage& stage, const Segment& segment, Values input) {
  return stage.extend({&segment, 1}, std::move(input)).get().blocks.at(kHidden);
}

// Commits `tokens` from position `first` on.
inline Rows prefill(Stage& stage, SequenceId sequence, int first, std::span<const Token> tokens) {
  const int count = static_cast<int>(tokens.size());
  return extend(stage, {sequence, chain(first, count), count}, {.tokens = {tokens.begin(), tokens.end()}});
}

}  // namespace hunch::test
