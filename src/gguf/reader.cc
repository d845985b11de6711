#include "gguf/reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "gguf/computed.h"
#include "gguf/ollama/standard_form.h"
#include "gguf/split.h"

namespace hunch::gguf {
namespace {

// The largest real headers, with 262,144 tokens and their merges, take about 16 MiB and a million items.
constexpr uint64_t kMaxHeaderBytes = 256 << 20;
constexpr uint64_t kMaxItems = 8 << 20;  // of all arrays together
constexpr uint64_t kMaxKeys = 1 << 16;
constexpr uint64_t kMaxTensors = 1 << 16;
constexpr uint64_t kMaxNameBytes = 1024;
constexpr uint64_t kMaxDimensions = 4;
constexpr uint64_t kMaxTensorWeights = uint64_t{1} << 40;
// Ollama's first files of gpt-oss are older than GGUF's id for MXFP4, and took one that had been retired.
constexpr TensorType kOllamasMxfp4{4};

// Reads the header from front to back.
class Cursor {
 public:
  explicit Cursor(const InputFile& file) : file_(file) {}

  uint64_t position() const { return position_; }

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorKind::bad_file, "{} {}", file_.path().string(), fmt::format(format, std::forward<Args>(args)...));
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  uint64_t count(std::string_view what, uint64_t limit) {
    const auto value = number<uint64_t>();
    if (value > limit) reject("is damaged: its header claims {} {}, and the limit is {}", value, what, limit);
    return value;
  }

  std::string string(uint64_t limit) {
    const uint64_t length = count("bytes in a string", limit);
    return {take(length), length};
  }

  uint64_t item_count() {
    const uint64_t items = count("items in a list", items_left_);
    items_left_ -= items;
    return items;
  }

 private:
  const char* take(uint64_t bytes) {
    const uint64_t end = position_ + bytes;
    if (end > file_.size()) reject("is truncated: it ends inside its header");
    if (end > kMaxHeaderBytes) reject("has a header larger than the limit of {} MiB", kMaxHeaderBytes >> 20);
    if (end > buffer_start_ + buffer_.size()) {
      buffer_start_ = position_;
      buffer_.resize(std::min(std::max<uint64_t>(bytes, 1 << 18), file_.size() - position_));
      file_.read(buffer_start_, std::as_writable_bytes(std::span(buffer_)));
    }
    return buffer_.data() + (std::exchange(position_, end) - buffer_start_);
  }

  const InputFile& file_;
  std::string buffer_;
  uint64_t buffer_start_ = 0;
  uint64_t position_ = 0;
  uint64_t items_left_ = kMaxItems;
};

Value read_value(Cursor& cursor, std::string_view key) {
  Value value{.type = cursor.number<ValueType>(), .is_array = false};
  uint64_t count = 1;
  if (value.type == ValueType::array) {
    value.is_array = true;
    value.type = cursor.number<ValueType>();
    count = cursor.item_count();
  }
  if (value.type == ValueType::string) {
    auto& items = value.items.emplace<Value::Strings>();
    while (items.size() < count) items.push_back(cursor.string(kMaxHeaderBytes));
    return value;
  }
  const bool is_number = visit_number_type(value.type, [&]<class T>(T) {
    auto& items = value.items.emplace<std::conditional_t<std::is_integral_v<T>, Value::Integers, Value::Reals>>();
    while (items.size() < count) items.push_back(cursor.number<T>());
  });
  if (!is_number) cursor.reject("is damaged: {} has the unknown value type {}", key, static_cast<uint32_t>(value.type));
  return value;
}

Tensor read_tensor(Cursor& cursor, const std::shared_ptr<const InputFile>& file) {
  Tensor tensor;
  tensor.file = file;
  tensor.name = cursor.string(kMaxNameBytes);
  const auto dimensions = cursor.number<uint32_t>();
  if (dimensions == 0 || dimensions > kMaxDimensions) {
    cursor.reject("is damaged: tensor {} claims {} dimensions", tensor.name, dimensions);
  }
  uint64_t weights = 1;
  while (tensor.shape.size() < dimensions) {
    const auto extent = cursor.number<uint64_t>();
    if (extent == 0 || extent > kMaxTensorWeights / weights) {
      cursor.reject("is damaged: tensor {} claims a dimension of {}", tensor.name, extent);
    }
    weights *= extent;
    tensor.shape.push_back(static_cast<int64_t>(extent));
  }
  tensor.type = cursor.number<TensorType>();
  tensor.offset = cursor.number<uint64_t>();
  return tensor;
}

void check_type(const Tensor& tensor, const Cursor& cursor) {
  const Format* format = find_format(tensor.type);
  if (tensor.type == TensorType::f8_e4m3) {
    fail(ErrorKind::unsupported, "{} stores {} as {}, an unsupported tensor type; name its FP8 safetensors instead",
         tensor.file->path().string(), tensor.name, type_name(tensor.type));
  }
  if (format == nullptr || tensor.type == TensorType::bytes ||
      (tensor.type == TensorType::i32 && !tensor.name.ends_with(kExpertIds)) ||
      (tensor.type == TensorType::i64 && tensor.name != kTokenIds)) {
    fail(ErrorKind::unsupported, "{} stores {} as {}, an unsupported tensor type", tensor.file->path().string(),
         tensor.name, type_name(tensor.type));
  }
  if (tensor.width() % format->block_weights != 0) {
    cursor.reject("is damaged: the rows of {} are not whole {} blocks", tensor.name, type_name(tensor.type));
  }
}

void read_signature(Cursor& cursor, const InputFile& file) {
  if (file.size() < sizeof kMagic || cursor.number<uint32_t>() != kMagic) cursor.reject("is not a GGUF file");
  const auto version = cursor.number<uint32_t>();
  if (version != 2 && version != kVersion) {
    fail(ErrorKind::unsupported, "{} has GGUF version {}; hunch reads little-endian versions 2 and 3",
         file.path().string(), version);
  }
}

}  // namespace

