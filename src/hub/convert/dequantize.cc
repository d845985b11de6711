#include "hub/convert/dequantize.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"

namespace hunch::hub {
namespace {

using gguf::TensorType;

// Only the blocks' count is in the tensors, which settles their size if that is a power of two.
void expect_usual_blocks(const Json& sizes) {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!std::has_single_bit(static_cast<uint64_t>(sizes.at(axis).integer(1, INT32_MAX))))
      fail(ErrorKind::unsupported, "FP8 in blocks of {} is not supported", sizes.excerpt());
  }
}

bool all_groups_are_fp8(const Json& groups) {
  bool are_fp8 = groups.is_object();
  if (!are_fp8) return false;
  groups.for_each_member([&](const std::string&, const Json& group) {
    const Json weights = group["weights"];
    are_fp8 = are_fp8 && weights["type"].string_or("") == "float" && weights["num_bits"].integer_or(0, 0, 64) == 8;
    if (are_fp8) expect_usual_blocks(weights["block_structure"]);
  });
  return are_fp8;
}

// How many of `extent` weights share each of `count` scales. 0 if no usual size gives that count.
int64_t block_size(int64_t extent, int64_t count) {
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(extent, count))));
  return ceil_div(extent, size) == count ? size : 0;
}

// A byte is a power of two (E8M0).
std::vector<float> read_scales(const Source& scales, int64_t row) {
  if (scales.type != TensorType::bytes) return scales.read_floats(row, 1);
  std::vector<std::byte> exponents(scales.width());
  scales.read_rows(row, exponents);
  std::vector<float> numbers(exponents.size());
  std::ranges::transform(exponents, numbers.begin(),
                         [](std::byte each) { return std::ldexp(1.0f, std::to_integer<int>(each) - 127); });
  return numbers;
}

// There is one scale for the tensor, for each expert, for each row or for each block.
Source scaled_fp8(const Source& weights, const Source& scales) {
  std::vector<int64_t> counts = scales.shape, extents = weights.shape;
  if (counts.size() < extents.size()) counts.insert(counts.begin(), extents.size() - counts.size(), 1);
  const bool has_usual_rank = counts.size() == extents.size() && extents.size() <= 3;
  counts.resize(3, 1);
  extents.resize(3, 1);
  const int64_t columns = block_size(extents[0], counts[0]), rows = block_size(extents[1], counts[1]);
  if (!has_usual_rank || columns == 0 || rows == 0 || (counts[2] != 1 && counts[2] != extents[2]))
    fail(ErrorKind::bad_file, "{}: the shape of {} does not fit {}", scales.path, scales.name, weights.name);

  return derive(weights, TensorType::f32, weights.shape, [=](int64_t row, std::span<std::byte> out) {
    const int64_t first = ((row / extents[1] % counts[2]) * counts[1] + row % extents[1] / rows) * counts[0];
    const std::vector<float> factors = read_scales(scales, first / scales.width());
    std::vector<float> values = weights.read_floats(row, 1);
    for (int64_t block = 0; block < counts[0]; ++block) {
      const float factor = factors[first % scales.width() + block];
      for (int64_t i = block * columns; i < std::min((block + 1) * columns, extents[0]); ++i) values[i] *= factor;
    }
    std::memcpy(out.data(), values.data(), out.size());
  });
}

// The weights are two codes in each byte.
Source scaled_fp4(const Source& weights, const Source& scales) {
  constexpr int kBlockBytes = 16;
  if (scales.type != TensorType::bytes || weights.shape != std::vector{scales.width() * kBlockBytes, scales.rows()})
    fail(ErrorKind::unsupported, "{} stores {} as integers, which is not supported", weights.path, weights.name);
  return join_mxfp4(weights, scales);
}

// As DeepSeek and Qwen, llm-compressor and ModelOpt, and DeepSeek-V4 name it. A table in shards has one for all.
std::string scale_name(const std::map<std::string, Source>& tensors, const std::string& name) {
  const std::string module = name.substr(0, name.rfind('.'));
  for (const std::string& each : {name + "_scale_inv", name + "_scale", module + ".scale",
                                  name.substr(0, name.rfind(".shard_")) + ".weight_scale"}) {
    if (each != name && tensors.contains(each)) return each;
  }
  return {};
}

}  // namespace

void check_quantization(const Json& config) {
  const Json quantization = config["quantization_config"];
  const std::string method = quantization["quant_method"].string_or("by an unnamed method");
  const bool is_gpt_oss = method == "mxfp4" && config["model_type"].string_or("") == "gpt_oss";
  const bool is_fp8 = method == "fp8" || method == "fbgemm_fp8" ||
                      (method == "modelopt" && quantization["quant_algo"].string_or("") == "FP8") ||
                      (method == "compressed-tensors" && all_groups_are_fp8(quantization["config_groups"]));
  if (quantization && !is_gpt_oss && !is_fp8) {
    fail(ErrorKind::unsupported,
         "the checkpoint is already quantised ({}), and not to FP8; use the original weights or a GGUF file", method);
  }
  expect_usual_blocks(quantization["weight_block_size"]);
}

void apply_scales(std::map<std::string, Source>& tensors) {
  std::vector<std::string> used;
  for (auto& [name, tensor] : tensors) {
    const bool is_fp8 = tensor.type == TensorType::f8_e4m3;
    if (!is_fp8 && (tensor.type != TensorType::bytes || !name.ends_with(".weight"))) continue;
    const std::string& scales = used.emplace_back(scale_name(tensors, name));
    if (scales.empty()) continue;
    tensor = is_fp8 ? scaled_fp8(tensor, tensors.at(scales)) : scaled_fp4(tensor, tensors.at(scales));
  }
  if (used.empty()) return;
  for (const std::string& name : used) tensors.erase(name);
  std::erase_if(tensors, [](const auto& entry) {
    constexpr std::array kEnds = {".input_scale", ".input_scale_ub", "activation_scale",
                                  ".k_scale",     ".v_scale",        ".kv_scale"};
    return std::ranges::any_of(kEnds, [&](const char* end) { return entry.first.ends_with(end); });
  });
  for (const auto& [name, tensor] : tensors) {
    if (tensor.type == TensorType::f8_e4m3)
      fail(ErrorKind::bad_file, "{} has no scale for {}, which is in FP8", tensor.path, name);
  }
}

}  // namespace hunch::hub
