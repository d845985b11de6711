#include "models/rope.h"

#include "base/error.h"
#include "base/exact_math.h"
#include "models/weights.h"

namespace hunch {
namespace {

double checked(double value, std::string_view name, double low) {
  if (!(value >= low && value <= 1e12))
    fail(ErrorKind::bad_file, "the model's {} is {}, which is out of range", name, value);
  return value;
}

double linear_scale(const gguf::Metadata& metadata, const std::string& prefix) {
  const std::string_view type = metadata.string(prefix + "scaling.type").value_or("linear");
  if (type == "none") return 1;
  if (type != "linear") fail(ErrorKind::unsupported, "the RoPE scaling '{}' is not supported", type);
  const double factor =
      metadata.real(prefix + "scaling.factor").value_or(metadata.real(prefix + "scale_linear").value_or(0));
  return factor == 0 ? 1 : checked(factor, "RoPE scaling factor", 0.25);
}

}  // namespace

Rope read_rope(const gguf::Reader& file, std::string_view architecture, int head_width) {
  const gguf::Metadata& metadata = file.metadata();
  const std::string prefix = fmt::format("{}.rope.", architecture);
  const int pairs = metadata.bounded(prefix + "dimension_count", 2, head_width, head_width) / 2;
  const double base = checked(metadata.real(prefix + "freq_base").value_or(10000), "RoPE base", 1);
  const double scale = linear_scale(metadata, prefix);

  std::vector<float> divisors(pairs, 1);
  if (const gguf::Tensor* tensor = Weights(file).find("rope_freqs")) {
    if (tensor->rows() != 1 || tensor->width() != pairs) {
      fail(ErrorKind::bad_file, "tensor {} should hold {} values", tensor->name, pairs);
    }
    divisors = tensor->read_floats();
  }

  Rope rope{head_width, {}};
  for (int i = 0; i < pairs; ++i) {
    const double frequency = exact::pow(base, -static_cast<double>(i) / pairs);
    rope.frequencies.push_back(frequency / checked(divisors[i], "RoPE divisor", 0.25) / scale);
  }
  return rope;
}

}  // namespace hunch
