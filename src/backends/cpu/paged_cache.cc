#include "backends/cpu/paged_cache.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/work_queue.h"
#include "base/bytes.h"

namespace hunch::cpu {

namespace {

constexpr size_t kMaxSparePages = 8;

template <class T>
void copy_strided(const T* from, T* to, int count, int stride) {
  if (stride == 1) return void(std::copy_n(from, count, to));
  for (int at = 0; at < count * stride; at += stride) to[at] = from[at];
}

void copy_entry(const EntryLayout& layout, const SequencePages& pages, int slot, int position) {
  const auto copy = [&]<class T>(T) {
    copy_strided(layout.elements<T>(pages.provisional, slot), layout.elements<T>(pages.committed, position),
                 layout.units(), layout.group);
  };
  layout.unit_bytes == 2 ? copy(uint16_t{}) : copy(int8_t{});
  copy_strided(layout.scales(pages.provisional, slot), layout.scales(pages.committed, position), layout.blocks(),
               kPagePositions);
}

// [16 positions][channel][position] with F16, and [pair of channels][position][2] with Q8_0, padded to whole blocks.
EntryLayout key_layout(CacheType type, int width) {
  if (type == CacheType::f16) return {.type = type, .channels = width, .group = contract::kLanes, .unit_bytes = 2};
  return {.type = type, .channels = round_up(width, contract::kBlock), .group = kPagePositions, .unit_bytes = 2};
}

// [position][channel] with F16, padded to whole vectors, and [pair of positions][channel][2] with Q8_0.
EntryLayout value_layout(CacheType type, int width) {
  if (type == CacheType::f16)
    return {.type = type, .channels = round_up(width, contract::kLanes), .group = 1, .unit_bytes = 2};
  return {.type = type, .channels = round_up(width, contract::kBlock), .group = 2, .unit_bytes = 1};
}

}  // namespace

PagedCache::PagedCache(std::span<const CacheShape> shapes, CacheTypes types, Layers layers) {
  const auto add = [&](EntryLayout layout) {
    layout.start = page_bytes_;
    page_bytes_ += layout.bytes();
    return layout;
  };
  for (const CacheShape& shape : shapes) {
    first_heads_.push_back(heads_.size());
    if ((shape.window > 0) != (layers == Layers::sliding)) continue;
    window_ = std::max(window_, shape.window);
    const int width = shape.head_width;
    if (shape.has_rows) {
      const RowLayout layout{page_bytes_, slot_size_, 0, width, shape.block, types.keys != CacheType::f16};
      rows_[static_cast<int>(first_heads_.size()) - 1] = layout;
      page_bytes_ += round_up(sizeof(uint16_t) * layout.row_size() * ceil_div(kPagePositions, shape.block), kCacheLine);
      slot_size_ += layout.row_size();
      continue;
    }
    for (int head = 0; head < shape.heads; ++head)
      heads_.push_back({add(key_layout(types.keys, width)), add(value_layout(types.values, width)), width});
  }
  for (auto& [cache, layout] : rows_) layout.slot_stride = slot_size_;
  spare_pages_.reserve(kMaxSparePages);
}

std::shared_ptr<Buffer> PagedCache::new_page() {
  if (spare_pages_.empty()) {
    spare_pages_.push_back(page_bytes_ > 0 ? Buffer(page_bytes_) : Buffer());
    ++fresh_pages_;
  }
  auto* page = new Buffer(std::move(spare_pages_.back()));
  spare_pages_.pop_back();
  ++pages_in_use_;
  return {page, [this](Buffer* unused) {
            --pages_in_use_;
            if (spare_pages_.size() < kMaxSparePages) spare_pages_.push_back(std::move(*unused));
            delete unused;
          }};
}

void PagedCache::make_writable(Pages& pages, int index) {
  while (pages.size() <= index / kPagePositions) pages.push_back(new_page());
  std::shared_ptr<Buffer>& page = pages[index / kPagePositions];
  if (page.use_count() == 1) return;
  std::shared_ptr<Buffer> copy = new_page();
  std::copy_n(page->data(), page_bytes_, copy->data());
  page = std::move(copy);
}

// Of many sequences, only a few have a tree in any one pass.
Pages PagedCache::take_idle_provisional() {
  for (auto& [id, pages] : sequences_) {
    if (!pages.has_tree && !pages.provisional.empty()) return std::exchange(pages.provisional, {});
  }
  return {};
}

const SequencePages& PagedCache::prepare(const Placement& row) {
  SequencePages& pages = sequences_[row.sequence];
  pages.has_tree = !row.is_committed();  // a committed row ends the tree before it
  if (row.is_committed()) {
    make_writable(pages.committed, row.position());
  } else {
    if (pages.provisional.empty()) pages.provisional = take_idle_provisional();
    make_writable(pages.provisional, row.path.back());
    pages.slot_rows.resize(std::max(pages.slot_rows.size(), (row.path.back() + 1) * slot_size_));
  }
  return pages;
}

void PagedCache::promote(SequenceId sequence, std::span<const int> slots, int position, ThreadPool& pool) {
  SequencePages& pages = sequences_[sequence];
  for (int i = 0; i < slots.size(); ++i) make_writable(pages.committed, position + i);
  for (const auto& [cache, layout] : rows_) {
    for (int i = 0; i < slots.size(); ++i) {
      if (layout.keeps(position + i))
        std::copy_n(layout.provisional(pages, slots[i]), layout.row_size(),
                    layout.committed(pages.committed, position + i));
    }
  }
  if (heads_.empty()) return;

  WorkQueue queue;
  queue.reset(static_cast<int>(heads_.size()), pool.size());
  pool.run([&](int thread) {
    while (const auto item = queue.take(thread)) {
      const HeadLayout& head = heads_[*item];
      for (int i = 0; i < slots.size(); ++i) {
        copy_entry(head.keys, pages, slots[i], position + i);
        copy_entry(head.values, pages, slots[i], position + i);
      }
    }
  });
}

void PagedCache::assign(SequenceId from, SequenceId to, int length) {
  Pages kept = sequences_[from].committed;
  kept.resize(std::min<size_t>(kept.size(), ceil_div(length, kPagePositions)));
  sequences_[to] = {std::move(kept), {}};
}

void PagedCache::slide(SequenceId sequence, int length) {
  Pages& pages = sequences_[sequence].committed;
  for (int page = (length + 1 - window_) / kPagePositions - 1; page >= 0 && pages[page]; --page) pages[page].reset();
}

int PagedCache::first_page_of(Stretch stretch) const {
  return (window_ > 0 ? std::max(stretch.end + 1 - window_, 0) : stretch.first) / kPagePositions;
}

void PagedCache::save(SequenceId sequence, Stretch stretch, std::string& bytes) const {
  const Pages& pages = sequences_.at(sequence).committed;
  const bool has_gaps = std::ranges::any_of(rows_, [](const auto& each) { return kPagePositions % each.second.block; });
  for (int index = first_page_of(stretch); page_bytes_ > 0 && index * kPagePositions < stretch.end; ++index) {
    const int filled = std::min(stretch.end - index * kPagePositions, kPagePositions);
    if (filled == kPagePositions && !has_gaps) {
      bytes.append(pages[index]->data<char>(), page_bytes_);
      continue;
    }
    // The unwritten parts of a page may hold what another sequence left there.
    const SequencePages copy{.committed = {std::make_shared<Buffer>(page_bytes_)}, .provisional = {pages[index]}};
    for (const HeadLayout& head : heads_) {
      for (int position = 0; position < filled; ++position) {
        copy_entry(head.keys, copy, position, position);
        copy_entry(head.values, copy, position, position);
      }
    }
    for (const auto& [cache, layout] : rows_) {
      for (int position = 0; position < filled; ++position) {
        if (layout.keeps(index * kPagePositions + position))
          std::copy_n(layout.committed(copy.provisional, position), layout.row_size(),
                      layout.committed(copy.committed, position));
      }
    }
    bytes.append(copy.committed[0]->data<char>(), page_bytes_);
  }
}

void PagedCache::restore(SequenceId sequence, Stretch stretch, std::string_view& bytes) {
  Pages& pages = sequences_[sequence].committed;
  pages.resize(first_page_of(stretch));
  while (std::ssize(pages) * kPagePositions < stretch.end)
    std::ranges::copy(take_bytes(bytes, page_bytes_), pages.emplace_back(new_page())->data<char>());
}

size_t PagedCache::sequences(Selection selection) const {
  if (!selection) return sequences_.size();
  return std::ranges::count_if(*selection, [&](SequenceId id) { return sequences_.contains(id); });
}

size_t PagedCache::pages(Selection selection) const {
  if (!selection) return pages_in_use_;
  std::vector<const Buffer*> held;
  for (const SequenceId id : *selection) {
    const auto sequence = sequences_.find(id);
    if (sequence == sequences_.end()) continue;
    for (const Pages* pages : {&sequence->second.committed, &sequence->second.provisional}) {
      for (const auto& page : *pages) {
        if (page) held.push_back(page.get());
      }
    }
  }
  std::sort(held.begin(), held.end());
  return std::unique(held.begin(), held.end()) - held.begin();
}

}  // namespace hunch::cpu
