#include "backends/cpu/expert_reader.h"

#include <algorithm>
#include <cassert>

namespace hunch::cpu {
namespace {

// Reads in flight. A solid-state disk needs a few to reach its rate, but each is also one that a wrong guess cannot
// take back.
constexpr int kReadingThreads = 4;

const std::byte* read_slice(const ExpertSlice& slice, std::span<std::byte> room) {
  const gguf::Tensor& rows = slice.rows;
  std::span<std::byte> bytes = room.first(rows.bytes());
  if (rows.is_narrowed) {
    rows.read_rows(0, bytes);
  } else {
    bytes = rows.file->read_uncached(rows.offset, bytes.size(), room);
  }
  std::fill(bytes.data() + bytes.size(), bytes.data() + slice.padded_bytes, std::byte{0});
  return bytes.data();
}

}  // namespace

int ExpertReader::buffers_for(size_t expert_bytes) {
  constexpr size_t kBytesAhead = 64 << 20;  // some tens of milliseconds of a disk's work
  return static_cast<int>(std::clamp<size_t>(kBytesAhead / expert_bytes, 4, 32));
}

size_t ExpertReader::memory_for(size_t expert_bytes) {
  // Each slice is padded for alignment. A matrix has at least one, and a large one loses under a tenth.
  return buffers_for(expert_bytes) * (expert_bytes + expert_bytes / 8 + 3 * InputFile::room_for(0));
}

ExpertReader::~ExpertReader() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  asked_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ExpertReader::make_room_for(const Slices& expert) {
  size_t bytes = 0;
  for (const ExpertSlice& slice : expert) bytes += InputFile::room_for(slice.padded_bytes);
  if (!buffers_.empty() && bytes <= buffers_[0].size()) return;
  std::vector<Buffer> larger(buffers_for(bytes));
  for (Buffer& buffer : larger) buffer = Buffer(bytes);
  const std::lock_guard lock(mutex_);
  assert(reads_.empty() && dropped_.empty());
  buffers_ = std::move(larger);
  free_buffers_.clear();
  for (const Buffer& buffer : buffers_) free_buffers_.push_back(buffer.data());
  while (threads_.size() < kReadingThreads) threads_.emplace_back([this] { work(); });
}

std::list<ExpertReader::Read>::iterator ExpertReader::find(const Slices& expert) {
  return std::ranges::find(reads_, &expert, &Read::expert);
}

void ExpertReader::drop(std::list<Read>::iterator read) {
  if (read->in_flight > 0) return dropped_.splice(dropped_.end(), reads_, read);
  if (read->buffer != nullptr) free_buffers_.push_back(read->buffer);
  reads_.erase(read);
}

int ExpertReader::read_only(std::span<const Slices* const> experts) {
  const std::lock_guard lock(mutex_);
  std::list<Read> wanted;
  int known = 0;
  for (const Slices* expert : experts) {
    // One that has a buffer must not keep it from those before it, or nobody could go on.
    if (const auto read = find(*expert); read != reads_.end() && wanted.size() < buffers_.size()) {
      wanted.splice(wanted.end(), reads_, read);
      ++known;
    } else {
      wanted.push_back({expert});
    }
  }
  while (!reads_.empty()) drop(reads_.begin());
  reads_ = std::move(wanted);
  if (!reads_.empty()) asked_.notify_all();
  return known;
}

void ExpertReader::read_later(const Slices& expert) {
  const std::lock_guard lock(mutex_);
  reads_.push_back({&expert});
  asked_.notify_all();
}

const std::byte* ExpertReader::await(const Slices& expert, int slice) {
  std::unique_lock lock(mutex_);
  const Read& read = *find(expert);
  arrived_.wait(lock, [&] { return read.error || (slice < read.started && read.done[slice] != nullptr); });
  if (read.error) std::rethrow_exception(read.error);
  return read.done[slice];
}

void ExpertReader::release(const Slices& expert) {
  const std::lock_guard lock(mutex_);
  drop(find(expert));
  if (!reads_.empty()) asked_.notify_all();
}

void ExpertReader::stop() {
  read_only({});
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, [&] { return dropped_.empty(); });
}

uint64_t ExpertReader::bytes_read() const {
  const std::lock_guard lock(mutex_);
  return bytes_read_;
}

ExpertReader::Read* ExpertReader::next_read() {
  for (Read& read : reads_) {
    if (read.buffer == nullptr) {
      if (free_buffers_.empty()) return nullptr;
      read.buffer = free_buffers_.back();
      free_buffers_.pop_back();
      read.done.resize(read.expert->size());
    }
    if (read.started < read.expert->size() && !read.error) return &read;
  }
  return nullptr;
}

void ExpertReader::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    Read* read = nullptr;
    asked_.wait(lock, [&] { return is_ending_ || (read = next_read()) != nullptr; });
    if (read == nullptr) return;
    const size_t index = read->started++;
    const ExpertSlice& slice = (*read->expert)[index];
    const std::span room(read->buffer + read->used_bytes, InputFile::room_for(slice.padded_bytes));
    read->used_bytes += room.size();
    ++read->in_flight;

    lock.unlock();
    const std::byte* bytes = nullptr;
    std::exception_ptr error;
    try {
      bytes = read_slice(slice, room);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();

    read->done[index] = bytes;
    if (error) read->error = error;
    bytes_read_ += slice.rows.bytes();
    --read->in_flight;
    dropped_.remove_if([&](const Read& dropped) {
      if (dropped.in_flight > 0) return false;
      free_buffers_.push_back(dropped.buffer);
      asked_.notify_all();
      return true;
    });
    arrived_.notify_all();
  }
}

}  // namespace hunch::cpu
