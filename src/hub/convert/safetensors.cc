#include "hub/convert/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "hub/files.h"
#include "hub/json.h"

namespace hunch::hub {
namespace {

constexpr uint64_t kMaxHeaderBytes = 16 << 20;  // room for 100,000 tensors
constexpr size_t kMaxDimensions = 4;
constexpr int64_t kMaxTensorWeights = int64_t{1} << 40;

// A file is the header's length in 8 bytes, the header as JSON, and the data.
std::string read_header(const InputFile& file) {
  const std::string name = file.path().string();
  std::string start(std::min<uint64_t>(file.size(), 32), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  reject_lfs_pointer(start, file.path());
  uint64_t length = 0;
  if (start.size() <= sizeof length || start[sizeof length] != '{') {
    fail(ErrorKind::bad_file, "{} is not a safetensors file", name);
  }
  std::memcpy(&length, start.data(), sizeof length);
  if (length > kMaxHeaderBytes) {
    fail(ErrorKind::bad_file, "{} is damaged: it claims a header of {} bytes, and the limit is {}", name, length,
         kMaxHeaderBytes);
  }
  if (length > file.size() - sizeof length) fail(ErrorKind::bad_file, "{} is truncated inside its header", name);
  std::string header(length, '\0');
  file.read(sizeof length, std::as_writable_bytes(std::span(header)));
  return header;
}

// Of tokens, of experts, or of a hash.
bool holds_numbers(std::string_view name) {
  return name == gguf::kTokenIds || name == "masked_embedding.token_ordering" || name.ends_with(".tid2eid") ||
         (name.find(".ple_embedding.") != std::string_view::npos && !name.ends_with("weight"));
}

// Experts in MXFP4, and scales that are powers of two. Checkpoint checks that they come in pairs.
bool may_be_packed(std::string_view name) {
  return name.find(".experts.") != std::string_view::npos || name.ends_with("scale") || name.ends_with("scale_inv");
}

gguf::TensorInfo describe_tensor(const std::string& name, const Json& entry, const std::string& file) {
  gguf::TensorInfo tensor{.name = name};
  const std::string dtype = entry["dtype"].string();
  if (dtype == "F32") {
    tensor.type = gguf::TensorType::f32;
  } else if (dtype == "F16") {
    tensor.type = gguf::TensorType::f16;
  } else if (dtype == "BF16") {
    tensor.type = gguf::TensorType::bf16;
  } else if (dtype == "F8_E4M3") {
    tensor.type = gguf::TensorType::f8_e4m3;
  } else if ((dtype == "I64" || dtype == "I32") && holds_numbers(name)) {
    tensor.type = dtype == "I64" ? gguf::TensorType::i64 : gguf::TensorType::i32;
  } else if ((dtype == "U8" || dtype == "I8" || dtype == "F8_E8M0") && may_be_packed(name)) {
    tensor.type = gguf::TensorType::bytes;
  } else {
    fail(ErrorKind::unsupported, "{} stores {} as {}; hunch converts F32, F16, BF16 and F8_E4M3", file, name, dtype);
  }
  const Json shape = entry["shape"];
  // A convolution over frames of a video has one more.
  if (shape.size() > kMaxDimensions + (modality_of(name) == Modality::images ? 1 : 0)) {
    fail(ErrorKind::unsupported, "{}: tensor {} has {} dimensions", file, name, shape.size());
  }
  int64_t weights = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    tensor.shape.push_back(shape.at(axis).integer(1, kMaxTensorWeights / weights));
    weights *= tensor.shape.back();
  }
  if (tensor.shape.empty()) tensor.shape = {1};  // a scalar
  return tensor;
}

}  // namespace

Modality modality_of(std::string_view name) {
  constexpr std::array kImages = {"visual.",    "vision_tower.",          "vision_model.",
                                  "connector.", "multi_modal_projector.", "embed_vision."};
  // For sound, and for image encoders that hunch does not run.
  constexpr std::array kOthers = {"audio_tower.",    "embed_audio.",       "vision_embedder.",
                                  "vision_adapter.", "vision_projection.", "mm_projector."};
  if (constexpr std::string_view kModel = "model."; name.starts_with(kModel)) name.remove_prefix(kModel.size());
  const auto starts_name = [&](const char* part) { return name.starts_with(part); };
  if (std::ranges::any_of(kImages, starts_name)) return Modality::images;
  return std::ranges::any_of(kOthers, starts_name) ? Modality::other : Modality::text;
}

std::vector<gguf::Tensor> read_safetensors(const std::filesystem::path& path) {
  return read_safetensors(std::make_shared<const InputFile>(path));
}

std::vector<gguf::Tensor> read_safetensors(const std::shared_ptr<const InputFile>& file, Modality modality) {
  const std::string source = file->path().string();
  const std::string header = read_header(*file);
  const uint64_t data_start = sizeof(uint64_t) + header.size();
  const uint64_t data_bytes = file->size() - data_start;
  uint64_t total_bytes = 0;
  std::vector<gguf::Tensor> tensors;
  Json::parse(header, "the header of " + source).for_each_member([&](const std::string& name, const Json& entry) {
    if (name == "__metadata__" || name == "t2d") return;  // a drafter's t2d repeats its d2t, as booleans
    if (modality_of(name) != modality) return;
    if (name.ends_with("embeddings.position_ids")) return;  // it only counts up
    const gguf::TensorInfo info = describe_tensor(name, entry, source);
    const int64_t begin = entry["data_offsets"].at(0).integer(0, INT64_MAX);
    const uint64_t end = entry["data_offsets"].at(1).integer(begin, INT64_MAX);
    if (end - begin != info.bytes()) {
      fail(ErrorKind::bad_file, "{} is damaged: the size of {} does not match its shape", source, name);
    }
    if (end > data_bytes) {
      fail(ErrorKind::bad_file, "{} is truncated: tensor {} lies past the end of its {} bytes", source, name,
           file->size());
    }
    // Overlapping tensors would let a small file fill the disk.
    total_bytes += info.bytes();
    if (total_bytes > data_bytes) fail(ErrorKind::bad_file, "{} is damaged: its tensors overlap", source);
    tensors.push_back({info, file, data_start + begin});
  });
  return tensors;
}

}  // namespace hunch::hub
