#include "backends/ggml/key_cache.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace hunch::ggml {
namespace {

// CUDA's fast attention needs a multiple of this many keys.
constexpr int kKeyTile = 256;
// A sequence that was in none of so many passes is idle. Those that only take turns must not chase each other's rows.
constexpr int kIdlePasses = 64;

constexpr ggml_fp16_t kSeen = 0;
constexpr ggml_fp16_t kUnseen = 0xfc00;  // minus infinity

}  // namespace

template <class Self, class Visitor>
void KeyCache::Sequence::visit_rows(Self& self, Visitor visit) {
  for (auto& row : self.committed) visit(row);
  for (auto& row : self.slots) {
    if (row != kNone) visit(row);
  }
}

std::vector<RowPool::Column> KeyCache::columns_of(std::span<const CacheShape> shapes, bool slides, CacheTypes types) {
  std::vector<RowPool::Column> columns;
  for (const CacheShape& shape : shapes) {
    if ((shape.window > 0) != slides) continue;
    for (const CacheType stored : {types.keys, types.values}) {
      const ggml_type type = stored == CacheType::f16    ? GGML_TYPE_F16
                             : stored == CacheType::q8_0 ? GGML_TYPE_Q8_0
                                                         : GGML_TYPE_Q4_0;
      if (shape.head_width % ggml_blck_size(type) != 0) {
        fail(ErrorKind::unsupported,
             "ggml cannot keep heads of {} channels as {}; use an f16 cache, or set `device` to cpu", shape.head_width,
             name_of(stored));
      }
      columns.push_back({type, int64_t{shape.heads} * shape.head_width});
    }
  }
  return columns;
}

KeyCache::KeyCache(Processors& processors, std::span<const CacheShape> shapes, bool slides)
    : pool_(processors, columns_of(shapes, slides, processors.setup().cache_types), kKeyTile) {
  for (int cache = 0; cache < shapes.size(); ++cache) {
    if ((shapes[cache].window > 0) != slides) continue;
    columns_.emplace(cache, 2 * static_cast<int>(columns_.size()));
    window_ = std::max(window_, shapes[cache].window);
  }
}

void KeyCache::drop_slots(Sequence& sequence) {
  for (const int row : std::exchange(sequence.slots, {})) {
    if (row != kNone) pool_.release(row);
  }
}

std::vector<int64_t> KeyCache::prepare(std::span<const Placement> rows) {
  ++passes_;
  for (const Placement& place : rows) {
    Sequence& sequence = sequences_[place.sequence];
    sequence.last_pass = passes_;
    if (place.is_committed()) {
      drop_slots(sequence);  // a committed row ends the tree before it
      const bool is_retried = place.position() < sequence.first + sequence.committed.size();
      if (!is_retried) sequence.committed.push_back(pool_.take());
    } else {
      sequence.slots.resize(std::max<size_t>(sequence.slots.size(), place.path.back() + 1), kNone);
      if (int& row = sequence.slots[place.path.back()]; row == kNone) row = pool_.take();
    }
  }
  if (is_empty()) return {};
  pool_.reserve();
  gather_busy_rows();

  std::vector<int64_t> own;
  int last = 0;
  for (const Placement& place : rows) {
    const Sequence& sequence = sequences_[place.sequence];
    own.push_back(place.is_committed() ? sequence.committed[place.position() - sequence.first]
                                       : sequence.slots[place.path.back()]);
    if (&place == rows.data() || (&place)[-1].sequence != place.sequence)
      Sequence::visit_rows(sequence, [&](int row) { last = std::max(last, row); });
  }
  // Each new span needs new graphs, so long ones grow by larger steps.
  const int step = std::max(kKeyTile, static_cast<int>(std::bit_floor(static_cast<unsigned>(last))) / 16);
  span_ = std::min(round_up(last + 1, step), pool_.capacity());
  return own;
}

// Brings the busy rows to the front once they are spread thinly, and clears some room behind them.
void KeyCache::gather_busy_rows() {
  std::vector<bool> is_busy(pool_.capacity());
  int count = 1, last = 0;
  for (const auto& [id, sequence] : sequences_) {
    if (passes_ - sequence.last_pass > kIdlePasses) continue;
    Sequence::visit_rows(sequence, [&](int row) {
      count += is_busy[row] ? 0 : 1;
      is_busy[row] = true;
      last = std::max(last, row);
    });
  }
  const int room = count / 8 + kKeyTile;
  if (last < count + 2 * room) return;

  const int front = count + room;
  const auto exchange = [&](const auto& leaves_front, const auto& enters_front) {
    std::vector<std::pair<int, int>> pairs;
    for (int low = RowPool::kBlank + 1, high = front; low < front; ++low) {
      if (!leaves_front(low)) continue;
      while (high < pool_.capacity() && !enters_front(high)) ++high;
      if (high == pool_.capacity()) break;
      pairs.emplace_back(low, high++);
    }
    for (const auto& [low, high] : pairs) std::vector<bool>::swap(is_busy[low], is_busy[high]);
    renumber(pool_.exchange(pairs));
  };
  exchange([&](int row) { return !is_busy[row]; }, [&](int row) -> bool { return is_busy[row]; });
  exchange([&](int row) { return !is_busy[row] && pool_.holders(row) > 0; },
           [&](int row) { return pool_.holders(row) == 0; });
}

