#include "hub/convert/planned_file.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/arithmetic.h"
#include "gguf/writer.h"
#include "hub/convert/mix.h"

namespace hunch::hub {
namespace {

class PlannedFile final : public InputFile {
 public:
  PlannedFile(Plan plan, const std::string& name) : InputFile(name, Unopened()), plan_(std::move(plan)) {
    const Mix mix(WeightType::q8_0, plan_);
    for (const ComputedTensor& tensor : plan_.computed)
      layout_.push_back({tensor.name, tensor.type, {std::ssize(tensor.values)}});
    for (const PlannedTensor& tensor : plan_.tensors)
      layout_.push_back({tensor.name, mix.type_of(tensor), tensor.source.shape});
    header_ = gguf::header_of(plan_.metadata, layout_);
    const int alignment = gguf::alignment_of(plan_.metadata);
    size_ = round_up(header_.size(), alignment);
    for (size_t index = 0; index < layout_.size(); ++index) {
      starts_[size_] = index;
      size_ += round_up(layout_[index].bytes(), alignment);
    }
  }

  uint64_t size() const override { return size_; }
  bool has_changed() const override { return false; }

  // A read gives the header or the one tensor in which it starts, and zeros after that.
  void read(uint64_t offset, std::span<std::byte> out) const override {
    const auto copy_from = [&](std::span<const std::byte> bytes, uint64_t start) {
      bytes = bytes.subspan(std::min<uint64_t>(offset - start, bytes.size()));
      std::ranges::fill(out, std::byte{0});
      std::ranges::copy(bytes.first(std::min(bytes.size(), out.size())), out.begin());
    };
    const auto after = starts_.upper_bound(offset);
    if (after == starts_.begin()) return copy_from(std::as_bytes(std::span(header_)), 0);
    const auto& [start, index] = *std::prev(after);
    copy_from(converted(index), start);
  }

 private:
  std::vector<std::byte> converted(size_t index) const {
    const gguf::TensorInfo& tensor = layout_[index];
    const gguf::Format& format = gguf::format_of(tensor.type);
    std::vector<std::byte> bytes(tensor.bytes());
    if (index < plan_.computed.size()) {
      format.encode(plan_.computed[index].values, bytes.data());
    } else if (const Source& source = plan_.tensors[index - plan_.computed.size()].source; source.type == tensor.type) {
      source.read_rows(0, bytes);
    } else {
      format.encode(source.read_floats(0, source.rows()), bytes.data());
    }
    return bytes;
  }

  Plan plan_;
  std::vector<gguf::TensorInfo> layout_;  // the computed tensors first
  std::string header_;
  std::map<uint64_t, size_t> starts_;  // the tensor that begins at each offset
  uint64_t size_ = 0;
};

}  // namespace

std::shared_ptr<const InputFile> planned_file(Plan plan, const std::string& name) {
  return std::make_shared<const PlannedFile>(std::move(plan), name);
}

}  // namespace hunch::hub
