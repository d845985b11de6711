#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/jinja/limits.h"

namespace hunch::text::jinja {

// Fails the render.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::invalid_argument, format, std::forward<Args>(args)...);
}

// Something that holds values, and so could be part of a cycle.
struct Holder {
  virtual ~Holder() = default;
  virtual void drop_contents() {}

  int depth = 1;      // of the holders inside it when it was made
  bool kept = false;  // by the sandbox
};

// The accounts of the render that runs on this thread. It is found through the thread so that an allocator can reach
// it, which leaves no way to build a value without paying. Outside a render, nothing is counted.
class Sandbox {
 public:
  explicit Sandbox(int64_t max_steps) : max_steps_(max_steps), outer_(std::exchange(current_, this)) {}
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  // A step is about the work of evaluating one node.
  static void spend(size_t steps) {
    if (current_ && (current_->steps_ += steps) > current_->max_steps_) current_->fail_on_steps();
  }
  static void spend_on_comparing(size_t bytes) { spend(1 + bytes / 128); }
  static void spend_on_decoding(size_t bytes) { spend(1 + bytes / 4); }

  static void take_memory(size_t count, size_t item_size);
  static void return_memory(size_t bytes) {
    if (current_) current_->bytes_ -= bytes;
  }

  // Keeps `holder` until the render ends, and empties it then. Every holder that is changed goes through here, which
  // frees cycles and bounds the recursion of destructors.
  static void keep(const std::shared_ptr<Holder>& holder);

 private:
  [[noreturn]] void fail_on_steps() const;

  static inline constinit thread_local Sandbox* current_ = nullptr;

  int64_t max_steps_;
  Sandbox* outer_;
  int64_t steps_ = 0;
  int64_t bytes_ = 0;
  std::vector<std::shared_ptr<Holder>> kept_;
};

// An allocator that charges the sandbox.
template <class T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <class Other>
  Metered(const Metered<Other>&) {}

  T* allocate(size_t count) {
    Sandbox::take_memory(count, kItemSize);
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, size_t count) {
    Sandbox::return_memory(count * kItemSize);
    std::allocator<T>().deallocate(memory, count);
  }
  bool operator==(const Metered&) const = default;

  static constexpr size_t kItemSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer
};

template <class T>
using MeteredVector = std::vector<T, Metered<T>>;

template <class T, class... Args>
std::shared_ptr<T> make_metered(Args&&... args) {
  return std::allocate_shared<T>(Metered<T>(), std::forward<Args>(args)...);
}

}  // namespace hunch::text::jinja
