#include "hub/convert/plan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "gguf/writer.h"
#include "hub/convert/mix.h"
#include "hub/files.h"

namespace hunch::hub {
namespace {

using gguf::TensorType;

constexpr int64_t kChunkWeights = 1 << 17;  // with its source and its encoding, a chunk stays in the L2 cache
constexpr int64_t kMaxRowWeights = 1 << 22;
constexpr uint32_t kQuantizationVersion = 2;  // of llama.cpp's block formats

// The largest magnitude that stays finite in `type`. A block's scale is an F16.
float largest_weight(TensorType type) {
  constexpr float kLargestF16 = 65504;
  switch (type) {
    case TensorType::f16:
      return kLargestF16;
    case TensorType::q4_0:
    case TensorType::q5_0:
    case TensorType::q4_k:
    case TensorType::q6_k:
      return kLargestF16 * 8;
    case TensorType::q8_0:
      return kLargestF16 * 127;
    case TensorType::bf16:
      return 0x1.fep127f;
    default:
      return std::numeric_limits<float>::max();
  }
}

void check_range(std::span<const float> weights, const Source& source, TensorType type) {
  const float limit = largest_weight(type);
  for (const float weight : weights) {
    if (std::fabs(weight) <= limit) continue;
    const std::string& file = source.path;
    if (!std::isfinite(weight)) fail(ErrorKind::bad_file, "{}: {} has a weight that is not finite", file, source.name);
    fail(ErrorKind::unsupported, "{}: {} has the weight {}, too large for {}; convert to f32", file, source.name,
         weight, gguf::type_name(type));
  }
}

}  // namespace

void write_plan(Plan plan, const std::filesystem::path& output, WeightType type, std::string_view model,
                const Reporter& reporter) {
  const Mix mix(type, plan);
  if (std::ranges::none_of(plan.tensors, &PlannedTensor::is_kept))
    plan.metadata.set_u32("general.file_type", mix.file_type());
  plan.metadata.set_u32("general.quantization_version", kQuantizationVersion);

  std::vector<gguf::TensorInfo> layout;
  layout.reserve(plan.computed.size() + plan.tensors.size());
  for (const ComputedTensor& tensor : plan.computed) {
    layout.push_back({tensor.name, tensor.type, {std::ssize(tensor.values)}});
  }
  uint64_t total = 0;
  for (const PlannedTensor& tensor : plan.tensors) {
    if (tensor.source.width() > kMaxRowWeights) {
      fail(ErrorKind::unsupported, "the rows of {} pass the limit of {} weights", tensor.name, kMaxRowWeights);
    }
    layout.push_back({tensor.name, mix.type_of(tensor), tensor.source.shape});
    total += tensor.source.bytes();
  }

  uint64_t size = 0;
  for (const gguf::TensorInfo& tensor : layout) size += tensor.bytes();
  expect_disk_room(output.parent_path(), size, fmt::format("{} as {}", model, mix.label()));
  gguf::Writer writer(output, plan.metadata, std::move(layout));
  for (const ComputedTensor& tensor : plan.computed) writer.write_rows(tensor.values);

  const std::string task = fmt::format("Converting {} to {}", model, mix.label());
  uint64_t done = 0;
  std::vector<std::byte> stored;
  std::vector<float> weights;
  for (const PlannedTensor& tensor : plan.tensors) {
    const Source& source = tensor.source;
    const TensorType target = mix.type_of(tensor);
    const int64_t chunk_rows = std::max<int64_t>(1, kChunkWeights / source.width());
    for (int64_t row = 0; row < source.rows(); row += chunk_rows) {
      reporter.progress(task, done, total);
      const int64_t rows = std::min(chunk_rows, source.rows() - row);
      stored.resize(rows * source.row_bytes());
      weights.resize(rows * source.width());
      source.read_rows(row, stored);
      gguf::format_of(source.type).decode(stored.data(), weights);
      check_range(weights, source, target);
      if (target == source.type) {
        writer.write_bytes(stored);  // encoding blocks a second time could move their weights
      } else {
        writer.write_rows(weights);
      }
      done += stored.size();
    }
  }
  writer.commit();
  reporter.progress(task, total, total);
}

}  // namespace hunch::hub
