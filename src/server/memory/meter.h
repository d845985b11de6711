#pragma once

#include <cstddef>
#include <cstdint>

#include "server/memory/budget.h"

namespace hunch::server {

// While it lasts, what this thread allocates with `new` is added to a reservation, and what it deletes is taken off.
// What is still allocated at its end stays in the reservation. So parsing, templates, tokenizing and grammars are
// measured as they run, and need no estimates. Meters nest, and only the innermost counts.
class Meter {
 public:
  // What happens to an allocation for which the budget has no room.
  enum class Shortage {
    is_allowed,
    fails,            // with std::bad_alloc, as do all later ones, so that no handler can go on with half a result
    waits_then_fails  // for a thread that others do not depend on
  };

  // Without a reservation nothing is counted. It outlives the meter.
  Meter(Reservation* reservation, Shortage shortage);
  ~Meter();
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  // For the program's `operator new` and `operator delete`.
  static void* allocate(size_t bytes);
  static void deallocate(void* block) noexcept;

 private:
  bool try_cover(size_t bytes);

  Reservation* const reservation_;
  const Shortage shortage_;
  Meter* const outer_;
  Reservation::Deadline deadline_;  // for all of its waits together
  int64_t credit_ = 0;              // reserved, and not allocated
  bool has_failed_ = false;
};

// Stops the counting while it lasts: for memory that is counted elsewhere, and for changes to what requests share,
// which must not fail halfway.
class Unmetered : Meter {
 public:
  Unmetered() : Meter(nullptr, Shortage::is_allowed) {}
};

}  // namespace hunch::server
