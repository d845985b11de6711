#include "backends/ggml/weights.h"

#include "base/system.h"

namespace hunch::ggml {

struct Weight {
  ggml_tensor* tensor = nullptr;
  std::shared_ptr<void> batch;
  gguf::Tensor source;
  std::vector<float> numbers;  // until they are loaded
  std::vector<std::byte> table;
};

struct StageWeights::Batch {
  ggml_context_ptr context;
  ggml_backend_buffer_ptr buffer;
};

namespace {

WeightKey key_of(const gguf::Tensor& tensor, Role role) {
  return {tensor.file.get(), tensor.offset, tensor.rows(), role};
}

ggml_type type_of(const gguf::Tensor& tensor) { return static_cast<ggml_type>(tensor.type); }

// GGUF's ids are ggml's own, but an old ggml lacks the later ones.
bool has_known_type(const gguf::Tensor& tensor) {
  const gguf::Format& format = gguf::format_of(tensor.type);
  return static_cast<int>(tensor.type) < GGML_TYPE_COUNT && ggml_blck_size(type_of(tensor)) == format.block_weights &&
         ggml_type_size(type_of(tensor)) == format.block_bytes;
}

void prefer_huge_pages(ggml_backend_buffer* buffer) {
  constexpr size_t kHugePage = 2 << 20;
  void* start = ggml_backend_buffer_get_base(buffer);
  size_t bytes = ggml_backend_buffer_get_size(buffer);
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    os::ask_for_huge_pages(start, bytes / kHugePage * kHugePage);
}

std::vector<float> transposed(const std::vector<float>& numbers, size_t width) {
  std::vector<float> result(numbers.size());
  const size_t rows = numbers.size() / width;
  for (size_t at = 0; at < numbers.size(); ++at) result[at % width * rows + at / width] = numbers[at];
  return result;
}

}  // namespace

bool can_multiply(const Processors& processors, const gguf::Tensor& tensor, Role role,
                  ggml_backend_buffer_type_t memory) {
  if (!has_known_type(tensor) || tensor.type == processors.setup().lacking_type) return false;
  const ggml_context_ptr context = new_context(8);
  ggml_context* c = context.get();
  ggml_tensor* weight = ggml_new_tensor(c, type_of(tensor), static_cast<int>(tensor.shape.size()), tensor.shape.data());
  const ggml_backend_buffer_ptr buffer(ggml_backend_buft_alloc_buffer(memory, 0));
  weight->buffer = buffer.get();
  ggml_tensor* x = ggml_new_tensor_1d(c, GGML_TYPE_F32, tensor.width());
  return processors.supports(role == Role::experts
                                 ? ggml_mul_mat_id(c, weight, x, ggml_new_tensor_1d(c, GGML_TYPE_I32, 1))
                                 : ggml_mul_mat(c, weight, x));
}

ggml_backend_buffer_type_t StageWeights::memory_for(const gguf::Tensor& tensor, Role role) {
  for (ggml_backend_buffer_type_t memory : processors_.repacking_memories()) {
    if (can_multiply(processors_, tensor, role, memory)) return memory;
  }
  return processors_.memory();
}

std::shared_ptr<Weight> StageWeights::create(ggml_backend_buffer_type_t memory, ggml_type type,
                                             std::vector<int64_t> shape) {
  std::shared_ptr<Batch>& batch = batches_[memory];
  if (!batch) batch = std::make_shared<Batch>(Batch{new_context(most_tensors_)});
  ggml_tensor* tensor = ggml_new_tensor(batch->context.get(), type, static_cast<int>(shape.size()), shape.data());
  return created_.emplace_back(std::make_shared<Weight>(Weight{tensor, batch}));
}

ggml_tensor* StageWeights::add(std::vector<float> numbers) {
  Weight& weight = *create(processors_.memory(), GGML_TYPE_F32, {std::ssize(numbers)});
  weight.numbers = std::move(numbers);
  return weight.tensor;
}

ggml_tensor* StageWeights::get(const gguf::Tensor& tensor, Role role) {
  std::shared_ptr<Weight>& weight = held_[key_of(tensor, role)];
  if (!weight) weight = index_[key_of(tensor, role)].lock();
  if (weight) return weight->tensor;

  if (role == Role::table) {
    weight = std::make_shared<Weight>(Weight{.table = tensor.read_bytes()});
  } else if (role == Role::numbers) {
    weight = create(processors_.memory(), GGML_TYPE_F32, tensor.shape);
    weight->numbers = tensor.read_floats();
  } else if (role == Role::transposed) {
    weight = create(processors_.memory(), GGML_TYPE_F32, {tensor.rows(), tensor.width()});
    weight->numbers = transposed(tensor.read_floats(), tensor.width());
  } else {
    weight = create(memory_for(tensor, role), type_of(tensor), tensor.shape);
  }
  weight->source = tensor;  // which keeps the file of its key
  index_[key_of(tensor, role)] = weight;
  return weight->tensor;
}

void StageWeights::load() {
  for (const auto& [memory, batch] : batches_) {
    batch->buffer = processors_.allocate(batch->context.get(), memory, "weights");
    ggml_backend_buffer_set_usage(batch->buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    if (processors_.is_cpu()) prefer_huge_pages(batch->buffer.get());
  }
  std::vector<std::byte> staging;  // for a whole tensor, since some devices repack it
  for (const std::shared_ptr<Weight>& weight : created_) {
    const size_t bytes = ggml_nbytes(weight->tensor);
    if (!weight->numbers.empty()) {
      ggml_backend_tensor_set(weight->tensor, std::exchange(weight->numbers, {}).data(), 0, bytes);
    } else if (ggml_backend_buffer_is_host(weight->tensor->buffer)) {
      weight->source.read_rows(0, {static_cast<std::byte*>(weight->tensor->data), bytes});
    } else {
      staging.resize(std::max(staging.size(), bytes));
      weight->source.read_rows(0, {staging.data(), bytes});
      ggml_backend_tensor_set(weight->tensor, staging.data(), 0, bytes);
    }
  }
}

void StageWeights::look_up(const gguf::Tensor& table, Token row, std::span<float> out) const {
  gguf::format_of(table.type).decode(&held_.at(key_of(table, Role::table))->table[row * table.row_bytes()], out);
}

}  // namespace hunch::ggml
