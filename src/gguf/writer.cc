#include "gguf/writer.h"

#include <cassert>

#include "base/arithmetic.h"
#include "base/bytes.h"

namespace hunch::gguf {
namespace {

void put_string(std::string& out, std::string_view text) {
  put<uint64_t>(out, text.size());
  out += text;
}

void put_value(std::string& out, const Value& value) {
  if (value.is_array) put(out, ValueType::array);
  put(out, value.type);
  if (value.is_array) put<uint64_t>(out, std::visit([](const auto& items) { return items.size(); }, value.items));
  if (value.type == ValueType::string) {
    for (const std::string& item : std::get<Value::Strings>(value.items)) put_string(out, item);
    return;
  }
  visit_number_type(value.type, [&]<class T>(T) {
    using Items = std::conditional_t<std::is_integral_v<T>, Value::Integers, Value::Reals>;
    for (const auto item : std::get<Items>(value.items)) put(out, static_cast<T>(item));
  });
}

}  // namespace

std::string header_of(const Metadata& metadata, std::span<const TensorInfo> tensors) {
  const int alignment = alignment_of(metadata);
  std::string header;
  put(header, kMagic);
  put(header, kVersion);
  put<uint64_t>(header, tensors.size());
  put<uint64_t>(header, metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) {
    put_string(header, key);
    put_value(header, value);
  }
  uint64_t offset = 0;
  for (const TensorInfo& tensor : tensors) {
    assert(tensor.width() % format_of(tensor.type).block_weights == 0);
    put_string(header, tensor.name);
    put<uint32_t>(header, tensor.shape.size());
    for (const int64_t extent : tensor.shape) put(header, extent);
    put(header, tensor.type);
    put(header, offset);
    offset += round_up(tensor.bytes(), alignment);
  }
  return header;
}

Writer::Writer(const std::filesystem::path& path, const Metadata& metadata, std::vector<TensorInfo> tensors)
    : file_(path), tensors_(std::move(tensors)), alignment_(alignment_of(metadata)) {
  file_.write(header_of(metadata, tensors_));
  pad();
}

void Writer::write_rows(std::span<const float> rows) {
  const TensorInfo& tensor = tensors_.at(current_);
  assert(rows.size() % tensor.width() == 0);
  const Format& format = format_of(tensor.type);
  encoded_.resize(format.row_bytes(rows.size()));
  format.encode(rows, encoded_.data());
  write_bytes(encoded_);
}

void Writer::write_bytes(std::span<const std::byte> bytes) {
  const uint64_t total = tensors_.at(current_).bytes();
  assert(written_ + bytes.size() <= total);
  file_.write(bytes);
  written_ += bytes.size();
  if (written_ < total) return;
  pad();
  ++current_;
  written_ = 0;
}

void Writer::commit() {
  assert(current_ == tensors_.size());
  file_.commit();
}

void Writer::pad() { file_.write(std::string(round_up(file_.size(), alignment_) - file_.size(), '\0')); }

}  // namespace hunch::gguf
