#include "text/jinja/sandbox.h"

namespace hunch::text::jinja {

Sandbox::~Sandbox() {
  for (const auto& holder : kept_) holder->drop_contents();
  kept_.clear();
  current_ = outer_;
}

void Sandbox::take_memory(size_t count, size_t item_size) {
  if (!current_) return;
  const size_t bytes = count * item_size;
  // Items are copied one by one and bytes in bulk, but a large block comes as fresh pages, which are slow.
  spend(2 + (item_size > 1 ? count : 0) + bytes / (bytes < (128 << 10) ? 256 : 48));
  current_->bytes_ += bytes;
  if (current_->bytes_ > kMaxMemoryBytes) reject("rendering takes more than {} MiB of memory", kMaxMemoryBytes >> 20);
}

void Sandbox::keep(const std::shared_ptr<Holder>& holder) {
  if (current_ && !std::exchange(holder->kept, true)) current_->kept_.push_back(holder);
}

void Sandbox::fail_on_steps() const { reject("rendering takes more than {} steps", max_steps_); }

}  // namespace hunch::text::jinja
