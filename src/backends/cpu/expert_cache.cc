#include "backends/cpu/expert_cache.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cpu/thread_pool.h"

namespace hunch::cpu {
namespace {

// Packing starts when the first slice has arrived, so small ones overlap it with the reading. Much smaller ones cost a
// disk its rate.
constexpr size_t kExpertSliceBytes = 512 << 10;

// Half-lives of 8 and of 256 rows. Traces of Qwen3-30B-A3B have 80% of a token's experts among those of the eight
// before it. The longer memory keeps those that a text uses now and then, which a prompt would otherwise sweep out.
constexpr float kRecentDecay = 0.917f;
constexpr float kLastingDecay = 0.9973f;

void add_matrix(PagedExpert& expert, const gguf::Tensor& tensor, const Kernels& kernels) {
  const int index = static_cast<int>(expert.matrices.size());
  const PackedMatrix& matrix = expert.matrices.emplace_back(tensor, kernels);
  const size_t slices = ceil_div(matrix.panels() * matrix.panel_bytes(), kExpertSliceBytes);
  const int step = static_cast<int>(ceil_div(matrix.panels(), slices));
  for (int first = 0; first < matrix.panels(); first += step) {
    const int panels = std::min(step, matrix.panels() - first);
    const int first_row = first * matrix.panel_rows();
    const int rows = std::min(panels * matrix.panel_rows(), matrix.outputs() - first_row);
    expert.slices.push_back({tensor.slice(first_row, rows), panels * matrix.panel_bytes(), index, first, panels});
  }
}

}  // namespace

// Chunks are large enough to keep the number of mappings far below the system's limit, and small enough that the last
// one maps little that is never used.
ExpertPool::ExpertPool(size_t slot_bytes)
    : slot_bytes_(slot_bytes),
      slots_a_chunk_(static_cast<int>(ceil_div(std::clamp<size_t>(32 * slot_bytes, 8 << 20, 64 << 20), slot_bytes))) {}

std::byte* ExpertPool::address_of(int slot) const {
  return chunks_[slot / slots_a_chunk_].data() + slot % slots_a_chunk_ * slot_bytes_;
}

void ExpertPool::place(PagedExpert& expert, int slot) {
  owners_[slot] = &expert;
  expert.slot = slot;
  std::byte* next = address_of(slot);
  for (PackedMatrix& matrix : expert.matrices) {
    matrix.place_at(next);
    next += round_up(matrix.bytes(), kCacheLine);
  }
}

PagedExpert& ExpertPool::least_worth() const {
  PagedExpert* least = *std::ranges::min_element(
      owners_, {}, [](const PagedExpert* expert) { return expert->is_pinned ? INFINITY : expert->worth(); });
  assert(!least->is_pinned);
  return *least;
}

void ExpertPool::admit(PagedExpert& expert) {
  if (owners_.size() < capacity_) {
    owners_.emplace_back();
    place(expert, static_cast<int>(owners_.size()) - 1);
  } else {
    place(expert, std::exchange(least_worth().slot, PagedExpert::kNoSlot));
  }
}

void ExpertPool::evict(PagedExpert& expert) {
  const int slot = std::exchange(expert.slot, PagedExpert::kNoSlot);
  if (PagedExpert& last = *owners_.back(); &last != &expert) {
    std::memcpy(address_of(slot), address_of(last.slot), slot_bytes_);
    place(last, slot);
  }
  owners_.pop_back();
}

void ExpertPool::resize(int capacity) {
  if (capacity == capacity_) return;
  while (owners_.size() > capacity) evict(least_worth());
  const size_t chunks = ceil_div(capacity, slots_a_chunk_);
  while (chunks_.size() < chunks) chunks_.emplace_back(slots_a_chunk_ * slot_bytes_);
  chunks_.resize(chunks);
  if (capacity < capacity_) chunks_.back().discard_from((capacity - (chunks - 1) * slots_a_chunk_) * slot_bytes_);
  owners_.reserve(capacity);
  capacity_ = capacity;
}

void ExpertLayer::note_use(std::span<const scalar::Route> routes, int used) {
  const int rows = static_cast<int>(routes.size()) / used;
  for (const auto& [rate, decay] :
       {std::pair(&PagedExpert::recent_rate, kRecentDecay), std::pair(&PagedExpert::lasting_rate, kLastingDecay)}) {
    constexpr float kNegligible = 1e-12f;  // and far above the subnormal numbers, which are slow
    float kept = 1;
    for (int row = 0; row < rows && kept > kNegligible; ++row) kept *= decay;
    for (PagedExpert& expert : experts) expert.*rate = std::max(expert.*rate * kept, kNegligible);
    float weight = 1 - decay;
    for (int row = rows - 1; row >= 0 && weight > kNegligible; --row, weight *= decay) {
      for (const scalar::Route& route : routes.subspan(row * used, used)) experts[route.expert].*rate += weight;
    }
  }
}

std::shared_ptr<ExpertLayer> ExpertCache::layer_of(const op::Experts& experts) {
  const gguf::Tensor& down = experts.down.weights;
  std::weak_ptr<ExpertLayer>& known = layers_[{down.file.get(), down.offset, down.type}];
  if (std::shared_ptr<ExpertLayer> layer = known.lock()) return layer;

  auto layer = std::make_unique<ExpertLayer>();
  layer->experts.resize(down.shape[2]);
  for (const ExpertStack* stack : {&experts.gate, experts.up ? &*experts.up : nullptr, &experts.down}) {
    if (stack == nullptr) continue;
    const std::vector<Projection> split = stack->split();
    for (size_t i = 0; i < split.size(); ++i) add_matrix(layer->experts[i], split[i].weight, kernels_);
  }
  size_t bytes = 0;
  for (const PackedMatrix& matrix : layer->experts[0].matrices) bytes += round_up(matrix.bytes(), kCacheLine);
  reader_.make_room_for(layer->experts[0].slices);
  layer->pool = &pools_.try_emplace(bytes, bytes).first->second;
  pool_experts_[bytes] += static_cast<int>(layer->experts.size());
  std::shared_ptr<ExpertLayer> shared(layer.release(), [this](ExpertLayer* unused) {
    remove(*unused);
    delete unused;
  });
  known = shared;
  return shared;
}

void ExpertCache::remove(ExpertLayer& layer) {
  const size_t bytes = layer.pool->slot_bytes();
  if ((pool_experts_[bytes] -= static_cast<int>(layer.experts.size())) == 0) {
    pools_.erase(bytes);
    pool_experts_.erase(bytes);
    return;
  }
  for (PagedExpert& expert : layer.experts) {
    if (expert.is_cached()) layer.pool->evict(expert);
  }
}

// Each pool holds the same share of its experts.
void ExpertCache::lend(uint64_t bytes) {
  lent_bytes_ = bytes;
  double all = 0;
  for (const auto& [slot_bytes, count] : pool_experts_) all += static_cast<double>(slot_bytes) * count;
  const double share =
      std::min((static_cast<double>(own_bytes_) + static_cast<double>(bytes)) / std::max(all, 1.0), 1.0);
  for (auto& [slot_bytes, pool] : pools_) pool.resize(std::max(static_cast<int>(share * pool_experts_[slot_bytes]), 1));
}

ExpertUse ExpertCache::use() const {
  ExpertUse use = use_;
  use.bytes_read = reader_.bytes_read();
  for (const auto& [slot_bytes, pool] : pools_) use.cached_bytes += pool.used_bytes();
  return use;
}

void ExpertCache::begin_pass() { lend(lent_bytes_); }  // layers may have come or gone

void ExpertCache::end_pass() {
  reader_.stop();
  for (const auto& [pool, expert] : std::exchange(unread_, {})) {
    if (expert->is_cached()) pool->evict(*expert);
  }
  if (has_failed_.exchange(false)) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ExpertCache::fail_with(std::exception_ptr error, ExpertLayer& layer, PagedExpert& expert) {
  const std::lock_guard lock(failure_mutex_);
  if (!has_failed_.exchange(true)) failure_ = std::move(error);
  unread_.emplace_back(layer.pool, &expert);
}

}  // namespace hunch::cpu