std::vector<std::byte> Tensor::read_bytes() const {
  std::vector<std::byte> data(bytes());
  read_rows(0, data);
  return data;
}

std::vector<float> Tensor::read_floats() const {
  std::vector<float> values(rows() * width());
  format_of(type).decode(read_bytes().data(), values);
  return values;
}

Reader::Reader(const std::filesystem::path& path)
    : Reader(path, [](const std::filesystem::path& part) { return std::make_shared<const InputFile>(part); }) {}

Reader::Reader(const std::filesystem::path& path, const Open& open) {
  metadata_ = read_part(open(path));
  const int64_t count = metadata_.integer("split.count").value_or(1);
  if (count > 1) {
    const std::vector<std::string> parts = split_parts(path.string());
    if (parts.size() != count) {
      fail(ErrorKind::bad_file, "{} is one of {} parts, so its name must end like -00001-of-{:05}.gguf", path.string(),
           count, count);
    }
    read_all_parts(parts, open);
  }
  for (const char* key : {"split.no", "split.count", "split.tensors.count"}) metadata_.erase(key);
  other_tensors_ = ollama::to_standard_form(metadata_, tensors_);
  by_name_.clear();
  for (size_t index = 0; index < tensors_.size(); ++index) by_name_.emplace(tensors_[index].name, index);
  for (Tensor& tensor : tensors_) {
    if (const Tensor* scale = scale_of(tensor, "scale")) tensor.factor = scale->read_floats()[0];
  }
}

bool Reader::has_changed() const {
  return std::ranges::any_of(parts_, [](const auto& part) { return part->has_changed(); });
}

const Tensor* Reader::scale_of(const Tensor& matrix, std::string_view kind) const {
  constexpr std::string_view kWeight = "weight";
  if (!matrix.name.ends_with(kWeight)) return nullptr;
  const Tensor* scale = find(matrix.name.substr(0, matrix.name.size() - kWeight.size()).append(kind));
  return scale != nullptr && scale->rows() * scale->width() == 1 ? scale : nullptr;
}

void Reader::read_all_parts(const std::vector<std::string>& parts, const Open& open) {
  parts_.clear();
  tensors_.clear();
  by_name_.clear();
  for (int index = 0; index < parts.size(); ++index) {
    Metadata metadata = read_part(open(parts[index]));
    if (metadata.integer("split.no") != index || metadata.integer("split.count") != std::ssize(parts))
      fail(ErrorKind::bad_file, "{} is not part {} of {} of a model", parts[index], index + 1, parts.size());
    if (index == 0) metadata_ = std::move(metadata);
  }
  if (const auto stated = metadata_.integer("split.tensors.count"); stated && *stated != std::ssize(tensors_))
    fail(ErrorKind::bad_file, "{} and its other parts have {} tensors, and should have {}", parts[0], tensors_.size(),
         *stated);
}

Metadata Reader::read_part(const std::shared_ptr<const InputFile>& file) {
  Metadata metadata;
  const size_t first = tensors_.size();
  parts_.push_back(file);
  Cursor cursor(*file);
  read_signature(cursor, *file);
  const uint64_t tensor_count = cursor.count("tensors", kMaxTensors - first);
  const uint64_t key_count = cursor.count("keys", kMaxKeys);

  for (uint64_t i = 0; i < key_count; ++i) {
    const std::string key = cursor.string(kMaxNameBytes);
    if (metadata.entries().contains(key)) cursor.reject("is damaged: it has the key {} twice", key);
    metadata.set(key, read_value(cursor, key));
  }
  std::vector<size_t> in_ollamas_mxfp4;
  for (uint64_t i = 0; i < tensor_count; ++i) {
    Tensor& tensor = tensors_.emplace_back(read_tensor(cursor, file));
    if (tensor.type == kOllamasMxfp4 && metadata.string("general.architecture") == "gptoss") {
      tensor.type = TensorType::mxfp4;
      in_ollamas_mxfp4.push_back(first + i);
    }
    check_type(tensor, cursor);
    if (!by_name_.emplace(tensor.name, first + i).second)
      cursor.reject("is damaged: it has the tensor {} twice", tensor.name);
  }

  const uint64_t data_start = round_up(cursor.position(), alignment_of(metadata));
  const uint64_t data_bytes = file->size() - std::min(data_start, file->size());
  uint64_t total_bytes = 0;
  for (Tensor& tensor : std::span(tensors_).subspan(first)) {
    if (tensor.offset > data_bytes || tensor.bytes() > data_bytes - tensor.offset) {
      cursor.reject("is truncated: tensor {} lies past the end of its {} bytes", tensor.name, file->size());
    }
    // Overlapping tensors would let a small file claim any amount of memory.
    total_bytes += tensor.bytes();
    if (total_bytes > data_bytes) cursor.reject("is damaged: its tensors overlap");
    tensor.offset += data_start;
  }
  for (const size_t index : in_ollamas_mxfp4) tensors_[index] = with_standard_nibbles(tensors_[index]);
  return metadata;
}

const Tensor* Reader::find(std::string_view name) const {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() ? nullptr : &tensors_[entry->second];
}

}  // namespace hunch::gguf
