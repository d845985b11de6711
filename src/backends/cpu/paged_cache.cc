#include "backends/cpu/paged_cache.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "backends/cpu/work_queue.h"
#include "base/arithmetic.h"

namespace hunch::cpu {

PagedCache::PagedCache(std::span<const CacheShape> shapes) {
  size_t halves = 0;
  for (const CacheShape& shape : shapes) {
    first_heads_.push_back(heads_.size());
    for (int head = 0; head < shape.heads; ++head) {
      heads_.push_back({halves, shape.head_width, round_up(shape.head_width, contract::kLanes)});
      halves += heads_.back().size();
    }
  }
  page_bytes_ = halves * sizeof(uint16_t);
}

void PagedCache::make_writable(Pages& pages, int index) const {
  if (page_bytes_ == 0) return;
  while (pages.size() <= index / kPagePositions) pages.push_back(std::make_shared<Buffer>(page_bytes_));
  std::shared_ptr<Buffer>& page = pages[index / kPagePositions];
  if (page.use_count() == 1) return;
  auto copy = std::make_shared<Buffer>(page_bytes_);
  std::memcpy(copy->data(), page->data(), page_bytes_);
  page = std::move(copy);
}

const SequencePages& PagedCache::prepare(const Placement& row) {
  SequencePages& pages = sequences_[row.sequence];
  if (row.is_committed()) {
    make_writable(pages.committed, row.position());
  } else {
    make_writable(pages.provisional, row.path.back());
  }
  return pages;
}

void PagedCache::promote(SequenceId sequence, std::span<const int> slots, int position, ThreadPool& pool) {
  SequencePages& pages = sequences_[sequence];
  for (int i = 0; i < slots.size(); ++i) make_writable(pages.committed, position + i);

  WorkQueue queue;
  queue.reset(static_cast<int>(heads_.size()), pool.size());
  pool.run([&](int thread) {
    while (const auto item = queue.take(thread)) {
      const HeadLayout& head = heads_[*item];
      for (int i = 0; i < slots.size(); ++i) {
        const uint16_t* from = head.key(pages.provisional, slots[i]);
        uint16_t* to = head.key(pages.committed, position + i);
        for (int at = 0; at < head.width * contract::kLanes; at += contract::kLanes) to[at] = from[at];
        std::copy_n(head.value(pages.provisional, slots[i]), head.padded_width,
                    head.value(pages.committed, position + i));
      }
    }
  });
}

void PagedCache::assign(SequenceId from, SequenceId to, int length) {
  Pages kept = sequences_[from].committed;
  kept.resize(std::min<size_t>(kept.size(), ceil_div(length, kPagePositions)));
  sequences_[to] = {std::move(kept), {}};
}

size_t PagedCache::bytes() const {
  std::set<const Buffer*> distinct;
  for (const auto& [id, sequence] : sequences_) {
    for (const Pages* pages : {&sequence.committed, &sequence.provisional}) {
      for (const auto& page : *pages) distinct.insert(page.get());
    }
  }
  return distinct.size() * page_bytes_;
}

}  // namespace hunch::cpu