void KeyCache::renumber(const std::vector<int>& moved) {
  for (auto& [id, sequence] : sequences_) Sequence::visit_rows(sequence, [&](int& row) { row = moved[row]; });
}

void KeyCache::trim() { pool_.trim(std::bind_front(&KeyCache::renumber, this)); }

void KeyCache::add_mask(Feeds& feeds, const std::string& name, std::span<const Placement> rows,
                        std::span<const int> asking, Reach reach) const {
  std::vector<ggml_fp16_t> mask;
  mask.reserve(asking.size() * span_);
  // Neighbours see nearly the same committed positions, so their line is only amended.
  std::vector<ggml_fp16_t> line;
  const Sequence* shown = nullptr;
  int shown_first = 0, shown_end = 0;
  for (const int row : asking) {
    const auto [last, first] = sight_of(rows, row, reach);
    const Sequence& sequence = sequences_.at(last->sequence);
    const int from = std::min(first, last->prefix);
    if (shown != &sequence || last->prefix < shown_end || from > shown_end) {
      line.assign(span_, kUnseen);
      shown = &sequence;
      shown_first = shown_end = from;
    }
    const auto entry = [&](int position) -> ggml_fp16_t& {
      return line[sequence.committed[position - sequence.first]];
    };
    while (shown_first < from) entry(shown_first++) = kUnseen;
    while (shown_first > from) entry(--shown_first) = kSeen;
    while (shown_end < last->prefix) entry(shown_end++) = kSeen;

    const auto own = mask.insert(mask.end(), line.begin(), line.end());
    for (const int slot : std::span(last->path).subspan(first - from)) own[sequence.slots[slot]] = kSeen;
  }
  feeds.add(name, std::move(mask), {span_, std::ssize(asking)});
}

void KeyCache::slide(Sequence& sequence) {
  for (; window_ > 0 && sequence.committed.size() >= window_; ++sequence.first) {
    pool_.release(sequence.committed.front());
    sequence.committed.pop_front();
  }
}

void KeyCache::finish(std::span<const Placement> rows) {
  for (const Placement& place : rows) slide(sequences_[place.sequence]);
}

void KeyCache::promote(SequenceId id, std::span<const int> slots) {
  Sequence& sequence = sequences_[id];
  for (const int slot : slots) sequence.committed.push_back(std::exchange(sequence.slots[slot], kNone));
  slide(sequence);
}

void KeyCache::assign(SequenceId from, SequenceId to, int length) {
  const Sequence& source = sequences_[from];
  Sequence kept{length > 0 ? source.first : 0};
  kept.committed.assign(source.committed.begin(), source.committed.begin() + (length - kept.first));
  for (const int row : kept.committed) pool_.hold(row);
  forget(to);
  sequences_[to] = std::move(kept);
}

void KeyCache::forget(SequenceId id) {
  if (const auto entry = sequences_.extract(id))
    Sequence::visit_rows(entry.mapped(), [&](int row) { pool_.release(row); });
}

void KeyCache::save(SequenceId id, Stretch stretch, std::string& bytes) const {
  if (window_ > 0 && !stretch.is_last) return;
  const std::deque<int>& rows = sequences_.at(id).committed;
  pool_.read(window_ > 0 ? std::vector(rows.begin(), rows.end())
                         : std::vector(rows.begin() + stretch.first, rows.begin() + stretch.end),
             bytes);
}

void KeyCache::restore(SequenceId id, Stretch stretch, std::string_view& bytes) {
  if (window_ > 0 && !stretch.is_last) return;
  Sequence& sequence = sequences_[id];
  if (window_ > 0) stretch.first = sequence.first = std::max(stretch.end + 1 - window_, 0);
  std::vector<int> rows(stretch.end - stretch.first);
  for (int& row : rows) row = sequence.committed.emplace_back(pool_.take());
  pool_.write(rows, bytes);
}

size_t KeyCache::rows_held(Selection selection) const {
  if (!selection) return pool_.taken();
  std::vector<bool> is_held;
  for (const SequenceId id : *selection) {
    const auto entry = sequences_.find(id);
    if (entry == sequences_.end()) continue;
    Sequence::visit_rows(entry->second, [&](int row) {
      if (row >= is_held.size()) is_held.resize(size_t{2} * row);
      is_held[row] = true;
    });
  }
  return std::count(is_held.begin(), is_held.end(), true);
}

size_t KeyCache::sequences(Selection selection) const {
  if (!selection) return sequences_.size();
  return std::ranges::count_if(*selection, [&](SequenceId id) { return sequences_.contains(id); });
}

}  // namespace hunch::ggml
