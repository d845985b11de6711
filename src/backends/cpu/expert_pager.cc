#include "backends/cpu/expert_pager.h"

#include <algorithm>
#include <functional>

#include "backends/cpu/multiplier.h"

namespace hunch::cpu {
namespace {

// A larger pass needs nearly all experts, so its last rows alone name enough to keep the disk busy.
constexpr int kGuessedRows = 16;
// A wrong guess holds the disk about as long as a right one saves, so a rank must be right more often than not.
constexpr float kLeastPrecision = 0.5f;
constexpr float kTallyMemory = 0.99f;

// The matrix product that gives a value, but for a factor. Null if there is none.
const op::Linear* linear_behind(const Graph& graph, Value value) {
  for (const Op& op : graph.ops()) {
    if (op.result != value) continue;
    if (std::holds_alternative<op::Scale>(op.kind)) return linear_behind(graph, op.operands[0]);
    if (const auto* linear = std::get_if<op::Linear>(&op.kind)) return linear;
  }
  return nullptr;
}

}  // namespace

ExpertPager::ExpertPager(const Graph& graph, const Op& op, ExpertCache& cache, WeightStore& weights)
    : cache_(cache),
      layer_(cache.layer_of(std::get<op::Experts>(op.kind))),
      used_(std::get<op::Experts>(op.kind).used) {
  const Op* end = graph.ops().data() + graph.ops().size();
  const Op* next =
      std::find_if(&op + 1, end, [](const Op& later) { return std::holds_alternative<op::Experts>(later.kind); });
  if (next == end || next->operands.size() > 2) return;  // a third operand names the experts
  const auto& experts = std::get<op::Experts>(next->kind);
  const op::Linear* router = linear_behind(graph, next->operands[1]);
  if (router == nullptr || router->weight.width() != graph.shape(op.operands[0]).width) return;
  next_.emplace(NextLayer{cache.layer_of(experts), &weights.request(router->weight), router->read_bias(),
                          scalar::Router(experts.routing), experts.used});
}

size_t ExpertPager::prepare(const Pass& pass, int rows) {
  layer_->guesses.clear();  // of a pass that was abandoned
  guessed_rows_ = next_ ? std::min(rows, kGuessedRows) : 0;
  if (!next_) return 0;
  const PackedMatrix& weights = *next_->weights;
  ScratchLayout layout;
  staged_ = layout.add<std::byte>(guessed_rows_ * Multiplier(pass.kernels, weights, 1).staged_row_bytes());
  tile_ = layout.add<float>(size_t{1} * guessed_rows_ * weights.panel_rows());
  scores_ = layout.add<float>(size_t{1} * guessed_rows_ * weights.panels() * weights.panel_rows());
  return layout.bytes();
}

void ExpertPager::judge_guesses(std::span<const int> counts) {
  for (const auto& [expert, rank] : layer_->guesses) {
    ExpertCache::Tally& tally = cache_.tallies_[rank];
    tally = {kTallyMemory * tally.guessed + 1, kTallyMemory * tally.used + (counts[expert] > 0 ? 1.0f : 0.0f)};
  }
}

void ExpertPager::plan(std::span<const scalar::Route> routes, std::span<const int> counts) {
  std::vector<PagedExpert>& experts = layer_->experts;
  layer_->note_use(routes, used_);
  judge_guesses(counts);

  // Those that were guessed come first, since their reads are under way.
  std::vector<int> hits, misses;
  for (const ExpertLayer::Guess& guess : layer_->guesses) {
    if (counts[guess.expert] > 0 && !experts[guess.expert].is_cached()) misses.push_back(guess.expert);
  }
  const std::vector<int> guessed = misses;
  for (int expert = 0; expert < counts.size(); ++expert) {
    if (counts[expert] == 0 || std::ranges::count(guessed, expert) > 0) continue;
    (experts[expert].is_cached() ? hits : misses).push_back(expert);
    experts[expert].is_pinned = experts[expert].is_cached();
  }
  std::vector<const ExpertReader::Slices*> reads;
  reads.reserve(misses.size());
  for (const int expert : misses) reads.push_back(&experts[expert].slices);
  cache_.use_.guessed += cache_.reader_.read_only(reads);
  cache_.use_.uses += hits.size() + misses.size();
  cache_.use_.misses += misses.size();

  const size_t slots = layer_->pool->capacity();
  // A batch takes few enough slots to leave the experts of most worth alone.
  const size_t size = std::clamp<size_t>(slots / 4, 1, cache_.reader_.buffers() / 2);
  const size_t reading = ceil_div(misses.size(), size);
  // The hits are spread over all batches but the last, to be computed while the next one is read. Those that wait keep
  // their slots, so in a small pool they all go first.
  const size_t spread = hits.size() + size <= slots ? std::max<size_t>(reading, 1) : 1;
  order_.clear();
  batches_.clear();
  const auto append = [&](const std::vector<int>& from, size_t first, size_t end) {
    order_.insert(order_.end(), from.data() + std::min(first, from.size()), from.data() + std::min(end, from.size()));
    return static_cast<int>(order_.size());
  };
  for (size_t batch = 0; batch <= reading; ++batch) {
    const int first = static_cast<int>(order_.size());
    const int first_miss = append(hits, hits.size() * batch / spread, hits.size() * (batch + 1) / spread);
    batches_.push_back({first, first_miss, batch == 0 ? first_miss : append(misses, (batch - 1) * size, batch * size)});
  }
}

std::span<const int> ExpertPager::misses_of(const Batch& batch) const {
  return std::span(order_).subspan(batch.first_miss, batch.end - batch.first_miss);
}

int ExpertPager::open(int batch) {
  close();
  open_ = batches_[batch];
  slices_ = 0;
  for (const int miss : misses_of(*open_)) {
    PagedExpert& expert = layer_->experts[miss];
    layer_->pool->admit(expert);
    expert.is_pinned = true;
    slices_ += static_cast<int>(expert.slices.size());
  }
  started_ = packed_ = 0;
  waiting_ = {};
  return slices_;
}

// Slices are packed in the order in which they arrive, whichever thread asks.
void ExpertPager::pack_next() {
  const std::span<const int> misses = misses_of(*open_);
  const int each = slices_ / static_cast<int>(misses.size());
  const int index = started_++;
  PagedExpert& expert = layer_->experts[misses[index / each]];
  try {
    const ExpertSlice& slice = expert.slices[index % each];
    const std::byte* rows = cache_.reader_.await(expert.slices, index % each);
    PackedMatrix& matrix = expert.matrices[slice.matrix];
    for (int i = 0; i < slice.panels; ++i) matrix.pack(slice.first_panel + i, rows + i * matrix.panel_bytes());
  } catch (...) {
    cache_.fail_with(std::current_exception(), *layer_, expert);
  }
  if (++packed_ < slices_) return;
  for (const int miss : misses) cache_.reader_.release(layer_->experts[miss].slices);
  cache_.use_.milliseconds += waiting_.milliseconds();
}

void ExpertPager::close() {
  if (!open_) return;
  for (int at = open_->first; at < open_->end; ++at) layer_->experts[order_[at]].is_pinned = false;
  open_.reset();
}

void ExpertPager::read_ahead(const Pass& pass, Value input, std::byte* scratch) {
  if (!next_ || guessed_rows_ == 0) return;
  const PackedMatrix& weights = *next_->weights;
  const Multiplier multiplier(pass.kernels, weights, guessed_rows_);
  const int first_row = pass.row_count(input) - guessed_rows_;
  for (int row = 0; row < guessed_rows_; ++row)
    multiplier.stage(pass.row(input, first_row + row), row, staged_.in(scratch));
  const int width = weights.panel_rows(), stride = weights.panels() * width;
  for (int panel = 0; panel < weights.panels(); ++panel) {
    multiplier.multiply(weights, panel, staged_.in(scratch), tile_.in(scratch));
    for (int row = 0; row < guessed_rows_; ++row)
      std::copy_n(tile_.in(scratch) + row * width, width, scores_.in(scratch) + row * stride + panel * width);
  }

  ExpertLayer& layer = *next_->layer;
  const int used = next_->used;
  std::vector<scalar::Route> routes(size_t{1} * guessed_rows_ * used);
  for (int row = 0; row < guessed_rows_; ++row) {
    float* scores = scores_.in(scratch) + row * stride;
    std::transform(next_->biases.begin(), next_->biases.end(), scores, scores, std::plus());
    next_->router.route({scores, layer.experts.size()}, nullptr, std::span(routes).subspan(row * used, used));
  }
  // Guesses of every rank are judged, so that one that was given up can come back.
  for (int rank = 0; rank < used; ++rank) {
    const ExpertCache::Tally tally = cache_.tallies_[rank];
    for (int row = 0; row < guessed_rows_; ++row) {
      const int expert = routes[row * used + rank].expert;
      if (layer.experts[expert].is_cached() ||
          std::ranges::count(layer.guesses, expert, &ExpertLayer::Guess::expert) > 0)
        continue;
      layer.guesses.push_back({expert, rank});
      if (tally.used >= kLeastPrecision * tally.guessed) cache_.reader_.read_later(layer.experts[expert].slices);
    }
  }
}

}  // namespace hunch::cpu
